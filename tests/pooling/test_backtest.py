import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pooling_cases import LEVELS, MEMBERS, season, week

from ogive import ForecastPool, backtest
from ogive.distributions import Normal
from ogive.pooling import Forecasts
from ogive.pooling._backtest._results import BlockBootstrap

FORECASTS, TRUTH = season(12, members=MEMBERS | {"hub-ensemble": (5, 15)})
DAY = pd.Timedelta(days=1)
# Each outcome is first published four days late and too low, and corrected a week later.
VINTAGES = pd.concat(
    [
        TRUTH.assign(as_of=TRUTH.target_end_date + 4 * DAY, observation=TRUTH.observation - 8),
        TRUTH.assign(as_of=TRUTH.target_end_date + 11 * DAY),
    ],
    ignore_index=True,
)


@pytest.fixture(scope="module")
def result():
    return backtest(FORECASTS, TRUTH, vintages=VINTAGES, reference="hub-ensemble")


def scrambled(table, column, rows):
    noise = np.random.default_rng(0).uniform(0.2, 3, len(table))
    return table.assign(**{column: table[column].where(~rows, table[column] * noise)})


def by_round(result, date):
    rows = result.forecasts.rows_where(reference_date=date)
    return np.array([values[rows] for values in result.quantiles.values()])


@pytest.mark.parametrize("number", [1, 4, 9])
@pytest.mark.parametrize("versioned", [True, False])
def test_nothing_published_after_a_date_reaches_its_pool(number, versioned):
    date = week(number)
    truth, published = (VINTAGES, VINTAGES.as_of) if versioned else (TRUTH, TRUTH.target_end_date)
    later = FORECASTS.reference_date > date
    joiner = FORECASTS[later & (FORECASTS.model_id == "team-good")].assign(model_id="a-joiner")
    changed = pd.concat([scrambled(FORECASTS, "value", later), joiner])
    changed = changed[(changed.model_id != "team-low") | (changed.reference_date <= date)]
    before = by_round(backtest(FORECASTS, truth), date)
    after = backtest(changed, scrambled(truth, "observation", published >= date))
    assert_allclose(by_round(after, date), before, rtol=1e-12)
    # The last thing published in time does count, so this test can fail.
    last = published == published[published < date].max()
    moved = by_round(backtest(FORECASTS, scrambled(truth, "observation", last)), date)
    assert not np.allclose(moved[0], before[0], rtol=1e-6)


def test_a_round_is_pooled_as_a_fit_at_its_date_would(result):
    pool = ForecastPool(exclude="hub-*").fit(FORECASTS, VINTAGES, date=week(6))
    expected = pool.predict(FORECASTS[FORECASTS.reference_date == week(6)])
    pooled = pd.DataFrame(result.pooled())
    assert_allclose(pooled[pooled.reference_date == week(6)].value, expected.value, rtol=1e-9)


def test_the_lag_holds_back_what_came_after_the_deadline():
    known = [
        ForecastPool().fit(FORECASTS, VINTAGES, date=week(2), lag=lag).n_outcomes_ for lag in (3, 4)
    ]
    assert known == [9, 3]


def test_an_outcome_that_is_withdrawn_stops_counting():
    withdrawn = TRUTH[:2].assign(as_of=week(5), observation=np.nan)
    result = backtest(FORECASTS, pd.concat([VINTAGES, withdrawn]))
    pool = ForecastPool().fit(FORECASTS, pd.concat([VINTAGES, withdrawn]), date=week(8))
    assert_allclose(result.weights[8], list(pool.weights_.values()), atol=1e-9)


def test_scores_agree_with_a_direct_calculation(result):
    tasks = ["reference_date", "horizon", "location", "target_end_date", "output_type_id"]
    members = FORECASTS[FORECASTS.model_id != "hub-ensemble"]
    tables = {
        "hub-ensemble": FORECASTS[FORECASTS.model_id == "hub-ensemble"],
        "equal median": members.groupby(tasks, as_index=False).value.median(),
        "trained pool": pd.DataFrame(result.pooled()),
    }
    for name, table in tables.items():
        rows = table.merge(TRUTH)
        error, level = rows.observation - rows.value, rows.output_type_id
        assert result.scores[name].wis == pytest.approx(2 * np.mean(error * (level - (error < 0))))
        inside = (error[level == 0.25].to_numpy() >= 0) & (error[level == 0.75].to_numpy() <= 0)
        assert result.scores[name].coverage_50 == pytest.approx(inside.mean())
    assert "hub-ensemble" not in result.forecasts.models
    assert result.scores["hub-ensemble"].relative == 1
    assert_allclose(result.levels, LEVELS)


def test_all_methods_are_scored_on_the_rows_of_the_reference():
    partial = FORECASTS.query("not (model_id == 'hub-ensemble' and location == 'US')")
    result = backtest(partial, TRUTH[1:], reference="hub-ensemble")
    assert list(result.scores) == [
        "trained pool",
        "equal pool",
        "equal median",
        "hub-ensemble",
    ]
    assert {len(each) for each in result.wis.values()} == {47}
    assert "24 tasks with no reference forecast" in " ".join(result.notes)


def test_the_top_ten_pool_leaves_out_the_worst():
    batch = Normal(np.zeros((8, 1)) + np.r_[np.zeros(10), 50, 60])
    result = backtest(
        Forecasts.from_batch(batch, tasks={"round": range(8)}), np.zeros(8), levels=[0.9]
    )
    top = result.quantiles["top-ten pool"][:, np.searchsorted(result.grid, 0.9)]
    assert top[0] > 40
    assert_allclose(top[1:], 1.2815515655446004)


def test_the_verdict_is_plain_when_training_does_not_help():
    # The members take turns to be right, so the last round's winner is the wrong one to trust.
    batch, y = Normal(np.tile([0.0, 4.0], (30, 1))), 4.0 * (np.arange(30) % 2)
    forecasts = Forecasts.from_batch(batch, tasks={"round": range(30)})
    assert backtest(forecasts, y, pool=ForecastPool(half_life=1)).verdict.startswith(
        "Training did not help"
    )
    assert backtest(forecasts, 0 * y).verdict.startswith("Training helped")
    assert backtest(FORECASTS, TRUTH.assign(as_of="2030-01-01")).verdict.startswith(
        "Nothing was learnt"
    )


def test_blocks_give_wider_intervals_when_rounds_share_errors():
    shocks = np.convolve(np.random.default_rng(0).normal(size=204), np.ones(5), "valid")
    widths = [
        np.ptp(BlockBootstrap(np.arange(200), overlap, 0).ratio(10 + shocks, np.ones(200))[1])
        for overlap in (1, 12)
    ]
    assert min(widths) > 1.5 * 2 * 1.96 * shocks.std() / np.sqrt(200)
    assert np.isnan(BlockBootstrap(np.arange(6), 4, 0).ratio(np.ones(6), np.ones(6))[1]).all()


def test_a_minimum_and_a_maximum_are_written_but_not_scored():
    ends = FORECASTS.replace({"output_type_id": {0.025: 0.0, 0.975: 1.0}})
    result = backtest(ends, TRUTH)
    assert set(result.pooled()["output_type_id"]) == set(ends.output_type_id)
    assert result.scores["trained pool"].wis == pytest.approx(
        backtest(ends, TRUTH, levels=LEVELS[1:-1]).scores["trained pool"].wis
    )


def test_members_are_compared_on_the_tasks_that_they_share():
    # The worse member forecasts only the easy half, and so has the lower mean score.
    size = np.tile([1.0, 100.0], 4)[:, None]
    batch, present = Normal(size * [1.0, 2.0], size), np.c_[np.ones(8, bool), size == 1]
    tasks = {"round": np.arange(8) // 2, "location": size[:, 0]}
    result = backtest(Forecasts.from_batch(batch, "ab", present=present, tasks=tasks), np.zeros(8))
    a, b = result.members.values()
    assert list(result.members) == ["a", "b"]
    assert (a.n_tasks, b.n_tasks) == (8, 4)
    assert a.wis > b.wis
    assert a.relative_skill < 1 < b.relative_skill
    ratio = result.scores["trained pool"].wis / a.wis
    assert f"is a. On its tasks, the trained pool's WIS is {ratio:.3f}" in str(result)
    assert "top-ten pool" not in result.scores

"""Point forecasts and raw ensembles become distributions that hold what they claim."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pooling_cases import season, week

import ogive
from ogive import ForecastPool, backtest
from ogive.distributions import Normal, Samples
from ogive.metrics import coverage

FORECASTS, TRUTH = season(8, locations=tuple("abcdefghijkl"))
POINTS = FORECASTS[FORECASTS.output_type_id == 0.5].assign(output_type="mean", output_type_id=None)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_one_biased_point_forecast_is_calibrated(unit):
    random = np.random.default_rng(0)
    signal = random.normal(0, 10, 2000)
    y, points = unit * (signal + random.normal(size=2000)), unit * (signal + 5)
    pooled = ForecastPool().fit(points[:90], y[:90]).predict(points[90:])
    assert coverage(y[90:], pooled).mean() == pytest.approx(0.9, abs=0.05)
    assert pooled.crps(y[90:]).mean() < 1.08 * unit * Normal(signal).crps(y / unit).mean()


def test_errors_are_sized_for_each_series_and_step():
    random = np.random.default_rng(0)
    made, store, step = np.indices((60, 2, 2)).reshape(3, -1)
    size = np.array([1.0, 1000.0])[store] * np.array([1.0, 5.0])[step]
    table = {"round": made, "time": made + step + 1, "series": store, "guess": 0.0 * size}
    result = backtest(table, random.normal(0, size))
    widths = np.ptp(
        result.quantiles["trained pool"][-4:, np.isin(result.grid, [0.25, 0.75])], axis=1
    )
    assert_allclose(np.log(widths / 1.35), np.log(size[-4:]), atol=0.7)


def test_an_error_that_all_runs_share_is_corrected_and_the_pool_is_saved(tmp_path):
    random = np.random.default_rng(0)
    signal = random.normal(0, 3, 900)
    y = signal + random.normal(size=900)
    runs = Samples(2 * signal[:, None, None] + 4 + random.normal(0, 0.3, (900, 1, 8)))
    ForecastPool().fit(runs[:300], y[:300]).save(tmp_path / "pool.ogive")
    pool = ogive.load(tmp_path / "pool.ogive")
    pooled = pool.predict(runs[300:])
    assert pool.weights_["ogive-corrected"] > 0.85
    assert pooled.crps(y[300:]).mean() < 1.15 * Normal(signal).crps(y)[300:].mean()
    assert coverage(y[300:], pooled).mean() == pytest.approx(0.9, abs=0.06)
    assert list(ForecastPool(calibrate=False).fit(runs[:300], y[:300]).weights_) == ["0"]


def test_the_learnt_member_has_no_weight_without_a_better_record():
    result = backtest(POINTS, TRUTH)
    weights = result.weights[:, result.forecasts.models.index("ogive-corrected")]
    assert weights[~np.isnan(weights)].tolist() == [0, 0, 0]


def test_no_calibrated_round_changes_with_what_came_later():
    def pooled(points, truth):
        result = backtest(points, truth)
        rows = result.forecasts.rows_where(reference_date=week(6))
        assert result.forecasts.present[rows, -1].all()
        return result.forecasts.members.take(rows).quantiles(result.grid), result.weights[6]

    later = POINTS.assign(value=POINTS.value * (1 + (POINTS.reference_date > week(6))))
    wrong = TRUTH.assign(observation=TRUTH.observation - 999 * (TRUTH.target_end_date >= week(6)))
    for before, after in zip(pooled(POINTS, TRUTH), pooled(later, wrong), strict=True):
        assert_allclose(after, before, rtol=1e-12)


def test_points_in_any_form_update_to_what_a_fit_gives():
    points = POINTS[POINTS.location < "d"]
    last = points.reference_date == week(7)
    medians = points.assign(output_type="quantile", output_type_id=0.5)
    pool = (
        ForecastPool()
        .fit(medians[~last], TRUTH)
        .update(points[last].drop(columns="output_type_id"))
    )
    expected = ForecastPool().fit(points, TRUTH).predict(points[last])
    assert_allclose(pool.predict(points[last]).value, expected.value)
    assert expected.output_type_id.nunique() == 23


def monthly_points():
    """Two members' forecasts of two random walks, for 12 months from each of 4 cutoffs."""
    random = np.random.default_rng(0)
    made, store, step = np.indices((4, 2, 12)).reshape(3, -1)
    made, months = 13 * made, np.arange("2019-01", "2024-01", dtype="M8[M]").astype("M8[s]")
    walks = np.array([[1.0], [30.0]]) * random.normal(size=(2, 60)).cumsum(axis=1)
    table = {"unique_id": store, "ds": months[made + step + 1], "cutoff": months[made]}
    points = {"naive": walks[store, made], "high": walks[store, made] + 1}
    return pd.DataFrame(table | points | {"y": walks[store, made + step + 1]})


def test_new_points_get_their_own_series_and_steps_errors_whatever_their_other_columns():
    table = monthly_points()
    past, new = table[:72], table[72:].drop(columns="y")
    pool = ForecastPool().fit(past)
    widths = np.ptp(pool.predict_distribution(new).quantiles([0.1, 0.9]), axis=1)
    assert widths[11] > 2 * widths[0]
    counted = ForecastPool().fit(past.assign(h=np.arange(72) % 12 + 1))
    bare = new.drop(columns="cutoff")
    for fitted, other in [
        (pool, bare),
        (pool, new.assign(note="draft", h=np.arange(24) % 12)),
        (counted, bare),
    ]:
        assert_allclose(
            np.ptp(fitted.predict(other, [0.1, 0.9]).value.values.reshape(-1, 2), axis=1), widths
        )
    with pytest.raises(ValueError, match="by 'unique_id', which these forecasts lack"):
        pool.predict(new[:12].drop(columns="unique_id"))
    with pytest.raises(ValueError, match="by 'h', which these forecasts lack"):
        counted.predict(new)


@pytest.mark.parametrize("names", ["ab", "abc"])
def test_one_round_of_points_in_the_wrong_unit_is_named_and_spoils_no_later_one(names):
    random = np.random.default_rng(0)
    made, store = np.indices((12, 6)).reshape(2, -1)
    y = random.normal(100, 5, 72)
    table = {"round": made, "series": store} | {name: y + random.normal(0, 5, 72) for name in names}
    wrong = table | {"a": table["a"] * np.where(made == 4, 1000, 1)}
    clean, spoilt = backtest(table, y), backtest(wrong, y)
    widths = [np.ptp(each.quantiles["equal median"][-6:], axis=1) for each in (clean, spoilt)]
    assert_allclose(*widths, rtol=0.15)
    assert any("wrong unit" in note or "Screened out 6" in note for note in spoilt.notes)

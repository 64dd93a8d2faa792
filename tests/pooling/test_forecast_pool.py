import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pooling_cases import LEVELS, season, week
from scipy.optimize import LinearConstraint, minimize
from sklearn.base import clone

import ogive
from ogive import ForecastPool
from ogive.cdf import component_distances
from ogive.distributions import Gamma, Mixture, Normal, Quantiles, Samples, stack
from ogive.pooling import Forecasts, histogram
from ogive.pooling._data._members import member_distances
from ogive.pooling._learning import _record

FORECASTS, TRUTH = season(8)
RAGGED = FORECASTS.query(
    "not (model_id == 'team-good' and reference_date < '2025-01-25')"
    "and not (model_id == 'team-low' and reference_date > '2025-02-01')"
    "and not (model_id == 'team-wide' and location != '06')"
)


def normals(n_rows=200, seed=0):
    random = np.random.default_rng(seed)
    centre = random.normal(20, 2, n_rows)
    batch = Normal(centre[:, None] + [-1.0, 0.5, 3.0, 0.0], [1.0, 0.7, 1.0, 4.0])
    return batch, centre + random.normal(size=n_rows)


def array(pool):
    return np.array(list(pool.weights_.values()))


def test_without_shrinkage_the_weights_are_those_of_cdf_mixture():
    batch, y = normals()
    mixture = ogive.CDFMixture(ogive.bases.Precomputed(), max_components=None).fit(batch, y)
    assert_allclose(
        array(ForecastPool(shrinkage=0, scale="plain").fit(batch, y)), mixture.weights_, atol=1e-8
    )


def test_members_of_every_kind_pool_exactly():
    random, n_rows = np.random.default_rng(0), 30
    y = random.gamma(4, size=n_rows)
    members = [
        Quantiles([0.1, 0.5, 0.9], np.tile([2.0, 4.0, 7.0], (n_rows, 1))),
        Samples(random.gamma(4, size=(n_rows, 5))),
        histogram([0, 3, 6, 12], np.tile([3, 5, 2], (n_rows, 1))),
        Gamma(np.full(n_rows, 30.0), 1.0),
    ]
    batch = stack(members, axis=1)
    pool = ForecastPool().fit(batch, y, names=["quantiles", "samples", "histogram", "far"])
    assert min(pool.weights_, key=pool.weights_.get) == "far"
    levels = [0.05, 0.5, 0.95]
    assert_allclose(pool.predict(batch, levels), Mixture(batch, array(pool)).quantiles(levels))


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_the_unit_does_not_matter(factor):
    scaled = RAGGED.assign(value=RAGGED.value * factor)
    pool = ForecastPool().fit(scaled, TRUTH.assign(observation=TRUTH.observation * factor))
    plain = ForecastPool().fit(RAGGED, TRUTH)
    assert_allclose(array(pool), array(plain), atol=1e-9)
    assert_allclose(pool.predict(scaled).value, plain.predict(RAGGED).value * factor)


def test_row_weights_count_as_repeats():
    batch, y = normals(40)
    counts = np.random.default_rng(1).integers(0, 4, 40)
    rows = np.repeat(np.arange(40), counts)
    weighted = ForecastPool().fit(batch, y, sample_weight=counts)
    assert_allclose(array(weighted), array(ForecastPool().fit(batch[rows], y[rows])), atol=1e-9)


def test_row_weights_as_a_table():
    weights = {"location": ["06", "36", "US"], "weight": [1, 1, 0]}
    without = ForecastPool().fit(FORECASTS.query("location != 'US'"), TRUTH)
    assert_allclose(array(ForecastPool().fit(FORECASTS, TRUTH, weights)), array(without), atol=1e-9)
    with pytest.raises(ValueError, match="no weight for 32 tasks"):
        ForecastPool().fit(FORECASTS, TRUTH, {"location": ["06"], "weight": [1]})


def test_the_log_scale_is_the_plain_one_on_logged_numbers():
    random = np.random.default_rng(0)
    draws, y = random.gamma([[2], [3], [9]], size=(50, 3, 6)), random.gamma(3, size=50)
    logged = ForecastPool(scale="plain").fit(Samples(np.log1p(draws)), np.log1p(y))
    assert_allclose(
        array(ForecastPool(scale="log").fit(Samples(draws), y)), array(logged), atol=1e-9
    )
    with pytest.raises(ValueError, match="non-negative"):
        ForecastPool(scale="log").fit(Samples(draws), -y)


def test_shrinkage_and_the_limit_on_members():
    batch, y = normals()
    assert_allclose(array(ForecastPool(shrinkage=1e9).fit(batch, y)), 0.25, atol=1e-8)
    assert np.flatnonzero(array(ForecastPool(max_members=2).fit(batch, y))).tolist() == [0, 1]


def test_a_short_half_life_follows_a_change():
    batch = Normal(np.tile([0.0, 5.0], (40, 1)))
    forecasts = Forecasts.from_batch(batch, ["was", "is"], tasks={"round": np.arange(40)})
    y = np.where(np.arange(40) < 30, 0.0, 5.0)
    assert ForecastPool().fit(forecasts, y).weights_["is"] < 0.4
    assert ForecastPool(half_life=2).fit(forecasts, y).weights_["is"] > 0.8


def test_a_member_is_judged_only_on_the_rows_that_it_shares():
    # Two copies of one forecaster, one of which covers only the rows where errors are small.
    random = np.random.default_rng(0)
    scale = np.repeat([1.0, 100.0], 300)
    batch = Normal(scale[:, None] * [0.0, 0.0, 1.5], scale[:, None])
    present = np.ones((600, 3), bool)
    present[300:, 1] = False
    pool = ForecastPool().fit(
        batch, scale * random.normal(size=600), names=["all", "easy", "biased"], present=present
    )
    assert pool.weights_["biased"] < pool.weights_["easy"] < pool.weights_["all"] + 0.05


def test_members_that_join_retire_or_cover_one_state_are_used_where_present():
    pool = ForecastPool().fit(RAGGED, TRUTH)
    last = Forecasts.from_table(RAGGED).select(reference_date=week(7))
    weights = pool.weights_for(last.models)
    assert set(weights) == {"team-good", "team-high", "team-wide"}
    assert max(weights, key=weights.get) == "team-good"
    expected = Mixture(last.batch(), last.present * list(weights.values()))
    assert_allclose(pool.predict_distribution(last).ppf(0.3), expected.ppf(0.3))
    assert pool.weights_for(["team-high", "newcomer"])["newcomer"] > 0.5


def test_degenerate_records_give_valid_weights():
    same = Samples(np.ones((5, 3, 1)))
    for y in (np.ones(5), np.zeros(5), np.full(5, np.nan)):
        assert_allclose(array(ForecastPool().fit(same, y)), 1 / 3)
    assert ForecastPool().fit(same[:, :1], np.zeros(5)).weights_ == {"0": 1.0}
    alone = ForecastPool(max_members=1).fit(
        same, np.zeros(5), present=np.tile([True, False, False], (5, 1))
    )
    assert len(set(alone.weights_.values())) == 1


@pytest.mark.parametrize("scale", ["relative", "log"])
def test_updates_equal_one_fit_and_measure_each_row_once(monkeypatch, tmp_path, scale):
    whole = ForecastPool(scale=scale).fit(RAGGED, TRUTH)
    measured, distances = [], _record.member_distances
    monkeypatch.setattr(
        _record, "member_distances", lambda m: measured.append(len(m.block)) or distances(m)
    )
    pool = ForecastPool(scale=scale)
    for date, rows in RAGGED.groupby("reference_date"):
        provisional = TRUTH[TRUTH.target_end_date < date]
        provisional = provisional.assign(observation=provisional.observation * 0.9)
        pool.update(
            rows, TRUTH[:1].assign(observation=np.nan) if provisional.empty else provisional
        )
        pool.save(tmp_path / "pool.ogive")
        pool = ogive.load(tmp_path / "pool.ogive")
    pool.update(truth=TRUTH)
    assert pool.weights_ == pytest.approx(whole.weights_, abs=1e-9)
    assert sum(measured) == 48
    pd.testing.assert_frame_equal(pool.predict(RAGGED), whole.predict(RAGGED))


def test_a_round_that_is_given_again_replaces_the_first():
    spoilt = FORECASTS.assign(value=FORECASTS.value + 99 * (FORECASTS.reference_date == week(3)))
    pool = ForecastPool().fit(spoilt, TRUTH).update(FORECASTS[FORECASTS.reference_date == week(3)])
    assert pool.weights_ == pytest.approx(ForecastPool().fit(FORECASTS, TRUTH).weights_, abs=1e-9)


def test_batches_update_and_keep_their_names():
    batch, y = normals()
    pool = ForecastPool().fit(batch[:50], y[:50], names="abcd").update(batch[50:], y[50:])
    assert pool.weights_ == pytest.approx(
        ForecastPool().fit(batch, y, names="abcd").weights_, abs=1e-9
    )
    with pytest.raises(ValueError, match="has 3 members, but the pool knows 4"):
        pool.predict(batch[:, :3])


def test_a_frame_comes_back_as_the_same_kind_of_frame():
    pool = ForecastPool().fit(FORECASTS, TRUTH)
    as_text = FORECASTS.astype({"reference_date": str, "target_end_date": str})
    result = pool.predict(as_text)
    assert len(result.merge(as_text, on=list(result.columns.drop("value")))) == len(FORECASTS)
    assert pool.predict(pl.from_pandas(FORECASTS)).schema["location"] == pl.String
    assert "team-good" in pool.summary().splitlines()[3]


@pytest.mark.parametrize(
    "option",
    [
        {"shrinkage": -1},
        {"max_members": 0},
        {"scale": "root"},
        {"half_life": 0},
        {"exclude": "nobody"},
    ],
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))}|No model matches 'nobody'"):
        clone(ForecastPool(**option)).fit(*normals(5))


def test_the_default_solves_the_stated_program_with_absent_members():
    random = np.random.default_rng(0)
    draws, y = random.normal([[0], [1], [-1], [2]], size=(24, 4, 3)), random.normal(size=24)
    draws *= np.exp(random.normal(size=(24, 1, 1)))
    present, rounds = random.random((24, 4)) < [1, 0.7, 0.7, 0.7], np.arange(24) // 4
    forecasts = Forecasts.from_batch(Samples(draws), present=present, tasks={"round": rounds})
    size = np.array(
        [abs(d[p] - np.median(d[p])).mean() for d, p in zip(draws, present, strict=True)]
    )
    scale = 1 / (size + 0.2 * size.reshape(6, 4).mean(axis=1)[rounds])
    equal = present / present.sum(axis=1, keepdims=True)

    def crps(w):
        shares = present * w + equal * (~present @ w)[:, None]
        return scale @ Mixture(Samples(draws), shares.clip(0)).crps(y)

    members, trust = np.array([crps(w) for w in np.eye(4)]), 6 / 26

    def objective(w):
        loss = (trust * crps(w) + (1 - trust) * members @ w) / crps(np.full(4, 0.25))
        return loss + 0.8 / np.sqrt(6) * np.sum((w - 0.25) ** 2)

    simplex = LinearConstraint(np.ones(4), 1, 1), LinearConstraint(np.eye(4), 0)
    best = minimize(objective, np.full(4, 0.25), method="SLSQP", tol=1e-12, constraints=simplex)
    assert_allclose(array(ForecastPool().fit(forecasts, y)), best.x, atol=1e-5)


def test_a_slip_of_units_is_screened_out_but_a_second_mode_is_kept():
    last = FORECASTS[FORECASTS.reference_date == week(7)]
    slip = last.assign(value=last.value * np.where(last.model_id == "team-good", 1000, 1))
    pool = ForecastPool().fit(FORECASTS, TRUTH)
    assert pool.predict(slip).value.max() < 500
    assert "Screened out 6 forecasts far from all others, by 'team-good'" in pool.summary(slip)
    assert pool.set_params(screen=False).predict(slip).value.max() > 1e5

    batch, y = Normal(np.tile([0.0, 0.1, 60.0], (400, 1))), 60.0 * (np.arange(400) % 4 == 0)
    assert ForecastPool().fit(batch, y).predict(batch[:1]).sf(30) == pytest.approx(0.25, abs=0.05)
    dry = Samples(np.array([0.0, 0.0, 0.0, 8.0]).reshape(1, 4, 1))
    assert ForecastPool().fit(dry, [np.nan]).predict(dry).sf(1) == 0.25


def test_by_default_last_season_fades_over_the_break():
    batch, y = Normal(np.tile([0.0, 5.0], (30, 1))), np.where(np.arange(30) < 24, 0.0, 5.0)

    def weight(weeks_off):
        dates = [week(number + weeks_off * (number >= 24)) for number in range(30)]
        forecasts = Forecasts.from_batch(batch, ["was", "is"], tasks={"round": dates})
        return ForecastPool().fit(forecasts, y).weights_["is"]

    assert weight(0) < 0.5 < 0.7 < weight(30)


def test_an_update_says_if_its_observations_match_nothing():
    pool = (
        ForecastPool()
        .fit(FORECASTS, TRUTH)
        .update(truth=TRUTH.assign(location=TRUTH.location + "x"))
    )
    assert pool.notes_ == ["None of the observations is about a task of the pool."]


def test_several_targets_in_one_pool_are_noted():
    both = [pd.concat([each.assign(target=t) for t in "ab"]) for each in (FORECASTS, TRUTH)]
    assert "share one set of weights" in ForecastPool().fit(*both).notes_[0]


@pytest.mark.parametrize("part", ["model_id == 'team-good'", "location == '06'"])
def test_a_late_file_joins_its_round(part):
    late = FORECASTS.eval(part) & (FORECASTS.reference_date == week(1))
    pool = ForecastPool().fit(FORECASTS[~late], TRUTH).update(FORECASTS[late])
    whole = ForecastPool().fit(FORECASTS, TRUTH)
    assert pool.n_outcomes_ == whole.n_outcomes_
    assert pool.weights_ == pytest.approx(whole.weights_, abs=1e-9)


def test_costly_members_are_measured_apart_to_the_same_result():
    random = np.random.default_rng(0)
    usual = [Quantiles(LEVELS, np.sort(random.normal(size=(4, 7)))) for _ in range(3)]
    batch = stack([Samples(random.normal(size=(4, 99))), *usual, Normal(np.arange(4.0))], axis=1)
    present = np.arange(20).reshape(4, 5) % 7 > 0
    distances = member_distances(Forecasts.from_batch(batch, present=present).members)
    expected = component_distances(batch) * (present[:, :, None] & present[:, None, :])
    assert_allclose(distances, expected, atol=1e-7)


def test_members_may_come_as_a_dict_or_a_list():
    members = {"near": Normal(np.zeros(9)), "far": Normal(np.full(9, 3.0))}
    pool = ForecastPool().fit(members, np.zeros(9))
    assert pool.weights_["near"] > 0.9
    assert pool.weights_for("far") == {"far": 1.0}
    assert_array_equal(pool.predict(members, [0.5]), pool.predict(list(members.values()), [0.5]))
    with pytest.raises(TypeError, match="Samples"):
        pool.predict(np.zeros((9, 2, 5)))

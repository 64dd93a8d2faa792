"""Rows that are dated after the training rows."""

import numpy as np
import pandas as pd
import pytest
from interval_checks import covered
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import ogive
from ogive import DistributionRegressor

pytestmark = pytest.mark.filterwarnings("ignore::ogive.UnfamiliarRowsWarning")


def fit(X, y, experts="additive", **options):
    return DistributionRegressor(experts, n_jobs=1, **options).fit(X, y)


def dates(count, freq="D"):
    return pd.DataFrame({"when": pd.date_range("2001-01-01", periods=count, freq=freq)})


@pytest.mark.parametrize("cv", [None, TimeSeriesSplit()])
def test_growth_and_its_season_go_on(cv, tmp_path):
    X, months = dates(132, "MS"), np.arange(132)
    mean = 100 * np.exp(0.01 * months + 0.15 * np.sin(months * np.pi / 6))
    y = mean * np.random.default_rng(0).lognormal(0, 0.02, 132)
    model = fit(X[:108], y[:108], "auto", cv=cv)
    assert_allclose(model.predict(X[108:]), mean[108:], rtol=0.12)
    assert covered(model, X[108:], y[108:]) > 0.8
    assert (model.forward_scores_ is model.scores_) == (cv is not None)
    assert model.unfamiliar(X[107:109]).tolist() == ["", "'when' is later than the training rows"]
    model.save(tmp_path / "model.ogive")
    assert_array_equal(ogive.load(tmp_path / "model.ogive").predict(X), model.predict(X))


def test_a_wandering_series_widens_with_the_distance():
    X, shares, growth = dates(340), [], []
    for seed in range(10):
        y = np.random.default_rng(seed).normal(size=340).cumsum()
        model = fit(X[:300], y[:300])
        shares.append(covered(model, X[300:], y[300:]))
        first, last = np.ptp(model.predict_interval(X.iloc[[300, 339]]), axis=1)
        growth.append(last / first)
        assert model.forward_scores_.crps > model.scores_.crps
    assert np.mean(shares) > 0.8
    assert np.median(growth) > 3


def test_a_date_that_means_nothing_costs_nothing():
    random = np.random.default_rng(0)
    X = dates(700, "10D").assign(x=random.normal(size=700))
    y = X.x.to_numpy() + random.normal(size=700)
    later = fit(X[:600], y[:600]).predict_distribution(X[600:])
    undated = fit(X[["x"]][:600], y[:600]).predict_distribution(X[["x"]][600:])
    assert later.crps(y[600:]).mean() < 1.03 * undated.crps(y[600:]).mean()
    assert later.std().mean() < 1.15 * undated.std().mean()


def test_an_exact_trend_stays_sharp():
    X = dates(150)
    assert_allclose(fit(X[:100], np.arange(100) / 7).predict_interval(X[149:]), 149 / 7, rtol=0.01)


def test_no_step_at_the_last_date():
    X, y = dates(200), np.random.default_rng(0).normal(size=200).cumsum()
    hours = pd.DataFrame({"when": pd.date_range(X.when.iloc[-1], periods=140, freq="10min")})
    ends = fit(X, y).predict_interval(hours)
    assert np.abs(np.diff(ends, axis=0)).max() < 0.05 * np.ptp(ends[0])


def test_blanks_spikes_groups_weights_and_a_user_s_model_go_with_dates():
    random = np.random.default_rng(0)
    X = dates(400, "3D").assign(x=random.normal(size=400))
    y = (random.random(400) < 0.6) * np.exp(X.x.to_numpy() + random.normal(0, 0.3, 400))
    X.loc[::50, "when"] = pd.NaT
    own = make_pipeline(FunctionTransformer(lambda t: t[["x"]].fillna(0)), LinearRegression())
    model = DistributionRegressor(["additive", own], n_jobs=1)
    model.fit(X[:300], y[:300], np.arange(300) % 7 > 0, groups=np.arange(300) % 20)
    assert covered(model, X[300:].assign(x=np.nan), y[300:]) > 0.85
    assert model.predict_distribution(X[300:]).mass(0).mean() == pytest.approx(0.4, abs=0.1)
    assert np.isfinite(model.predict(X[:1].assign(when=np.datetime64("9999-01-01", "s"))))


def test_a_year_held_as_a_number_is_forecast_as_a_date_is():
    years, shares = np.arange(1900, 2000)[:, None], []
    for seed in range(5):
        y = np.random.default_rng(seed).normal(size=100).cumsum()
        model = fit(years[:80], y[:80])
        shares.append(covered(model, years[80:], y[80:]))
    assert np.mean(shares) > 0.8
    dated = pd.DataFrame({"when": (years[:, 0] - 1970).astype("datetime64[Y]").astype("M8[s]")})
    expected = fit(dated[:80], y[:80]).predict_interval(dated[80:])
    assert_allclose(model.predict_interval(years[80:]), expected, atol=0.2 * np.ptp(expected[0]))


def test_each_member_of_a_panel_keeps_its_own_course():
    X = pd.DataFrame({"year": np.repeat(np.arange(1990, 2020), 8), "firm": list("aabbccdd") * 30})
    slopes = X.firm.map({"a": -1, "b": 0, "c": 0, "d": 1})
    y = (slopes * (X.year - 1990)).to_numpy() + np.random.default_rng(0).normal(0, 0.2, 240)
    model = fit(X[:200], y[:200], "auto")
    means = model.predict(X[-8::2])
    assert means[0] < -26
    assert means[3] > 26
    assert covered(model, X[200:], y[200:]) > 0.85
    widths = np.ptp(model.predict_interval(X[-8::2]), axis=1)
    assert widths[1] < widths[3] / 2


def test_a_shock_to_all_the_rows_of_a_date_is_allowed_for():
    random = np.random.default_rng(0)
    X = dates(140).loc[np.repeat(np.arange(140), 8)]
    y = np.repeat(random.normal(size=140), 8) + random.normal(0, 0.2, 1120)
    assert 0.8 < covered(fit(X[:640], y[:640], "auto"), X[640:], y[640:]) < 0.98


def test_a_rise_goes_on_past_the_greatest_outcome():
    random, X = np.random.default_rng(0), dates(450)
    mean = 100 + 0.05 * np.arange(450)
    model = fit(X[:300], mean[:300] + random.uniform(-8, 8, 300))
    assert model.predict(X[-1:]) == pytest.approx(mean[-1], abs=3)


@pytest.mark.parametrize(
    ("freq", "cycles"), [("D", ["week", "month"]), ("MS", ["year"]), ("YS", [])]
)
def test_only_cycles_longer_than_the_steps_are_encoded(freq, cycles):
    model = fit(dates(60, freq), np.ones(60))
    assert list(model.encoder_.encoders[0].cycles) == cycles


def test_a_cycle_of_several_years_is_not_taken_for_a_trend():
    years = np.arange(1900, 2005)
    mean = 500 * np.exp(1.5 * np.sin(years * np.pi / 4.8))
    y = mean * np.random.default_rng(0).lognormal(0, 0.15, len(years))
    means = fit(years[:85, None], y[:85]).predict(years[85:, None])
    assert 0.7 < means.sum() / mean[85:].sum() < 1.5
    assert np.corrcoef(means, mean[85:])[0, 1] > 0.8


def test_years_with_fractions_are_years_and_the_summary_says_so():
    X = pd.DataFrame({"time": 1990 + np.arange(84) / 12})
    y = 100 + 10 * np.sin(2 * np.pi * X.time) + np.random.default_rng(0).normal(size=84)
    model = fit(X[:72], y[:72])
    assert np.abs(model.predict(X[72:]) - y[72:]).mean() < 3  # a flat forecast is off by 6
    assert "'time' is taken for years" in str(model.summary())


def test_the_chance_of_rain_keeps_its_season_though_the_amount_has_none():
    X, random = dates(4 * 365), np.random.default_rng(0)
    dry = 0.5 - 0.4 * np.cos(2 * np.pi * np.arange(len(X)) / 365.25)
    y = (random.random(len(X)) > dry) * random.gamma(2, 3, len(X))
    chances = fit(X[:-365], y[:-365], "auto").predict_distribution(X[-365:]).mass(0)
    assert np.abs(chances - dry[-365:]).mean() < 0.1

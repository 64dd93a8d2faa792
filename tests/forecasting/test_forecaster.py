"""What forecasts are worth: skill, calibration, and no sight of the future."""

import copy

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import ogive
from ogive import Forecaster
from ogive.cli import main
from ogive.metrics import coverage


def panel(y, **columns):
    """A long table of the rows of `y`, and of covariates of the same shape."""
    ids, times = np.indices(y.shape)
    columns = {"unique_id": ids, "ds": times, "y": y} | columns
    return pd.DataFrame({name: np.ravel(values) for name, values in columns.items()})


@pytest.fixture(scope="module")
def shops():
    """Sales that rise by 20 in a promotion, and by 10 on the step before one."""
    rng = np.random.default_rng(0)
    promo, visits = rng.random((6, 61)) < 0.25, rng.normal(size=(6, 60))
    y = 100 + 20 * promo[:, :-1] + 10 * promo[:, 1:] + rng.normal(size=(6, 60))
    return panel(y, promo=promo[:, :-1], visits=visits)


@pytest.fixture(scope="module")
def model(shops):
    return Forecaster(3, past="visits", max_rows=400).fit(shops[shops.ds < 50])


def test_a_covariate_and_its_neighbour_are_learnt(shops, model):
    both = model.predict(shops).merge(shops).query("ds < 52")
    assert np.abs(both["q0.5"] - both.y).mean() < 3


def test_a_covariate_is_learnt_when_the_history_is_just_long_enough_for_a_yearly_curve():
    generator = np.random.default_rng(0)
    offer = generator.random(507) < 0.3
    y = 100 + 20 * offer + generator.normal(size=507)
    table = pd.DataFrame({"ds": pd.date_range("2020", periods=507), "offer": offer, "y": y})
    forecast = Forecaster(7, max_rows=200).fit(table[:500]).predict(table[500:])
    assert 0 < offer[500:].sum() < 7
    np.testing.assert_allclose(forecast["q0.5"], 100 + 20 * offer[500:], atol=5)


def test_no_forecast_changes_when_later_outcomes_do(shops, model):
    def backtest(table):
        result = model.backtest(table, windows=3, step=4).forecasts
        return result.drop(columns="y").set_index("origin")

    changed = shops.copy()
    changed.loc[changed.ds > 52, ["y", "visits"]] *= -3
    before, after = backtest(shops), backtest(changed)
    assert before.index.unique().tolist() == [48, 52, 56]
    pd.testing.assert_frame_equal(before.loc[[48, 52]], after.loc[[48, 52]], check_exact=True)
    assert (before.loc[56, "mean"] != after.loc[56, "mean"]).all()

    altered = shops.assign(y=0.0, visits=9.0)
    pd.testing.assert_frame_equal(model.predict(altered), model.predict(shops), check_exact=True)


@pytest.mark.parametrize("refit", [False, True])
def test_a_backtest_is_what_fit_and_update_would_have_given(refit):
    table = panel(np.random.default_rng(0).normal(size=(4, 40)).cumsum(axis=1))
    model = Forecaster(5, max_rows=30)
    result = model.backtest(table, windows=3, refit=refit)
    model.fit(table[table.ds <= (34 if refit else 24)])
    for time in () if refit else range(25, 35):
        model.update(table[table.ds == time])
    expected, last = model.predict(), result.forecasts.query("origin == 34")
    np.testing.assert_allclose(last[expected.columns], expected, rtol=1e-9)

    scores, errors = result.scores.set_index("method"), result.forecasts.eval("abs(y - `q0.5`)")
    assert scores.mae["ogive"] == pytest.approx(errors.mean())
    y = table.y.to_numpy().reshape(4, 40)
    naive = result.by_step.query("method == 'seasonal naive' and step == 2").mae.item()
    assert naive == pytest.approx(np.abs(y[:, [26, 31, 36]] - y[:, [24, 29, 34]]).mean())


def test_a_saved_forecaster_goes_on_as_before(shops, model, tmp_path):
    model.save(tmp_path / "shops.ogive")
    loaded, new = ogive.load(tmp_path / "shops.ogive"), shops.query("50 <= ds < 55")
    expected = copy.copy(model).update(new)
    pd.testing.assert_frame_equal(loaded.update(new).predict(shops), expected.predict(shops))
    np.testing.assert_array_equal(loaded.sample_paths(3, shops), expected.sample_paths(3, shops))


def test_intermittent_counts_get_whole_numbers_and_an_atom_at_zero():
    counts = np.random.default_rng(0).poisson(0.4, (60, 30))
    dist = Forecaster(2, max_rows=400).fit(panel(counts)).predict_distribution()
    assert dist.mass(0.0).mean() == pytest.approx(np.exp(-0.4), abs=0.07)
    assert set(dist.quantiles([0.01, 0.5, 0.95]).ravel()) <= {0, 1, 2, 3, 4}


def test_a_discontinued_series_is_forecast_to_stay_at_zero():
    y = np.r_[np.random.default_rng(0).normal(1000, 50, 40), np.zeros(20)]
    months = pd.date_range("2015-01-01", periods=60, freq="MS")
    forecast = Forecaster(12, max_rows=600).fit({"ds": months, "y": y}).predict()
    assert forecast["q0.5"].max() < 1


def test_the_far_tails_of_a_boom_and_bust_stay_near_its_range():
    rng, logs = np.random.default_rng(0), np.zeros(100)
    for t in range(2, 100):
        logs[t] = 1.4 * logs[t - 1] - 0.8 * logs[t - 2] + 0.55 * rng.normal()
    y = np.exp(logs)
    model = Forecaster(10, max_rows=400).fit({"ds": np.arange(100), "y": y})
    dist = model.predict_distribution()
    assert dist.ppf(0.999).max() < 5 * y.max()
    assert dist.mean().max() < y.max()


@pytest.mark.parametrize("sign", [1, -1])
def test_volatility_rises_more_after_shocks_of_the_sign_that_has_raised_it(sign):
    rng, scale, y = np.random.default_rng(0), 1.0, []
    for _ in range(500):
        y.append(scale * rng.normal())
        scale = 0.05 + 0.87 * scale + 0.1 * (abs(y[-1]) + sign * y[-1])
    table = panel(np.array([[*y, 3 * sign, 3 * sign], [*y, -3 * sign, -3 * sign]]))
    raised, other = Forecaster(1, max_rows=30).fit(table).predict_distribution().std()
    assert raised > 1.4 * other


def test_intervals_follow_the_volatility():
    noise = np.random.default_rng(0).normal(size=(2, 400))
    noise *= np.where((np.arange(400) // 50 + [[0], [1]]) % 2, 4, 1)
    wild, calm = Forecaster(1, max_rows=30).fit(panel(noise)).predict_distribution().std()
    assert wild > 2 * calm


def test_updates_restore_coverage_after_the_errors_change():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(40, 100))
    y[:, 40:] = 3 * y[:, 40:].cumsum(axis=1) * 1.05 ** np.arange(60)
    table, model = panel(y), Forecaster(2, max_rows=30)
    model.fit(table[table.ds < 40])
    hits, unadapted = [], []
    for start in range(40, 100, 2):
        new, stale = table[table.ds.between(start, start + 1)], copy.copy(model)
        stale.widths_ = np.ones((2, 2))
        hits.append(coverage(new.y, model.predict_distribution()).mean())
        unadapted.append(coverage(new.y, stale.predict_distribution()).mean())
        model.update(new)
    assert np.mean(unadapted[15:]) < 0.85
    assert np.mean(hits[15:]) == pytest.approx(0.9, abs=0.03)


def test_updates_restore_the_far_tail_when_it_alone_grows_heavier():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(100, 130))
    y[:, 40:] *= np.where(y[:, 40:] > 1.7, 1.6, 1)
    result = Forecaster(1, max_rows=30).backtest(panel(y), windows=90)
    breaches = (result.y > result.distribution.ppf(0.99))[result.forecasts.ds >= 80]
    assert breaches.mean() == pytest.approx(0.01, abs=0.003)


def test_sums_of_paths_have_right_intervals_for_walks_and_for_noise():
    y = np.random.default_rng(0).normal(size=(400, 70))
    y[:200] = y[:200].cumsum(axis=1)
    paths = Forecaster(10, max_rows=1000).fit(panel(y[:, :60])).sample_paths(300)
    assert paths.shape == (300, 400, 10)
    (low, high), total = np.quantile(paths.sum(axis=2), [0.1, 0.9], axis=0), y[:, 60:].sum(axis=1)
    inside = ((low <= total) & (total <= high)).reshape(2, 200).mean(axis=1)
    np.testing.assert_allclose(inside, 0.8, atol=0.1)


def test_dask_partitions_of_whole_series_give_the_same_forecasts():
    table = panel(np.random.default_rng(0).normal(size=(6, 20)))
    model = Forecaster(2, max_rows=30)
    expected = model.fit(table).predict()
    lazy = model.fit(dd.from_pandas(table, npartitions=3)).predict()
    assert lazy.npartitions == 3
    pd.testing.assert_frame_equal(lazy.compute().reset_index(drop=True), expected)
    with pytest.raises(ValueError, match="spread over 2 partitions"):
        model.fit(dd.from_pandas(table, npartitions=4))


def test_the_command_writes_forecasts_a_report_and_a_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    months = pd.date_range("2023-01-01", periods=18, freq="MS").strftime("%d.%m.%Y")
    rows = [f"<b>;{month};{10 + k},5;{k % 3}" for k, month in enumerate(months)]
    header = "Store;Date;Sales;Price\n"
    (tmp_path / "sales.csv").write_text(header + "\n".join(rows[:16]))
    (tmp_path / "plan.csv").write_text(header + "\n".join(rows[16:]))
    command = "forecast sales.csv --time date --target sales --series store --horizon 2"
    assert main(f"{command} --future plan.csv --backtest -o out.csv --save m.ogive".split()) == 0
    written = pd.read_csv("out.csv")
    assert written.Date.tolist() == ["2024-05-01", "2024-06-01"]
    np.testing.assert_allclose(written["q0.5"], [26.5, 27.5], atol=1.5)
    assert "seasonal naive" in capsys.readouterr().out
    assert "&lt;b&gt;" in (tmp_path / "out.html").read_text()
    assert ogive.load("m.ogive").covariates_ == {"Price": "ahead"}

    assert main(command.split()) == 0
    assert capsys.readouterr().out.startswith("Store,Date,mean,q0.1,q0.5,q0.9\n<b>,2024-05-01,")
    assert main(f"{command} -o sales.csv".split()) == 1

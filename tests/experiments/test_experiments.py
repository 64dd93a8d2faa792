import csv

import numpy as np
import pytest
from matplotlib.image import imread

import ogive
from ogive import datasets
from ogive.cli import main
from ogive.experiments import EXPERIMENTS, _bernoulli_table, _temperature, reproduce
from ogive.experiments._bernoulli_draws import (
    FOLDS,
    FixedDesign,
    Setting,
    fixed_trials,
    random_trial,
)
from ogive.experiments._bernoulli_fits import DELTA, L2_PENALTY, Fits, errors
from ogive.experiments._result import averaged, column, exponent, where
from ogive.measures import Uniform

BASIS, MEASURE = datasets.bernoulli_basis, Uniform(0, 1)


def test_closed_form_trials_match_the_estimators_on_the_rows():
    n, d = 20_003, 4
    design, X = FixedDesign(n, d), datasets.make_bernoulli(n, d, 2).X
    weights, y = design.draw(2, trial=0)
    trial, folds = design.reduced(weights, y), np.arange(n) // d % FOLDS
    mixture = ogive.CDFMixture(BASIS, MEASURE)
    direct = mixture.statistics(X, y, folds=folds)
    for name in ("weight", "mass_above", "singles", "pairs"):
        np.testing.assert_allclose(getattr(trial.statistics, name), getattr(direct, name))

    fits, options = Fits(trial), {"penalty": "theory", "form": "survival", "delta": DELTA}
    np.testing.assert_allclose(fits["CDFMixture"], mixture.fit_statistics(direct).weights_)
    for name, model in {
        "lasso": ogive.CDFLasso(**options),
        "lasso in CDF form": ogive.CDFLasso(**options | {"form": "cdf"}),
        "elastic net": ogive.CDFElasticNet(**options, l2_penalty=L2_PENALTY),
        "Dantzig selector": ogive.CDFDantzig(**options),
        "ridge": ogive.CDFRidge(**options),
    }.items():
        model.set_params(basis=BASIS, measure=MEASURE).fit(X, y)
        np.testing.assert_allclose(fits[name], model.coef_, atol=1e-8)


def test_random_trials_have_the_moments_of_their_own_point():
    points = [Setting(30_001, 3, 2), Setting(60_002, 3, 2), Setting(60_002, 5, 1)]
    trials = list(random_trial(points, 0))
    assert [trial.point for trial in trials] == points
    for point, weights, statistics in trials:
        assert statistics.weight.sum() == point.n
        quadratic = statistics.quadratic("survival")
        np.testing.assert_allclose(quadratic.matrix, np.eye(point.d) / 12 + 1 / 4, atol=0.01)
        np.testing.assert_allclose(quadratic.gradient(weights), 0, atol=0.006)


def test_the_published_means_and_the_slope_are_reproduced():
    points = Setting(10_000, 10, 5), Setting(100_000, 10, 5)
    trials = [trial for point in points for trial in fixed_trials(point, 60)]
    rows = averaged(errors(trials, ["lasso", "ridge"]), ["error"])
    for point in points:
        for name, published in _bernoulli_table.PUBLISHED[point].items():
            (row,) = where(rows, n=point.n, estimator=name)
            assert row["error"] == pytest.approx(published, rel=0.15)
    assert exponent(where(rows, estimator="lasso"), "n") == pytest.approx(-0.5, abs=0.05)


def check_figure(rows):
    lasso, ridge = (where(rows, sweep="n", estimator=name) for name in ("lasso", "ridge"))
    assert (column(lasso, "error") < column(ridge, "error")).all()
    assert exponent(lasso, "n") < -0.3


CHECKS = {
    "figure-1": check_figure,
    "figure-1-random": check_figure,
    "bernoulli-table": lambda rows: np.testing.assert_allclose(
        *(column(where(rows, estimator="ridge"), name) for name in ("error", "published")), rtol=0.3
    ),
    "regression-table": lambda rows: np.testing.assert_array_less(
        np.abs(column(rows, "coef_error_z")), 4
    ),
    "solvers": lambda rows: np.testing.assert_array_less(column(rows, "difference"), 1e-5),
    "temperature": lambda rows: np.testing.assert_allclose(
        column(rows, "coverage_90"), 0.9, atol=0.05
    ),
    "wide": lambda rows: np.testing.assert_array_less(0.8, column(rows, "true_share")),
}


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_quick_experiment_comes_out_right_and_reports_progress(name, tmp_path):
    fractions = []
    result = reproduce(name, tmp_path, quick=True, progress=lambda _, done: fractions.append(done))
    CHECKS[name](result.rows)
    assert "quick run" in result.summary
    assert "quick run" in result.figure.get_suptitle()
    assert len(fractions) > 1
    assert fractions == sorted(fractions)
    assert imread(tmp_path / f"{name}.png").std() > 0
    with (tmp_path / f"{name}.csv").open() as file:
        written = list(csv.DictReader(file))
    assert (len(written), list(written[0])) == (len(result.rows), list(result.table))


def test_the_temperature_inputs_come_from_earlier_days():
    series = _temperature.read_series()
    np.testing.assert_array_equal(series.inputs[1:, 0], series.change[:-1])
    assert series.inputs.shape == (1461 - 8, 15)


def test_the_command_makes_its_folder(tmp_path, capsys):
    assert main(["reproduce", "Solvers", "--quick", "-o", str(tmp_path / "a" / "b")]) == 0
    assert "first-order" in capsys.readouterr().out
    assert sorted(p.name for p in (tmp_path / "a" / "b").iterdir()) == [
        "solvers.csv",
        "solvers.png",
    ]


def test_the_command_refuses_before_any_work(tmp_path, capsys, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(_temperature, "find_spec", lambda name: None)
    for name, folder, status, message in [
        ("figure-2", tmp_path, 2, "NAME must be one of figure-1"),
        ("figure-1", tmp_path / "file", 1, "it is not a folder"),
        ("temperature", tmp_path, 1, "pip install vega_datasets"),
    ]:
        assert main(["reproduce", name, "-o", str(folder)]) == status
        assert message in capsys.readouterr().err

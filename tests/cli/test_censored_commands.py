import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from ogive import load, metrics, plots
from ogive.distributions import Gamma
from ogive.report import evaluate


@pytest.fixture
def patients(tmp_path):
    rng = np.random.default_rng(0)
    age, end = rng.uniform(40, 80, 200).round(), rng.uniform(100, 900, 200)
    life = rng.exponential(500 * np.exp((60 - age) / 15))
    table = pd.DataFrame({"age": age, "days": np.minimum(life, end).round(), "died": life <= end})
    table.assign(died=np.where(table["died"], "Yes", "no")).to_csv(tmp_path / "p.csv", index=False)
    return table


def test_fit_predict_and_evaluate_understand_censoring(ogive, patients, tmp_path):
    fitted = ogive("fit", "p.csv", "-t", "days", "--event", "Died", "-o", "m.ogive")
    assert "concordance" in fitted.out
    model = load("m.ogive")
    dist = model.predict_distribution(patients)
    assert list(model.feature_names_in_) == ["age"]

    predicted = ogive("predict", "m.ogive", "p.csv")
    table = pd.read_csv(io.StringIO(predicted.out))
    assert "extrapolation" in predicted.err
    assert "extrapolation" in ogive("total", "m.ogive", "p.csv").err
    assert np.allclose(table["restricted_mean"], dist.restricted_mean(model.follow_up_))
    assert np.allclose(table["p_past_follow_up"], dist.sf(model.follow_up_))

    scored = ogive("evaluate", "m.ogive", "p.csv", "--by", "age", "--report", "r.html")
    brier = metrics.integrated_brier_score(patients["days"], dist, event=patients["died"]).mean()
    assert f"{brier:.4f}" in scored.out
    assert f"{brier:.4f}" in (tmp_path / "r.html").read_text()
    with pytest.raises(ValueError, match="pass event="):
        evaluate(model, patients, patients["days"])


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [("days", -1, "has a negative time"), ("died", 2, "got '2'"), ("died", None, "has no value")],
)
def test_a_bad_outcome_is_named(ogive, patients, column, value, message):
    table = patients.astype(float)
    table.loc[3, column] = value
    table.to_csv("bad.csv", index=False)
    result = ogive("fit", "bad.csv", "-t", "days", "--event", "died", "-o", "m.ogive")
    assert result.status
    assert f"Column {column!r}" in result.err
    assert message in " ".join(result.err.split())


def test_a_right_model_is_seen_to_be_calibrated_and_a_wrong_one_is_not():
    class Scaled:
        def __init__(self, factor):
            self.predict_distribution = lambda X: Gamma(2.0, factor * X[:, 0])

    rng = np.random.default_rng(0)
    X, end = rng.uniform(0.5, 3, (2000, 1)), rng.exponential(6, 2000)
    life = rng.gamma(2.0, X[:, 0])
    time, event = np.minimum(life, end), life <= end
    right, wrong = (evaluate(Scaled(factor), X, time, event=event) for factor in (1, 2))
    assert right.brier < min(right.baseline_brier, wrong.brier)
    inside = [
        np.sum((part.low <= part.predicted) & (part.predicted <= part.high))
        for _, part in (right.by_decile, wrong.by_decile)
    ]
    assert inside[0] >= 8
    assert inside[1] <= 2
    dist, ax = Gamma(2.0, X[:, 0]), Figure().subplots()
    dots = plots.survival_calibration(time, dist, 3.0, event=event, ax=ax).lines[-1]
    assert dots.get_ydata() == pytest.approx(dots.get_xdata(), abs=0.08)
    assert "concordance" in str(evaluate(Scaled(1), X[:9], np.ones(9), event=np.zeros(9)))

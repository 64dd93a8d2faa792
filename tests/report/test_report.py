import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
import scoringrules
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ogive import DistributionRegressor, HeteroscedasticLasso
from ogive.distributions import Bernoulli, LogNormal, Normal, Poisson
from ogive.report import _evaluation, evaluate

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(150, 2))
Y = 3 * X[:, 0] + RANDOM.normal(size=150)


class Linear:
    def predict_distribution(self, X):
        return Normal(3 * X[:, 0], 1.0)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def text_in_charts(self):
        images = [link.partition(",")[2] for link in self.links if "image/svg" in link]
        roots = [ElementTree.fromstring(base64.b64decode(image)) for image in images]
        return {text.strip() for root in roots for text in root.itertext()}


def figures(result):
    intervals = [*result.coverage.values(), *result.width.values()]
    return [result.crps, result.baseline_crps, result.mae, result.rmse, *intervals]


def test_scores_agree_with_their_definitions():
    result, error = evaluate(Linear(), X, Y), Y - 3 * X[:, 0]
    assert result.crps == pytest.approx(scoringrules.crps_normal(error, 0.0, 1.0).mean())
    assert result.baseline_crps == pytest.approx(abs(Y - Y[:, None]).mean() / 2)
    assert result.mae == pytest.approx(abs(error).mean())
    assert result.rmse == pytest.approx(np.sqrt(np.mean(error**2)))
    assert result.coverage[0.9] == pytest.approx(np.mean(abs(error) <= 1.644854))
    assert result.width[0.95] == pytest.approx(2 * 1.959964)


def test_weights_are_repeats_and_batches_change_nothing(monkeypatch):
    weights = np.arange(150) % 3
    repeated = evaluate(Linear(), X.repeat(weights, axis=0), Y.repeat(weights))
    monkeypatch.setattr(_evaluation, "_BATCH_ROWS", 7)
    assert_allclose(figures(evaluate(Linear(), X, Y, weights)), figures(repeated))


def test_outcomes_must_match_the_rows():
    with pytest.raises(ValueError, match="each of 150 rows"):
        evaluate(Linear(), X, Y[1:])


def test_users_names_are_text_and_nothing_is_fetched(tmp_path):
    name, target = '<script>"$\\nosuch$', "=1+1 {{ 7 * 7 }} 价格"
    labels = np.where(X[:, 1] > 0, "<b>$x^$", "a\x00b").astype(object)
    table, y = {name: X[:, 0], "label": labels}, Y + 5 * (X[:, 1] > 0)
    model = DistributionRegressor(experts="additive", random_state=0).fit(table, y)
    path = tmp_path / "report.html"
    evaluate(model, table, y).write_report(path, target=target, source="<iframe>.csv")
    page = Page(path)
    assert not page.tags & {"script", "b", "iframe"}
    assert all(text in page.text for text in (name, target, "<iframe>.csv"))
    assert page.text_in_charts() >= {name, target, "<b>$x^$"}
    assert all(link.startswith("data:") for link in page.links)


def test_a_pipeline_and_a_single_row_get_a_report(tmp_path):
    model = make_pipeline(StandardScaler(), HeteroscedasticLasso()).fit(X, Y)
    result = evaluate(model, X[:1], Y[:1])
    result.write_report(tmp_path / "report.html")
    assert f"{result.crps:#.4g}" in Page(tmp_path / "report.html").text


class Given:
    def __init__(self, family):
        self.family = family

    def predict_distribution(self, X):
        return self.family(np.asarray(X["mean"]))


def test_actual_against_expected_by_hand():
    table = {"mean": [1.0, 1, 2, 4, 9], "town": ["Ely", "Rye", "Ely", None, "Wem"]}
    y, weights = [0, 3, 2, 4, 50], [1, 2, 3, 4, 0]
    result = evaluate(Given(Poisson), table, y, weights)
    towns = result.by_column["town"]
    assert towns.labels == ["Ely", "Rye", "(missing)"]
    assert_allclose([towns.actual, towns.expected], [[1.5, 3, 4], [1.75, 1, 4]])
    assert_allclose(towns.error, [19**0.5 / 4, 2, 2])
    assert result.by_decile.labels == ["0-30%", "30-60%", "60-100%"]
    assert "actual 28.00 against expected 25.00: A/E 1.120" in str(result)
    counted = evaluate(Given(Poisson), table, y, weights, weighting="frequency").total
    copies = {name: np.repeat(column, weights) for name, column in table.items()}
    copied = evaluate(Given(Poisson), copies, np.repeat(y, weights)).total
    assert_allclose([counted.error, counted.effective_rows], [copied.error, [10]])


def test_atoms_count_in_part():
    result = evaluate(Given(Bernoulli), {"mean": np.full(10, 0.2)}, np.arange(10) < 2)
    assert result.coverage[0.9] == 1
    assert_allclose(list(result.shared_coverage.values()), list(result.shared_coverage))
    assert result.total.coverage == pytest.approx([0.9])
    assert "ties shared" in str(result)


def portfolio(rng, n):
    regions = rng.choice(list("abcdef"), n, p=[0.5, 0.3, 0.1, 0.06, 0.03, 0.01])
    return {"mean": rng.uniform(0.02, 0.2, n), "region": regions, "age": rng.normal(size=n)}


@pytest.mark.parametrize("family", [Poisson, lambda mean: LogNormal(np.log(mean), 2.0)])
def test_a_right_model_is_seldom_marked(family):
    rng, marked = np.random.default_rng(0), 0
    for _ in range(30):
        table, weights = portfolio(rng, 200), rng.uniform(0.1, 1, 200)
        y = family(table["mean"]).sample(random_state=rng)
        marked += str(evaluate(Given(family), table, y, weights)).count("*") > 1
    assert marked <= 3


def test_a_wrong_mean_and_a_wrong_width_are_traced_to_their_groups():
    rng = np.random.default_rng(0)
    table = portfolio(rng, 3000)
    y = table["mean"] + (table["region"] == "d") * 0.6
    y += rng.normal(size=3000) * np.where(table["age"] > 0.85, 1.5, 1)
    text = str(evaluate(Given(lambda mean: Normal(mean, 1.0)), table, y))
    assert re.search(r"region +6 +\*0\.\d+ for d ", text)
    assert re.search(r"age +5 +no clear gap +\*7\d\.\d% for 0\.[89]\d* to ", text)
    assert re.search(r"column .*\nage .*\nregion .*\nmean +5 +no clear gap", text)


def test_columns_of_every_kind_are_cut_into_readable_groups():
    by = {
        "day": np.datetime64("2024-01-01") + np.arange(150),
        "id": [f"p{k}" for k in range(150)],
        "capped": np.minimum(np.arange(150.0), 20),
        "stamp": 1e9 + np.arange(150) / 100,
        "typed": ["RYE", "Rye", "Rye", "Ely", None] * 30,
        "empty": np.full(150, np.nan),
    }
    groups = {name: part.labels for name, part in evaluate(Linear(), X, Y, by=by).by_column.items()}
    assert groups["day"][0] == "2024-01-01 to 2024-01-30"
    assert (groups["id"], groups["empty"]) == (["(other)"], ["(missing)"])
    assert groups["typed"] == ["Ely", "Rye", "(missing)"]
    assert groups["capped"] == ["0 to 19", "20"]
    assert len(set(groups["stamp"])) == 5


def test_columns_that_the_model_does_not_use_are_left_out():
    model = HeteroscedasticLasso().fit({"x": X[:, 0]}, Y)
    assert list(evaluate(model, {"y": Y, "X": X[:, 0]}, Y).by_column) == ["x"]

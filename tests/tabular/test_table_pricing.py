import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.pipeline import Pipeline

import ogive
from ogive import DistributionRegressor, plots
from ogive.report import evaluate

MONOTONE = {"malus": 1, "age": -1}


def portfolio(n_rows, seed=0):
    """Policies, their true rates, counts and amounts. The rate dips where malus is near 6."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.uniform(18, 80, n_rows),
            "years": rng.uniform(0.05, 2, n_rows),
            "malus": rng.integers(0, 12, n_rows),
            "fuel": rng.choice(["petrol", "diesel", "gas"], n_rows, p=[0.6, 0.399, 0.001]),
            "town": [f"t{k}" for k in rng.zipf(1.3, n_rows) % 150],
        }
    )
    young_diesel = (X["age"] < 35) & (X["fuel"] == "diesel")
    logs = 0.1 * X["malus"] - 0.4 * (X["malus"] == 6) - X["age"] / 60 + 0.8 * young_diesel
    rates = 0.5 * np.exp(logs.to_numpy())
    counts = rng.poisson(rates * X["years"])
    X.loc[rng.random(n_rows) < 0.02, "age"] = np.nan
    return X, rates, counts, rng.gamma(2.0 * counts, 500.0)


X, RATES, COUNTS, AMOUNTS = portfolio(4000)
NEW, NEW_RATES, NEW_COUNTS, NEW_AMOUNTS = portfolio(4000, seed=1)


def fitted(y, experts="auto", rows=X, **options):
    options = {"exposure": "years", "monotone": MONOTONE, "n_jobs": 1} | options
    return DistributionRegressor(experts, **options).fit(rows, y)


@pytest.fixture(scope="module")
def models():
    return {
        "counts": fitted(COUNTS),
        "amounts": fitted(AMOUNTS),
        "additive": fitted(COUNTS, "additive"),
    }


@pytest.fixture(params=["counts", "amounts", "additive"])
def model(request, models):
    return models[request.param]


def test_the_mean_is_proportional_to_the_exposure(model):
    rates = model.predict(NEW.assign(years=1.0))
    for years in (1 / 365, 3.0, 1e4):
        np.testing.assert_allclose(model.predict(NEW.assign(years=years)), years * rates, 1e-10)
    nothing = model.predict_distribution(NEW[:5].assign(years=0.0))
    assert not nothing.mean().any()
    assert not nothing.ppf(0.9999).any()


def test_more_exposure_makes_zero_rarer_and_the_relative_spread_smaller(model):
    dist = model.predict_distribution(NEW.iloc[[0] * 4].assign(years=[0.01, 1, 10, 50]))
    assert (np.diff(dist.cdf(0.0)) < 0).all()
    assert (np.diff(dist.std() / dist.mean()) < 0).all()


@pytest.mark.parametrize("name", MONOTONE)
def test_every_row_is_monotone(model, name):
    grid = np.r_[-1e6, np.linspace(-5, 90, 191), 1e6]
    rows = NEW.iloc[np.repeat(np.arange(40), len(grid))].assign(**{name: np.tile(grid, 40)})
    dist = model.predict_distribution(rows)
    for values in (dist.mean(), dist.sf(0.0)):
        steps = MONOTONE[name] * np.diff(values.reshape(40, -1))
        assert steps.min() >= -1e-13 * values.max()
        assert steps.max() > 0


def test_the_true_rates_are_found(models):
    errors = {
        name: np.mean(np.log(models[name].predict(NEW.assign(years=1.0)) / NEW_RATES) ** 2)
        for name in ("counts", "additive")
    }
    assert max(errors.values()) < 0.25 * np.log(NEW_RATES).var()


@pytest.mark.parametrize(
    ("name", "y", "new"), [("counts", COUNTS, NEW_COUNTS), ("amounts", AMOUNTS, NEW_AMOUNTS)]
)
def test_it_is_balanced_calibrated_and_honest(models, name, y, new):
    model = models[name]
    dist = model.predict_distribution(NEW)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=1e-9)
    assert dist.cdf(0.0).mean() == pytest.approx(np.mean(new == 0), abs=0.025)
    edge = dist.ppf(0.99)
    assert np.mean(new > edge) == pytest.approx(dist.sf(edge).mean(), abs=0.005)
    assert model.scores_.crps == pytest.approx(dist.crps(new).mean(), rel=0.08)
    assert model.scores_.crps < model.scores_.baseline_crps


def test_two_thousand_policies_calibrate_the_spread_of_amounts():
    dist = fitted(AMOUNTS[:2000], "additive", X[:2000]).predict_distribution(NEW)
    paid = NEW_AMOUNTS > 0
    places = (dist.sf(NEW_AMOUNTS) / dist.sf(0.0))[paid]
    found = np.mean(places[:, None] < [0.05, 0.5, 0.95], axis=0)
    np.testing.assert_allclose(found, [0.05, 0.5, 0.95], atol=0.035)
    errors = NEW_AMOUNTS - dist.mean()
    assert np.sqrt(dist.var().sum() / (errors @ errors)) == pytest.approx(1, abs=0.12)


def test_many_idle_columns_earn_no_claim_of_skill():
    rng = np.random.default_rng(0)
    rows = rng.uniform(0.1, 1, (150, 80))
    scores = fitted(rng.poisson(rows[:, 0]), "additive", rows, exposure=0, monotone=None).scores_
    assert scores.crps > 0.97 * scores.baseline_crps


def test_evaluation_ranks_rows_by_their_rate(models):
    model = models["counts"]
    rates, means = model.predict_rate(NEW), model.predict(NEW)
    np.testing.assert_allclose(rates * NEW["years"], means)
    result = evaluate(Pipeline([("same", "passthrough"), ("model", model)]), NEW, NEW_COUNTS)
    highest = means[np.argsort(rates)[-400:]].mean()
    assert result.by_decile.expected[-1] == pytest.approx(highest, rel=0.01)
    assert "predicted rate" in result.text()


def test_units_do_not_matter(models):
    other = fitted(AMOUNTS / 1e6, rows=X.assign(years=365 * X["years"]))
    found = other.predict_quantiles(NEW.assign(years=365 * NEW["years"]), [0.99]) * 1e6
    np.testing.assert_allclose(found, models["amounts"].predict_quantiles(NEW, [0.99]), rtol=0.02)


def test_a_saved_model_predicts_the_same(model, tmp_path):
    model.save(tmp_path / "model.ogive")
    again = ogive.load(tmp_path / "model.ogive")
    assert (again.predict_interval(NEW[:50]) == model.predict_interval(NEW[:50])).all()
    assert "proportional to 'years'" in again.summary()
    assert again.predict(NEW[:0]).shape == (0,)


@pytest.mark.parametrize("of", ["mean", "spread", 0.9])
def test_shares_add_up(model, of):
    parts, dist = model.explain(NEW[:6], of), model.predict_distribution(NEW[:6])
    whole = {"mean": dist.mean(), "spread": dist.std(), 0.9: dist.ppf(0.9)}[of]
    np.testing.assert_allclose(parts.baseline + parts.values.sum(axis=1), whole, 1e-9, 1e-9)
    assert parts.columns == list(X)


def test_one_unit_of_exposure_has_no_share(models):
    parts = models["counts"].explain(NEW[:3].assign(years=[0.1, 1.0, 2.0]))
    assert np.sign(parts.values[:, 1]).tolist() == [-1, 0, 1]
    labels = plots.explanation(parts, 2, ax=Figure().subplots()).get_yticklabels()
    assert labels[-1].get_text() == f"prediction {parts.baseline + parts.values[2].sum():.4g}"


@pytest.mark.filterwarnings("ignore::ogive.tabular.UnfamiliarRowsWarning")
def test_an_ordinary_model_is_explained_even_on_unfamiliar_rows():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (300, 3))
    model = DistributionRegressor("additive").fit(x, x @ [3, -1, 0] + rng.normal(0, 0.05, 300))
    rows = np.array([[0.9, 0.5, 0.7], [np.nan, 0, 0], [9, 0, 0]])
    np.testing.assert_allclose(model.explain(rows).values[0], [2.7, -0.5, 0], atol=0.15)
    parts = model.explain(rows, 0.9)
    whole = model.predict_quantiles(rows, [0.9])[:, 0]
    np.testing.assert_allclose(parts.baseline + parts.values.sum(axis=1), whole, 1e-6)
    with pytest.raises(ValueError, match="needs a fit with"):
        model.rating_table()


def test_a_censored_model_is_explained():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 2))
    times, events = rng.exponential(np.exp(x[:, 0])), rng.random(150) < 0.8
    model = DistributionRegressor("additive").fit(x, times, event=events)
    parts = model.explain(x[:3], 0.5)
    whole = model.predict_quantiles(x[:3], [0.5])[:, 0]
    np.testing.assert_allclose(parts.baseline + parts.values.sum(axis=1), whole, 1e-5)


def shares_of_entries(values, kinds, levels, knots):
    """(rows, entries): how much of each entry's logarithm a row takes, as the guide says."""
    shares = np.zeros((len(values), len(kinds)))
    for entry, (kind, level, knot) in enumerate(zip(kinds, levels, knots, strict=True)):
        if kind == "knot":
            grid = np.unique(knots.dropna())
            shares[:, entry] = np.nan_to_num(np.interp(values, grid, grid == knot))
        elif kind == "other":
            shares[:, entry] = ~values.isin(levels.dropna()) & values.notna()
        else:
            shares[:, entry] = values.isna() if kind == "missing" else values == level
    return shares


def test_the_rating_table_gives_the_means(models, tmp_path):
    models["additive"].rating_table().to_csv(tmp_path / "rates.csv")
    table = pd.read_csv(tmp_path / "rates.csv")
    odd = NEW[:3].assign(age=[5, 200, 20], fuel=[None, "coal", "gas"], town=["?", None, "t1"])
    rows = pd.concat([X[:500], NEW[:500], odd])
    logs = np.log(rows["years"].to_numpy() * table["factor"][0])
    for names, part in table[1:].groupby(["column", "column2"], dropna=False):
        shares = [
            shares_of_entries(rows[name], *(part[key + end] for key in ("kind", "level", "knot")))
            for name, end in zip(names, ("", "2"), strict=True)
            if name in rows
        ]
        logs += np.prod(shares, axis=0) @ np.log(part["factor"])
    np.testing.assert_allclose(np.exp(logs), models["additive"].predict(rows), rtol=1e-5)
    pairs = table.dropna(subset="column2")
    assert set(zip(pairs["column"], pairs["column2"], strict=True)) == {("age", "fuel")}


def test_a_pair_cannot_turn_a_monotone_column_round():
    rng = np.random.default_rng(0)
    rows = np.c_[rng.uniform(-1, 1, (1500, 3)), np.ones(1500)]
    counts = rng.poisson(5 * np.exp(rows[:, 0] * (0.3 + rows[:, 1] - rows[:, 2])))
    model = fitted(counts, "additive", rows, exposure=3, monotone={0: 1})
    grid = np.repeat(rows[:200], 50, axis=0)
    grid[:, 0] = np.tile(np.linspace(-1.5, 1.5, 50), 200)
    logs = np.log(model.predict(grid)).reshape(200, 50)
    assert np.diff(logs).min() > -1e-12
    assert np.ptp(logs[:, -1] - logs[:, 0]) > 1.5


def test_no_pair_is_listed_where_there_is_none():
    rng = np.random.default_rng(0)
    rows = rng.uniform(0.1, 1, (3000, 6))
    counts = rng.poisson(rows[:, 0] * np.exp(rows[:, 1] - rows[:, 2]))
    assert not any(
        fitted(counts, "additive", rows, exposure=0, monotone=None).rating_table().column2
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": X.assign(years=-X["years"])}, "'years', is missing, negative"),
        ({"rows": X.assign(years=X["years"].where(X.index > 0))}, "'years', is missing"),
        ({"rows": X.assign(years=X["years"] * (X.index > 50))}, "'years', is zero in"),
        ({"exposure": "days"}, "must name a column of X, got 'days'"),
        ({"exposure": X["years"]}, "got a Series"),
        ({"monotone": {"fuel": 1}}, "'fuel', which must hold numbers"),
        ({"monotone": {"age": 2}}, "1 .rising. or -1"),
        ({"monotone": {"years": 1}}, "is the exposure"),
        ({"bounds": (0, 99)}, "bounds cannot be set"),
        ({"y": COUNTS - 1}, "never be negative"),
        ({"y": 0 * COUNTS}, "positive in at least 5"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        fitted(**{"y": COUNTS} | options)


def test_rows_without_exposure_or_claims_play_no_part(models):
    rows, y = pd.concat([X, X[:99].assign(years=0.0)]), np.r_[COUNTS, np.zeros(99)]
    found = fitted(y, "additive", rows).predict(NEW)
    np.testing.assert_allclose(found, models["additive"].predict(NEW), rtol=1e-6)
    with pytest.raises(ValueError, match="'years', is missing, negative"):
        models["additive"].predict(NEW.assign(years=-1.0))


def test_whole_numbers_far_narrower_than_poisson_keep_their_spread():
    rng = np.random.default_rng(0)
    rows = np.c_[rng.uniform(0, 5, 400), np.ones(400)]
    marks = np.round(20 + rows[:, 0] + rng.normal(size=400))
    model = fitted(marks, "additive", rows, exposure=1, monotone=None)
    assert model.predict_distribution(rows).std().mean() == pytest.approx(1.04, rel=0.15)


def test_a_table_of_cells_gives_each_label_and_age_its_own_rate():
    cells = pd.DataFrame(
        {"age": [40, 50, 60, 70, 80] * 2, "habit": np.repeat(["never", "smokes"], 5), "years": 1e5}
    )
    rates = 1e-3 * np.exp(0.08 * (cells["age"] - 40)) * np.where(cells["habit"] == "smokes", 1.5, 1)
    deaths = np.random.default_rng(0).poisson(rates * cells["years"])
    for rows in (cells, cells.assign(age="from " + cells["age"].astype(str))):
        model = fitted(deaths, "additive", rows, monotone=None)
        np.testing.assert_allclose(model.predict_rate(rows), rates, rtol=0.12)
    table = model.rating_table(rows)
    factors = dict(zip(table.level, table.factor, strict=True))
    assert factors["from 80"] / factors["from 40"] == pytest.approx(np.exp(3.2), rel=0.12)
    assert "'age' is not shown" in model.summary()
    assert "from 80" not in repr(model.encoder_)
    with pytest.raises(ValueError, match=r"'age' has labels.*5 cannot be named"):
        model.rating_table()
    assert not (model.predict_quantiles(rows, [0.3, 0.9]) % 1).any()


def test_whole_amounts_of_money_are_not_taken_for_cells():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"name": [f"client {k}" for k in range(15)] * 2, "years": 1.0})
    paid = np.round(np.tile(rng.lognormal(9, 0.5, 15), 2) * rng.normal(1, 0.1, 30))
    assert not any(fitted(paid, "additive", rows, monotone=None).rating_table().level)


def test_the_last_ages_of_a_table_of_amounts_are_not_flattened():
    cells = pd.DataFrame({"age": np.arange(50.0, 96), "years": 1e5})
    rates = 3 * np.exp(0.1 * (cells["age"] - 50))
    paid = np.random.default_rng(0).gamma(rates * cells["years"] / 1e3, 1e3)
    model = fitted(paid, "additive", cells, monotone=None)
    np.testing.assert_allclose(model.predict_rate(cells), rates, rtol=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_one_large_claim_on_a_short_policy_does_not_derail_the_fit(seed):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.lognormal(size=(400, 6)), columns=[*"abcdef"])
    rows["years"] = random.uniform(0.1, 1, 400)
    y = random.gamma(2, 500, 400) * (random.random(400) < 0.2 * rows.years)
    rows.loc[0], y[0] = [30, 30, 1, 1, 1, 1, 0.02], 50_000
    model = DistributionRegressor("additive", exposure="years", n_jobs=1).fit(rows, y)
    assert model.predict(rows).sum() == pytest.approx(y.sum(), rel=0.02)
    assert 30 < np.median(model.predict(rows) / rows.years) < 600  # 200, before the large claim


def test_a_territory_is_not_charged_for_who_lives_there():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 60, 5000)
    ages = 45 + rng.normal(0, 12, 60)[codes] + rng.normal(0, 6, 5000)
    rows = pd.DataFrame({"territory": [f"t{k}" for k in codes], "age": ages, "years": 1.0})
    counts = rng.poisson(2 * np.exp(rng.normal(0, 0.3, 60)[codes] - 0.04 * (ages - 45)))
    model = fitted(counts, "additive", rows, monotone=None)
    young, old = model.predict(rows.iloc[[0, 0]].assign(age=[35, 55]))
    assert np.log(old / young) / 20 == pytest.approx(-0.04, abs=0.004)


def test_a_skewed_sum_insured_is_priced_in_both_tails():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"insured": rng.lognormal(0, 1.5, 5000), "years": 1.0})
    model = fitted(rng.poisson(2 * np.sqrt(rows["insured"])), "additive", rows, monotone=None)
    sums = np.array([0.03, 0.1, 1, 15, 50])
    found = model.predict({"insured": sums, "years": np.ones(5)})
    np.testing.assert_allclose(found, 2 * np.sqrt(sums), rtol=0.15)

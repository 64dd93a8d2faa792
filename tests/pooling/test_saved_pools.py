"""A pool's file holds all that its predictions depend on, and an older file can still learn."""

from dataclasses import replace
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from pooling_cases import season

import ogive
from ogive import ForecastPool, storage
from ogive.pooling._learning import _record


@pytest.mark.parametrize(
    "change",
    [
        {"levels": (0.1, 0.4, 0.5, 0.6, 0.9)},
        {"outlier_widths": 1e6},
        {"size_floor": 0.0},
        {"half_life": 1.0},
        {"rounds_to_trust": 1.0},
        {"first_shrinkage": 5.0},
    ],
)
def test_a_saved_pool_keeps_the_constants_of_its_fit(monkeypatch, tmp_path, change):
    forecasts, truth = season(4)
    early = forecasts.reference_date < forecasts.reference_date.max()
    slip = forecasts.assign(
        value=forecasts.value * forecasts.model_id.map({"team-good": 100}).fillna(1)
    )

    def predicted(pool):
        return pool.update(forecasts[~early]).predict(slip).value

    pool = ForecastPool().fit(forecasts[early], truth)
    pool.save(tmp_path / "pool.ogive")
    expected, later = predicted(pool), replace(_record.Constants(), **change)
    monkeypatch.setattr(_record, "Constants", lambda: later)
    assert_allclose(predicted(ogive.load(tmp_path / "pool.ogive")), expected, rtol=1e-12)
    assert abs(predicted(ForecastPool().fit(forecasts[early], truth)) - expected).max() > 1e-4


def test_a_pool_of_format_1_is_updated_as_a_new_one_is(tmp_path):
    saved = storage.load(Path(__file__).parents[1] / "fixtures/format_1/ForecastPool-tables.ogive")
    pool, latest = saved["model"], saved["X"]
    past, truth = pool._record.forecasts, pool._truth.table()
    truth["observation"] = truth["observation"] + 5
    pool.update(latest, truth).save(tmp_path / "pool.ogive")
    fresh = ForecastPool(scale="log").fit(past.followed_by(latest), truth)
    assert ogive.load(tmp_path / "pool.ogive").weights_ == pytest.approx(fresh.weights_, abs=1e-9)
    assert pool.n_outcomes_ == 14

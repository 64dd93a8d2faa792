"""Every estimator, as it is fitted now, survives the model file."""

import pickle
import runpy
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ogive
from ogive.distributions import Normal
from ogive.storage import NotStorableError

ROOT = Path(__file__).parents[2]
TOOL = runpy.run_path(str(ROOT / "tools" / "make_model_fixtures.py"))
CASES = TOOL["cases"]()


def quantiles(model, saved):
    return model.predict_distribution(saved["X"]).quantiles(saved["levels"])


def test_every_estimator_has_a_case():
    classes = [getattr(ogive, name) for name in ogive.__all__ if name[0].isupper()]
    covered = {type(estimator) for estimator, _, _ in CASES.values()}
    assert covered == {cls for cls in classes if hasattr(cls, "fit")}


@pytest.mark.parametrize("name", CASES)
def test_predictions_are_identical_after_loading(name, tmp_path):
    saved = TOOL["fitted"](*CASES[name])
    saved["model"].save(tmp_path / "model.ogive")
    for model in ogive.load(tmp_path / "model.ogive"), pickle.loads(pickle.dumps(saved["model"])):
        assert_array_equal(quantiles(model, saved), saved["quantiles"])
        assert model.summary() == saved["model"].summary()


def test_a_users_function_is_refused_and_cloudpickle_takes_it(tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 3))
    model = ogive.CDFMixture(lambda X: Normal(X, 1.0)).fit(X, X[:, 0])
    with pytest.raises(NotStorableError, match=r"CDFMixture\.basis.*cloudpickle"):
        model.save(tmp_path / "model.ogive")
    assert_array_equal(pickle.loads(cloudpickle.dumps(model)).predict(X), model.predict(X))

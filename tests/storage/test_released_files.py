"""The files of every released format open, say the same, and survive being saved again."""

import inspect
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ogive
from ogive.storage import load, save

FILES = sorted((Path(__file__).parents[1] / "fixtures").glob("format_*/*.ogive"))


def each_file(is_wanted):
    files = {f"{path.parent.name}/{path.stem}": path for path in FILES if is_wanted(path.stem)}
    return pytest.mark.parametrize("file", files.values(), ids=files)


def opened_and_saved_again(file, folder):
    opened = load(file)
    save(opened, folder / "again.ogive")
    return opened, load(folder / "again.ogive")


@each_file(lambda name: name not in ("distributions", "measures"))
def test_models_predict_the_same(file, tmp_path):
    first, second = opened_and_saved_again(file, tmp_path)
    predicted = [
        saved["model"].predict_distribution(saved["X"]).quantiles(saved["levels"])
        for saved in (first, second)
    ]
    assert_allclose(predicted[0], first["quantiles"], rtol=1e-6, atol=1e-6)
    assert_array_equal(*predicted)
    model = first["model"]
    assert set(inspect.signature(type(model)).parameters) <= set(vars(model))
    assert len(model.summary().splitlines()) > 1
    assert model.summary() == second["model"].summary()


@each_file(lambda name: name == "distributions")
def test_batches_of_every_family_say_the_same(file, tmp_path):
    for saved in opened_and_saved_again(file, tmp_path):
        for name, batch in saved["batches"].items():
            assert_allclose(batch.quantiles(saved["levels"]), saved["quantiles"][name], atol=1e-9)
            assert_allclose(batch.mean(), saved["means"][name], atol=1e-9)


@each_file(lambda name: name == "measures")
def test_every_measure_gives_the_same_loss(file, tmp_path):
    for saved in opened_and_saved_again(file, tmp_path):
        for measure, loss in zip(saved["measures"], saved["losses"], strict=True):
            model = ogive.CDFMixture(saved["basis"], measure, shrinkage=0)
            assert model.fit(saved["X"], saved["y"]).loss_ == pytest.approx(loss, rel=1e-6)

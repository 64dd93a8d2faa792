"""The conversion of the files that 0.1.0 wrote, whole and damaged."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import ogive
from ogive.storage import ModelFileError, load, storable
from ogive.storage._migration._format_1 import CLASSES

FOLDER = Path(__file__).parents[1] / "fixtures" / "format_1"
FILES = sorted(FOLDER.glob("*.ogive"))


def document(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("ogive.json"))


def test_every_class_of_format_1_is_in_a_fixture():
    documents = [document(path) for path in FILES]
    assert {each["format"] for each in documents} == {1}
    held = {record.get("instance") for each in documents for record in each["objects"]}
    assert held - {None} == set(CLASSES)


@pytest.mark.parametrize("name", ["DistributionRegressor-supplied", "ForecastPool-tables"])
def test_any_attribute_that_is_renamed_or_missing_is_refused(name, path, rewrite):
    source = FOLDER / f"{name}.ogive"
    records = enumerate(document(source)["objects"])
    places = {record["instance"]: place for place, record in records if "instance" in record}
    for kind, place in places.items():
        layout = CLASSES[kind]
        for attribute in set(f"{layout.always} {layout.fitted}".split()) - {layout.sign}:

            def remove(document, place=place, attribute=attribute):
                del document["objects"][place]["attributes"][attribute]

            rewrite(remove, source)
            with pytest.raises(ModelFileError, match=f"{kind} lacks the field '{attribute}'"):
                load(path)
        rewrite(lambda d, place=place: d["objects"][place]["attributes"].update(odd=1), source)
        with pytest.raises(ModelFileError, match=f"{kind} has the unknown field 'odd'"):
            load(path)


def test_a_sparse_model_needs_coefficients_of_one_sort(path, rewrite):
    rewrite(lambda d: d["objects"][0]["attributes"].pop("coef_"), FOLDER / "ScaledLasso.ogive")
    with pytest.raises(ModelFileError, match="lacks the field 'coef_', 'phi_'"):
        load(path)


def test_a_model_whose_last_fit_failed_opens_unfitted(path, rewrite):
    rewrite(lambda d: d["objects"][0]["attributes"].pop("weights_"), FOLDER / "CDFRidge.ogive")
    model = load(path)["model"]
    assert vars(model).keys() == model.get_params(deep=False).keys()


@pytest.mark.parametrize("name", ["HeteroscedasticLasso", "CDFLasso", "DistributionRegressor"])
def test_a_users_subclass_is_converted_too(name, path, rewrite):
    Mine = storable(f"test.My{name}")(type(f"My{name}", (getattr(ogive, name),), {}))

    def subclass(document):
        document["objects"][0]["instance"] = f"test.My{name}"
        document["objects"][0]["attributes"]["note"] = "kept"

    rewrite(subclass, FOLDER / f"{name}.ogive")
    saved = load(path)
    assert (type(saved["model"]), saved["model"].note) == (Mine, "kept")
    quantiles = saved["model"].predict_quantiles(saved["X"], saved["levels"])
    assert_allclose(quantiles, saved["quantiles"], rtol=1e-6, atol=1e-6)


def test_what_was_shared_stays_shared(path, rewrite):
    def twice(document):
        document["root"] = [{"object": 0}, {"object": 0}]

    rewrite(twice, FOLDER / "CDFLasso.ogive")
    first, second = load(path)
    assert first is second
    assert first.measure is first.measure_


def test_the_migration_imports_no_model():
    program = "import sys, ogive.storage._migration; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    packages = {name.split(".")[1] for name in imported if name.startswith("ogive.")}
    assert {name for name in packages if not name.startswith("_")} == {"storage"}

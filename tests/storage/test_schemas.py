"""Declared schemas: what a file holds is checked, and does not depend on Python's names."""

import re
import runpy
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ogive.distributions import Normal
from ogive.measures import Lebesgue
from ogive.storage import (
    UNSAVED,
    Field,
    ModelFileError,
    NotStorableError,
    _schemas,
    base_schema,
    fitted,
    load,
    optional,
    options,
    save,
    schema,
    storable,
)
from ogive.storage._types import type_test

ROOT = Path(__file__).parents[2]


@pytest.fixture
def forget(monkeypatch):
    """Keeps a test's schemas to itself. Calling it withdraws them, as a new release would."""
    _schemas.all_schemas()
    tables = {name: getattr(_schemas, name) for name in ("_by_kind", "_by_class")}

    def forget():
        for name, table in tables.items():
            monkeypatch.setattr(_schemas, name, dict(table))

    forget()
    return forget


@pytest.fixture
def Model(forget):
    @base_schema(
        **options("penalty", "seed"),
        coef_=fitted("float[:]"),
        names=fitted("list[str] | None", "_names"),
        columns_=optional("int"),
    )
    class Base:
        def fit(self):
            self.coef_, self._names, self._scratch = np.ones(2), ["a", "b"], object()
            return self

        @cached_property
        def total(self):
            return self.coef_.sum()

        def __sklearn_is_fitted__(self):
            return hasattr(self, "coef_")

    @schema("storage.Model", seed=UNSAVED, _scratch=UNSAVED)
    class Model(Base):
        def __init__(self):
            self.penalty = {"a": 1}

    return Model


def test_the_manifest_is_current():
    tool = runpy.run_path(str(ROOT / "tools" / "write_format_manifest.py"))
    written = {path.stem: path.read_text("utf-8") for path in tool["FOLDER"].glob("*.txt")}
    assert tool["manifests"]() == written, "If you meant to, run tools/write_format_manifest.py"


def test_every_declared_type_can_be_read_and_names_known_kinds():
    schemas = _schemas.all_schemas()
    for each in schemas:
        for name, field in each.fields.items():
            type_test(field.type, _schemas.kinds_of)
            assert set(re.findall(r"\w+\.\w+", field.type)) <= {other.kind for other in schemas}
            assert not name.startswith("_")


def test_renaming_a_class_and_its_attributes_changes_no_file(forget, path):
    @schema("storage.Line", slope=Field("float", "_slope"), offset="float")
    @dataclass
    class Line:
        _slope: float
        offset: float

    save(Line(2.0, 1.0), path)
    before = path.read_bytes()
    forget()

    @schema("storage.Line", slope=Field("float", "offset"), offset=Field("float", "_start"))
    @dataclass(frozen=True, slots=True)
    class Affine:
        _start: float
        offset: float

    assert load(path) == Affine(_start=1.0, offset=2.0)
    save(load(path), path)
    assert path.read_bytes() == before
    forget()

    @schema("storage.Line", slope=Field("float", "gain"), offset="float")
    class Pair(NamedTuple):
        offset: float
        gain: float

    assert load(path) == Pair(offset=1.0, gain=2.0)


def test_an_estimator_is_saved_unfitted_or_fitted_without_its_caches(Model, reloaded):
    assert vars(reloaded(Model())) == {"penalty": {"a": 1}}
    model = Model().fit()
    assert model.total == 2
    assert vars(reloaded(model)).keys() == {"penalty", "coef_", "_names"}
    model.columns_ = 2
    assert (reloaded(model).columns_, reloaded(model).total) == (2, 2)


def test_what_a_failed_fit_left_behind_is_not_saved(Model, reloaded):
    model = Model().fit()
    del model.coef_
    assert vars(reloaded(model)).keys() == {"penalty"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.update(extra=1), "no place for the attribute 'extra'"),
        (lambda state: state.update(names=[]), "no place for the attribute 'names'"),
        (lambda state: state.pop("_names"), "lacks the field 'names'"),
        (lambda state: state.update(coef_=[1.0]), r"'coef_' .* be float\[:\], not list\[float\]"),
    ],
)
def test_state_that_does_not_fit_the_schema_is_not_saved(Model, path, change, message):
    model = Model().fit()
    change(vars(model))
    with pytest.raises(NotStorableError, match=message):
        save(model, path)
    assert not path.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda fields: fields.pop("penalty"), "storage.Model lacks the field 'penalty'"),
        (lambda fields: fields.pop("coef_"), "lacks the field 'coef_'"),
        (lambda fields: fields.update(seed=0), "has the unknown field 'seed'"),
        (lambda fields: fields.update(_names=fields.pop("names")), "'names' and .* '_names'"),
        (lambda fields: fields.update(names=["a", 1]), r"'names' .* not list\[str \| int\]"),
        (lambda fields: fields.update(columns_="2"), "'columns_' .* must be int, not '2'"),
    ],
)
def test_a_field_that_does_not_fit_the_schema_is_named(Model, path, rewrite, change, message):
    save(Model().fit(), path)
    rewrite(lambda document: change(document["objects"][0]["fields"]))
    with pytest.raises(ModelFileError, match=message):
        load(path)


def test_the_loss_of_an_optional_field_is_noticed(Model, path, rewrite):
    model = Model().fit()
    model.columns_ = 2
    save(model, path)
    rewrite(lambda document: document["objects"][0]["fields"].pop("columns_"))
    with pytest.raises(ModelFileError, match="lacks the field 'columns_'"):
        load(path)


def test_a_users_subclass_keeps_its_own_attributes_and_our_stored_names(Model, path):
    @storable("storage.Model")  # users' names cannot clash with ours
    class Mine(Model):
        @cached_property
        def note(self):
            raise NotImplementedError

    model = Mine().fit()
    model.note, model.names = "kept", "not ours"
    save(model, path)
    copy = load(path)
    assert (type(copy), copy.note, copy._names) == (Mine, "kept", ["a", "b"])
    assert_array_equal(copy.coef_, model.coef_)
    assert copy.names == "not ours"
    assert b"_names" not in path.read_bytes()


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        ("float", [0.5, 1, np.float32(1), np.array(1.0)], [True, "1", None, np.ones(1)]),
        ("int", [1, np.uint8(1)], [1.0, False]),
        ("bool | None", [True, np.False_, None], [0]),
        ("'log' | 'sqrt'", ["log", "sqrt"], ["exp", np.array(["log"])]),
        ("float[:]", [np.ones(0), np.ones(2, "f4")], [np.ones((1, 1)), np.arange(2), [1.0]]),
        ("float32[:, :]", [np.ones((1, 1), "f4"), np.ones((1, 1), ">f4")], [np.ones((1, 1))]),
        ("int[...]", [np.array(1), np.ones((1, 1, 1), "u1")], [np.ones(1), 1]),
        ("str[:]", [np.array(["a"]), np.array(["a"], object)], [np.array(["a", 1], object)]),
        ("list[int]", [[], [1]], [(1,), [1, "a"]]),
        ("tuple[int, str]", [(1, "a")], [("a", 1), (1,), [1, "a"]]),
        ("tuple[int, ...]", [(), (1, 2)], [(1, 2.0)]),
        ("dict[str, list[int]]", [{"a": [1]}], [{1: [1]}, {"a": 1}]),
        ("distributions.Distribution", [Normal()], [Lebesgue(), Normal]),
        ("record", [Normal(), Lebesgue()], [{}, None]),
    ],
)
def test_types(forget, text, right, wrong):
    is_right = type_test(text, _schemas.kinds_of)
    assert all(map(is_right, right))
    assert not any(map(is_right, wrong))


def test_loading_imports_only_the_packages_that_the_file_needs(path):
    save(load(ROOT / "tests/fixtures/format_1/ScaledLasso.ogive"), path)
    program = (
        "import sys, ogive.storage; assert 'scipy' not in sys.modules; "
        "ogive.storage.load(sys.argv[1]); print(*sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program, path], text=True)
    imported = set(output.split())
    assert "ogive.heteroscedastic" in imported
    assert not imported & {"ogive.tabular", "ogive.cdf", "ogive.pooling"}

import datetime
import io
import pickle
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal
from scipy import sparse
from sklearn import model_selection
from sklearn.linear_model import Ridge

from ogive import distributions as families
from ogive.distributions import Normal
from ogive.storage import ModelFileError, NotStorableError, _archive, load, save, storable


@storable("test.Holder")
class Holder:
    def __init__(self, **attributes):
        vars(self).update(attributes)


@storable("test.Slotted")
@dataclass(frozen=True, slots=True)
class Slotted:
    value: int


@storable("test.Pair")
class Pair(NamedTuple):
    first: int
    second: str


def test_plain_values_come_back_with_their_types(reloaded):
    values = [None, True, 2**80, 0.1, -0.0, np.inf, np.nan, "ü\0\ud800", b"\xff", (1, [2]), {3}]
    values += [{1: "a", ("dict", 2): {"tuple": []}}, range(1, 9, 2), slice(None, 3), Normal]
    values += [np.float32(0.1), np.float64("nan"), np.int8(3), np.True_, np.str_("a")]
    values += [np.datetime64("2024-01-31"), np.datetime64("NaT", "ns"), np.timedelta64(3, "h")]
    values += [datetime.date(2024, 1, 31), datetime.timedelta(7), Slotted(1), Pair(1, "a")]
    assert repr(reloaded(values)) == repr(values)


def test_arrays_keep_their_values_types_and_layout(reloaded):
    grid = np.arange(12.0).reshape(3, 4)
    arrays = [grid.T, grid[::2, ::-1], np.array(1.5), np.empty((0, 3)), np.array(["a", "bc"])]
    arrays += [np.array([["06", None]], dtype=object), np.zeros(2, "i4,f8"), np.zeros(1, "M8[D]")]
    for array, copy in zip(arrays, reloaded(arrays), strict=True):
        assert_array_equal(copy, array, strict=True)
        assert copy.flags.writeable
    assert reloaded(grid.T).flags.f_contiguous
    assert reloaded(pd.Index(["a", "b"])).tolist() == ["a", "b"]


def test_objects_inside_arrays_and_keys_are_rebuilt(reloaded):
    array = np.broadcast_to(np.array([Slotted(1), None]), (10**9, 2))
    copy = reloaded({Slotted(2): array})[Slotted(2)]
    assert (copy.strides[0], copy[-1, 0]) == (0, Slotted(1))


def test_broadcast_views_are_not_expanded(reloaded, path):
    copy = reloaded(np.broadcast_to(np.arange(3.0), (10**9, 3)))
    assert (copy.shape, copy.strides, copy[-1, 2]) == ((10**9, 3), (0, 8), 2)
    assert path.stat().st_size < 1000


def test_shared_objects_stay_shared(reloaded):
    child = Holder(array=np.ones(3))
    child.parent = Holder(children=[child, child], array=child.array)
    copy = reloaded(child.parent)
    assert copy.children[0] is copy.children[1]
    assert copy.children[0].parent is copy
    assert copy.children[0].array is copy.array


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_matrices(reloaded, kind):
    copy = reloaded(kind(np.eye(3, 4)))
    assert type(copy) is kind
    assert_array_equal(copy.toarray(), np.eye(3, 4))


def test_distributions(reloaded):
    parts = [Normal([0.0, 1.0], 2.0), families.Poisson([1, 2]), families.Samples([[1, 2], [3, 3]])]
    dist = families.Censored(families.Mixture(families.stack(parts, -1), [1, 2, 3]), 0, 9)
    assert_array_equal(reloaded(dist).cdf([[0], [1], [2.5]]), dist.cdf([[0], [1], [2.5]]))


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_random_streams_go_on_where_they_were(reloaded, make):
    stream = make(0)
    stream.normal()
    assert_array_equal(reloaded(stream).normal(size=3), stream.normal(size=3))


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.KFold(3, shuffle=True, random_state=np.random.RandomState(0)),
        model_selection.TimeSeriesSplit(2, gap=1),
        model_selection.RepeatedKFold(n_splits=2, n_repeats=2, random_state=1),
        model_selection.ShuffleSplit(2, test_size=0.5, random_state=1),
        model_selection.PredefinedSplit([0, 1, -1] * 4),
        model_selection.LeaveOneOut(),
        [(np.arange(6), list(range(6, 12)))],
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_splitters_give_the_same_folds(reloaded, cv):
    copy = reloaded(Holder(cv=cv)).cv
    folds = [list(model_selection.check_cv(each).split(np.ones(12))) for each in (copy, cv)]
    assert_equal(*folds)


def test_a_splitter_that_is_code_does_not_prevent_saving(reloaded):
    copy = reloaded(Holder(cv=model_selection.KFold().split(np.ones(9)), coef_=1.0))
    assert copy.coef_ == 1
    with pytest.raises(ValueError, match=r"cv option .* was not saved"):
        model_selection.check_cv(copy.cv).split(np.ones(9))


@pytest.mark.parametrize(
    ("code", "named"),
    [
        (lambda X: X, "the function <lambda>"),
        (Ridge(), "an instance of Ridge"),
        (type("Mine", (Holder,), {})(), "an instance of Mine"),
    ],
)
def test_code_is_refused_by_name_and_the_old_file_survives(path, code, named):
    save("earlier", path)
    with pytest.raises(NotStorableError, match=rf"Holder\.experts\[1\], {named}: .* cloudpickle"):
        save(Holder(experts=["auto", code]), path)
    assert load(path) == "earlier"
    assert list(path.parent.iterdir()) == [path]


def test_equal_models_give_equal_files(path):
    save(Holder(a=np.ones(2)), path)
    first = path.read_bytes()
    save(load(path), path)
    assert path.read_bytes() == first


def test_damage_anywhere_is_noticed_or_harmless(path):
    save(Holder(a=np.arange(4.0)), path)
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at])
        with pytest.raises(ModelFileError, match=r"truncated|not an ogive model"):
            load(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :])
        try:
            copy = load(path)
        except ModelFileError:
            continue
        assert_array_equal(copy.a, np.arange(4.0), strict=True)


def test_foreign_files(path):
    path.write_bytes(pickle.dumps(Ridge()))
    with pytest.raises(ModelFileError, match="not an ogive model file"):
        load(path)
    with path.open("wb") as file:
        np.savez(file, a=np.ones(2))
    with pytest.raises(ModelFileError, match="not an ogive model file"):
        load(path)


def test_newer_files(path, rewrite):
    save(1, path)
    rewrite(lambda document: document.update(format=3, ogive="9.0"))
    with pytest.raises(ModelFileError, match=r"ogive 9\.0 in format 3.* Upgrade"):
        load(path)


@pytest.mark.parametrize("number", [0, 1, 1.5, "2", None])
def test_a_wrong_format_number_is_damage(path, rewrite, number):
    save(Normal(), path)
    rewrite(lambda document: document.update(format=number))
    with pytest.raises(ModelFileError, match="damaged"):
        load(path)


@pytest.mark.parametrize(
    "record",
    [
        {"kind": "pathlib.Path", "fields": {}},
        {"kind": "distributions.Distribution", "fields": {}},
        {"kind": "user.test.Slotted", "fields": {"user.__class__": {"class": "user.test.Holder"}}},
        {"foreign": "GridSearchCV", "state": {"dict": []}},
        {"foreign": "Generator", "state": {"dict": [["bit_generator", "seed"]]}},
    ],
)
def test_only_registered_classes_are_built(path, rewrite, record):
    save(Holder(), path)
    rewrite(lambda document: document.update(objects=[record]))
    with pytest.raises(ModelFileError, match=r"does not know|unknown kind|unknown field"):
        load(path)


def test_pickled_arrays_are_not_read(path, rewrite):
    save(np.ones(1), path)
    np.save(pickled := io.BytesIO(), np.array([Ridge()], dtype=object))
    rewrite(**{"arrays/0.npy": pickled.getvalue()})
    with pytest.raises(ModelFileError, match="allow_pickle"):
        load(path)


def test_the_size_limit_holds_both_ways(path, monkeypatch):
    save(np.ones(1000), path)
    monkeypatch.setattr(_archive, "MAX_BYTES", 1000)
    with pytest.raises(ModelFileError, match="too large"):
        load(path)
    with pytest.raises(ModelFileError, match="too large"):
        save(np.ones(1000), path)


def test_a_stored_name_belongs_to_one_class():
    with pytest.raises(ValueError, match="already belongs"):
        storable("test.Holder")(type("Other", (), {}))

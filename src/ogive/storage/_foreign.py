"""Other libraries' objects that estimators hold, taken apart and rebuilt through public APIs."""

import datetime
import inspect
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from ogive.storage._schemas import schema

_SPLITTERS = (
    "GroupKFold",
    "GroupShuffleSplit",
    "KFold",
    "LeaveOneGroupOut",
    "LeaveOneOut",
    "LeavePGroupsOut",
    "LeavePOut",
    "PredefinedSplit",
    "RepeatedKFold",
    "RepeatedStratifiedKFold",
    "ShuffleSplit",
    "StratifiedGroupKFold",
    "StratifiedKFold",
    "StratifiedShuffleSplit",
    "TimeSeriesSplit",
)
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_SPARSE = tuple(f"{form}_{kind}" for form in ("csr", "csc", "coo") for kind in ("array", "matrix"))


@schema("storage.UnsavedSplitter", description="str")
@dataclass(frozen=True)
class UnsavedSplitter:
    """Takes the place of a `cv` option that is code. Predicting does not need it."""

    description: str

    def split(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            f"This model's cv option ({self.description}) was not saved with it. "
            "Call set_params(cv=...) before fitting it again."
        )

    get_n_splits = split


def is_frozen(value: Any) -> bool:
    """Whether this is scikit-learn's `FrozenEstimator`, which may hold one of our models."""
    cls = type(value)
    return cls.__name__ == "FrozenEstimator" and cls.__module__.startswith("sklearn.frozen")


def take_apart(value: Any) -> tuple[str, Any] | None:
    """A kind and the plain state that `rebuild` needs, or None for an unknown type."""
    cls = type(value)
    name, module = cls.__name__, cls.__module__
    if cls in (datetime.date, datetime.datetime):
        return name, value.isoformat()
    if cls is datetime.timedelta:
        return name, [value.days, value.seconds, value.microseconds]
    if cls in (range, slice):
        return name, [value.start, value.stop, value.step]
    if cls is bytes:
        return name, value.hex()
    if cls is np.random.RandomState:
        return name, value.get_state(legacy=False)
    if cls is np.random.Generator:
        return name, value.bit_generator.state
    if module.startswith("scipy.sparse") and name in _SPARSE:
        if value.format == "coo":
            return name, [(value.data, value.coords), value.shape]
        return name, [(value.data, value.indices, value.indptr), value.shape]
    if module.startswith("sklearn.model_selection") and name in _SPLITTERS:
        # Repeated splitters keep the inner splitter's options in cvargs.
        held = getattr(value, "cvargs", {}) | vars(value)
        return name, {option: held[option] for option in inspect.signature(cls).parameters}
    if is_frozen(value):
        return name, value.estimator
    return None


def rebuild(kind: str, state: Any) -> Any:
    """The inverse of `take_apart`."""
    match kind:
        case "date":
            return datetime.date.fromisoformat(state)
        case "datetime":
            return datetime.datetime.fromisoformat(state)
        case "timedelta":
            return datetime.timedelta(*state)
        case "range":
            return range(*state)
        case "slice":
            return slice(*state)
        case "bytes":
            return bytes.fromhex(state)
        case "RandomState" | "Generator" if state["bit_generator"] in _BIT_GENERATORS:
            bits = getattr(np.random, state["bit_generator"])()
            if kind == "Generator":
                bits.state = state
                return np.random.Generator(bits)
            legacy = np.random.RandomState(bits)
            legacy.set_state(state)
            return legacy
    if kind in _SPARSE:
        from scipy import sparse

        matrix = getattr(sparse, kind)(state[0], shape=state[1])
        if matrix.format != "coo":
            matrix.check_format(full_check=True)
        return matrix
    if kind in _SPLITTERS:
        from sklearn import model_selection

        return getattr(model_selection, kind)(**state)
    if kind == "FrozenEstimator":
        from sklearn.frozen import FrozenEstimator

        return FrozenEstimator(state)
    raise ValueError(f"unknown kind of value {kind!r}")

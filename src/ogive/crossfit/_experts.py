"""The interface of an expert, and the engine that fits one fold by fold."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np

from ogive._typing import Floats, Indices, Rows
from ogive.columns import take_rows
from ogive.crossfit._losses import Loss, SquaredError
from ogive.crossfit._training import Training

Answer = TypeVar("Answer")


class Predictor(Protocol):
    """A fitted model, which knows nothing of how it was learnt."""

    def predict(self, features: Any, /) -> Floats: ...


class Expert(ABC):
    """A way to learn a predictor. Only `fit` is required.

    The constructor may choose settings, such as penalties, from all the rows of `training`. After
    that, `fit` must read the outcomes of no rows but those that it is given.
    """

    losses: ClassVar[tuple[type[Loss], ...]] = (SquaredError,)

    def __init__(self, training: Training) -> None:
        self.training = training

    @property
    def is_worth_fitting(self) -> bool:
        """False if choosing the settings showed that there is nothing for it to add."""
        return True

    @abstractmethod
    def fit(self, rows: Indices, generator: np.random.Generator) -> Predictor:
        """Learn from these rows of `training`, under its loss."""

    def fit_fold(self, fold: int) -> Predictor:
        """Learn from one fold's training rows. An expert that stops early also watches its test."""
        return self.fit(self.training.folds.train(fold), self.training.generator(fold))

    def settled(self, predictors: dict[int, Any]) -> dict[int, Any]:
        """The folds' predictors, under a setting that the folds have now chosen together."""
        return predictors

    def leave_one_out(self) -> tuple[Predictor, Floats] | None:
        """If a formula gives them: the fit on every row, and each tested row's without itself."""
        return None

    def merged(self, predictors: list[Any]) -> Predictor | None:
        """The folds' predictors as one, if that is better than a new fit on every row."""
        return None


class CrossFit:
    """An expert's predictor for each fold, and for new rows.

    `run` fits the folds. A caller that shares them among threads calls `fit_fold`, then `settle`.
    """

    def __init__(self, expert: Expert) -> None:
        self.expert = expert
        self._by_fold: dict[int, Any] = {}
        self._settled: list[Any] = []
        self._exact = expert.leave_one_out() if expert.training.folds.exchangeable else None

    @property
    def pending(self) -> list[int]:
        """The folds that are still to be fitted."""
        folds = range(0 if self._exact else len(self.expert.training.folds.pairs))
        return [fold for fold in folds if fold not in self._by_fold]

    def fit_fold(self, fold: int) -> None:
        """Fit and keep one fold's predictor."""
        self._by_fold[fold] = self.expert.fit_fold(fold)

    def run(self) -> "CrossFit":
        """Fit every pending fold, and settle."""
        for fold in self.pending:
            self.fit_fold(fold)
        return self.settle()

    def settle(self) -> "CrossFit":
        """Let the folds fitted so far make their joint choice, such as where boosting stops."""
        if len(self._settled) < len(self._by_fold):
            settled = self.expert.settled(self._by_fold)
            self._settled = [settled[fold] for fold in sorted(settled)]
        return self

    def fold_predictors(self) -> list[Any]:
        """The predictors fitted so far, in the order of their folds."""
        if len(self._settled) < len(self._by_fold):
            raise RuntimeError("Call settle() after fit_fold(), before using the predictors.")
        return self._settled

    def ask_each_fold(self, question: Callable[[Any, Rows], Answer]) -> list[Answer]:
        """`question(predictor, features of its test rows)`, for the first folds that are fitted."""
        training = self.expert.training
        pairs = zip(self.fold_predictors(), training.folds.pairs, strict=False)
        return [question(each, take_rows(training.features, test)) for each, (_, test) in pairs]

    def out_of_fold(self) -> Floats:
        """Predictions for `folds.tested`, as far as the folds are fitted."""
        if self._exact:
            return self._exact[1]
        return np.concatenate(self.ask_each_fold(lambda each, rows: each.predict(rows)))

    def for_every_row(self) -> Floats:
        """Out-of-fold predictions in the order of the rows: see `Folds.out_of_fold`."""
        training, predictors = self.expert.training, self.fold_predictors()
        return training.folds.out_of_fold(
            lambda fold, rows: predictors[fold].predict(take_rows(training.features, rows))
        )

    def final(self) -> Any:
        """The predictor for new rows.

        A caller's own folds may leave out the latest rows every time, so they need a new fit.
        """
        training = self.expert.training
        if self._exact:
            return self._exact[0]
        predictors = self.fold_predictors()
        if training.folds.exchangeable and (merged := self.expert.merged(predictors)):
            return merged
        return self.expert.fit(training.live, training.generator(len(training.folds.pairs)))

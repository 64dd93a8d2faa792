"""Figure 1 on the random design, where the Gram matrix stays well conditioned as d grows."""

from functools import partial

from ogive.experiments import _figure_1
from ogive.experiments._bernoulli_draws import Setting, random_trial
from ogive.experiments._bernoulli_fits import errors
from ogive.experiments._result import Result, Row, Step


def steps(quick: bool) -> list[Step]:
    """The independent pieces of work, each of which returns rows of the table."""
    return [
        Step(f"along {sweep}, trial {trial + 1}", partial(_trial, sweep, points, trial))
        for sweep, points in _figure_1.sweeps(quick).items()
        for trial in range(_figure_1.trial_count(quick))
    ]


def _trial(sweep: str, points: list[Setting], trial: int) -> list[Row]:
    return errors(random_trial(points, trial), _figure_1.estimators(sweep), sweep=sweep)


def report(trials: list[Row]) -> Result:
    """The table, plot and conclusions, from the rows that the steps returned."""
    return _figure_1.report(trials, "random")

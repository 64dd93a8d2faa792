"""Group-sparse solvers for a mean and a scale together, over plain arrays."""

from ogive.solvers.grouped._columns import (
    Columns,
    Groups,
    in_pieces,
    independent_rows,
    run_norms,
    spans,
)
from ogive.solvers.grouped._descent import fit_inverse_scale
from ogive.solvers.grouped._descent import schel_on_gram as schel_on_gram
from ogive.solvers.grouped._design import RANK_TOLERANCE
from ogive.solvers.grouped._likelihood import LogTerm, UnboundedError
from ogive.solvers.grouped._problem import GroupedProblem, GroupedSolution, weighted_mean
from ogive.solvers.grouped._scheds import solve_scaled_dantzig, solve_scheds
from ogive.solvers.grouped._schel import Method, solve_schel
from ogive.solvers.grouped._single_columns import solve_dantzig_selector, solve_square_root_lasso
from ogive.solvers.grouped._stepwise import StepwiseSearch as StepwiseSearch
from ogive.solvers.grouped._stepwise import refine as refine
from ogive.solvers.grouped._working_groups import strongest

__all__ = [
    "RANK_TOLERANCE",
    "Columns",
    "GroupedProblem",
    "GroupedSolution",
    "Groups",
    "LogTerm",
    "Method",
    "UnboundedError",
    "fit_inverse_scale",
    "in_pieces",
    "independent_rows",
    "run_norms",
    "solve_dantzig_selector",
    "solve_scaled_dantzig",
    "solve_scheds",
    "solve_schel",
    "solve_square_root_lasso",
    "spans",
    "strongest",
    "weighted_mean",
]

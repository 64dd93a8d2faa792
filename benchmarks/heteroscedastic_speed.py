"""Time whole calls of `fit` against their peers, and judge every answer the same way.

python benchmarks/heteroscedastic_speed.py [cvxpy] [celer] [scheds] [scaling] [skglm] [LassoCV] ...
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
from heteroscedastic_problems import SHAPES, Scenario, fit_lasso_cv, fit_ondil
from heteroscedastic_programs import Program
from measuring import timed
from threadpoolctl import threadpool_limits

from ogive import HeteroscedasticDantzig, HeteroscedasticLasso, SqrtLasso

# What our solvers certify: a share of T for ScHeL, and of the objective for the square-root lasso.
# A peer runs at the loosest tolerance that brings it this near to the optimum.
ACCURACY = 1e-8
best_of = partial(timed, runs=15, budget=1)


def report(label, ours, theirs, note=""):
    figures = f"{1e3 * ours:9.1f} ms{1e3 * theirs:11.1f} ms{theirs / ours:9.2f}x"
    print(f"{label:52}{figures}  {note}", flush=True)


def at_accuracy(solve, error, loosest=2):
    """The time and the error of a peer at its loosest sufficient tolerance."""
    for tolerance in 10.0 ** -np.arange(loosest, 13):
        with warnings.catch_warnings(action="ignore"):
            result, seconds = best_of(solve, tolerance)
        if (found := error(result)) <= ACCURACY:
            return seconds, found
    raise RuntimeError(f"The peer ends {found:.1e} from the optimum.")


def fit_program(program, kind, **options):
    model = program.estimator(kind, **options)
    model.fit(program.X, program.y)  # compiles
    return best_of(model.fit, program.X, program.y)


def cvxpy(forms=(("gram", "CLARABEL"), ("gram", "SCS"))):
    program = Program.draw(2000, 1000, size=5, q=5, active=5)
    model, ours = fit_program(program, HeteroscedasticLasso)
    optimum = program.lasso_objective(*program.point(model))
    for form, solver in forms:
        theirs, error = at_accuracy(
            partial(program.cvxpy_lasso, form, solver),
            lambda point: (program.lasso_objective(*point) - optimum) / 2000,
            loosest=4,
        )
        note = f"our gap {model.dual_gap_ / 2000:.0e}, their excess {error:.0e}"
        report(f"ScHeL; CVXPY, {form} form, {solver}", ours, theirs, note)


def celer():
    """The group lasso that is told ScHeL's noise, and so has the same answer."""
    for case in [(5, 5, 0.0, 1.0), (5, 20, 0.5, 1.0), (5, 5, 0.0, 0.4), (1, 20, 0.0, 1.0)]:
        _against_celer(*case)


def _against_celer(size, active, correlation, share):
    from celer import GroupLasso

    program = Program.draw(2000, 1000, size, 5, active, correlation, share)
    model, ours = fit_program(program, HeteroscedasticLasso)
    w, alpha = program.point(model)
    target, optimum = program.y * (program.R @ alpha), program.lasso_objective(w, alpha)

    def solve(tolerance):
        peer = GroupLasso(size, program.penalty / 2000, tol=tolerance, fit_intercept=False)
        return peer.fit(program.Q, target).coef_

    theirs, error = at_accuracy(
        solve, lambda w: (program.lasso_objective(w, alpha) - optimum) / 2000
    )
    label = f"ScHeL; celer, {len(model.effects_)} groups of {size}, correlation {correlation}"
    report(label, ours, theirs, f"our gap {model.dual_gap_ / 2000:.0e}, their excess {error:.0e}")


def scheds():
    for size, q, correlation, share in [(1, 1, 0.0, 1.0), (5, 3, 0.0, 1.0), (1, 3, 0.5, 0.5)]:
        program = Program.draw(200, 1000, size, q, 3, correlation, share)
        point, theirs = best_of(program.cvxpy_dantzig)
        optimum, broken = program.dantzig_objective_and_violation(*point)
        for solver in ("auto", "first-order", "interior-point"):
            model, ours = fit_program(program, HeteroscedasticDantzig, solver=solver)
            value, violation = program.dantzig_objective_and_violation(*program.point(model))
            label = f"ScHeDs {solver}; CVXPY, {len(model.effects_)} groups of {size}, q = {q}"
            note = (
                f"ours less theirs {value / optimum - 1:.0e}, broken {violation:.0e}, {broken:.0e}"
            )
            report(label, ours, theirs, note)


def scaling(cases=((200, 100_000, 3), (20_000, 1000, 30), (8000, 4000, 150))):
    """Our first-order method against our interior point."""
    for rows, columns, active in cases:
        program = Program.draw(rows, columns, 5, 3, active, share=0.8)
        model, ours = fit_program(program, HeteroscedasticDantzig, solver="first-order")
        other, theirs = best_of(
            program.estimator(HeteroscedasticDantzig, solver="interior-point").fit,
            program.X,
            program.y,
        )
        label = f"ScHeDs, {rows:,} x {columns:,}, {len(model.effects_)} groups of 5"
        note = "gaps " + ", ".join(f"{m.dual_gap_ / m.objective_:.0e}" for m in (model, other))
        report(label, ours, theirs, note)


def skglm():
    """Both get columns of unit length, as skglm needs, stored by rows and then by columns."""
    for order in "CF":
        for case in [(10, 0.0, 1.0), (10, 0.5, 1.0), (30, 0.0, 0.6), (30, 0.5, 0.5)]:
            _against_skglm(order, *case)


def _against_skglm(order, active, correlation, share):
    from skglm.experimental import SqrtLasso as Peer

    program = Program.draw(500, 5000, 1, 1, active, correlation)
    X, y = np.asarray(program.Q, order=order), program.y
    penalty = share * np.sqrt(2 * np.log(5000) / 500)
    model = SqrtLasso(penalty, fit_intercept=False).fit(X, y)
    ours = best_of(model.fit, X, y)[1]

    def objective(coef):
        return np.linalg.norm(y - X @ coef) + penalty * np.abs(coef).sum()

    theirs, error = at_accuracy(
        lambda tolerance: Peer(penalty, tol=tolerance, fit_intercept=False).fit(X, y).coef_,
        lambda coef: objective(coef) / objective(model.coef_) - 1,
    )
    label = f"SqrtLasso; skglm, {order}, {model.support_.size} columns, correlation {correlation}"
    note = f"our gap {model.dual_gap_ / model.objective_:.0e}, their excess {error:.0e}"
    report(label, ours, theirs, note)


@threadpool_limits.wrap(1)
def default_fit(name, peer, penalty="chi2"):
    """In one thread's processor time."""
    for shape in SHAPES:
        X, y, _ = Scenario().draw(*shape, np.random.default_rng(0))
        peer(X[:100, :10], y[:100])  # compiles
        model = HeteroscedasticLasso(penalty, n_jobs=1).fit(X, y)
        ours, theirs = (best_of(fit, X, y, clock=time.process_time)[1] for fit in (model.fit, peer))
        report(f"penalty={penalty}; {name}, {shape[0]:,} x {shape[1]:,}", ours, theirs)


PARTS = {part.__name__: part for part in (cvxpy, celer, scheds, scaling, skglm)} | {
    "scaling-large": partial(scaling, [(20_000, 4000, 400)]),
    "cvxpy-qr": partial(cvxpy, [("qr", "CLARABEL"), ("qr", "SCS")]),
    "LassoCV": partial(default_fit, "LassoCV", fit_lasso_cv),
    "cv": partial(default_fit, "LassoCV", fit_lasso_cv, "cv"),
    "ondil": partial(default_fit, "ondil", fit_ondil),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    for name in parser.parse_args().parts:
        PARTS[name]()

"""Fit the rational functions of `distributions/_kernels/_fast_normal.py`, and print them.

Each target f falls like a normal density on z >= 0. It is written as (P(z) / Q(z))^16: the 16th
root falls slowly enough for a low degree, four squarings undo it, and the result is never negative.
The fit is linearised least squares in 50-digit arithmetic, reweighted towards the least maximum
absolute error in f.
"""

import mpmath as mp

mp.mp.dps = 50
POWER = 16
END = mp.mpf("8.5")
POINTS = [END * (1 - mp.cos(mp.pi * k / 199)) / 2 for k in range(200)]
TARGETS = {
    "TAIL": (lambda z: mp.ncdf(-z), 8, 8),
    "EXCESS": (lambda z: mp.npdf(z) - z * mp.ncdf(-z), 8, 8),
}


def horner(coefficients, z):
    return mp.polyval(list(coefficients), z, asc=True)


def fit(target, top_degree, bottom_degree, rounds=25):
    values = [target(z) for z in POINTS]
    roots = [mp.root(value, POWER) for value in values]
    # An error e in the root is an error of POWER * e * value / root in f. The floor keeps the far
    # tail, where any small number would do, roughly right as well.
    sensitivity = [max(v / r, 1e-9) for v, r in zip(values, roots, strict=True)]
    emphasis, bottom, best = [mp.mpf(1)] * len(POINTS), [1], (mp.inf,)
    for step in range(rounds):
        rows, right = [], []
        for z, root, slope, extra in zip(POINTS, roots, sensitivity, emphasis, strict=True):
            weight = slope * mp.sqrt(extra) / horner(bottom, z)
            rows.append(
                [weight * z**k for k in range(top_degree + 1)]
                + [-weight * root * z**k for k in range(1, bottom_degree + 1)]
            )
            right.append(weight * root)
        design = mp.matrix(rows)
        solved = list(mp.lu_solve(design.T * design, design.T * mp.matrix(right)))
        top, bottom = solved[: top_degree + 1], [1, *solved[top_degree + 1 :]]
        errors = [
            POWER * slope * abs(horner(top, z) / horner(bottom, z) - root)
            for z, root, slope in zip(POINTS, roots, sensitivity, strict=True)
        ]
        best = min(best, (max(errors), top, bottom))
        if step > 3:
            emphasis = [w * e / max(errors) + 1e-12 for w, e in zip(emphasis, errors, strict=True)]
    return best


if __name__ == "__main__":
    for name, arguments in TARGETS.items():
        error, top, bottom = fit(*arguments)
        print(f"# largest error before rounding: {mp.nstr(error, 2)}")
        print(f"_{name}_TOP = {tuple(map(float, top))}")
        print(f"_{name}_BOTTOM = {tuple(map(float, bottom))}")

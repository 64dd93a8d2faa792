"""Rewrite the list of kernels that a first `ogive fit` compiles ahead. Run it when they change.

A list that is out of date only makes the first run slower.
"""

import json
import subprocess
import sys
from functools import cache

import numpy as np
from numba import types
from numba.core.dispatcher import Dispatcher

from ogive import DistributionRegressor
from ogive.cli._first_run import KERNELS


@cache
def is_quick_to_import(module):
    """Whether it does without scikit-learn, which takes as long as several kernels."""
    check = f"import sys, {module}; sys.exit('sklearn' in sys.modules)"
    return subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def described(kind):
    if isinstance(kind, types.BaseTuple):
        return [described(each) for each in kind]
    if isinstance(kind, types.Array):
        return f"{kind.dtype} {kind.ndim} {kind.layout}" + ("" if kind.mutable else " readonly")
    return str(kind)


def used_by_fit(n_rows, n_columns, experts):
    """The kernels that this fit is the first to call, in the order of their calls."""
    used, compile_now = [], Dispatcher.compile

    def noting(kernel, signature):
        function = kernel.py_func
        if getattr(sys.modules.get(function.__module__), function.__name__, None) is kernel:
            used.append((function, signature))
        return compile_now(kernel, signature)

    generator = np.random.default_rng(0)
    X = generator.normal(size=(n_rows, n_columns))
    if n_columns == 1:  # two modes, for a mixture of several components
        y = np.sin(3 * X[:, 0]) + generator.exponential(0.3, n_rows) + 3 * (X[::-1, 0] > 1)
    else:  # a line with uneven noise and a weak interaction, to bring in every expert
        y = (
            3 * X[:, 0]
            + X[:, 1] * X[:, 2] / 3
            + np.exp(X[:, 3] / 2) * generator.normal(size=n_rows)
        )
    Dispatcher.compile = noting
    DistributionRegressor(experts=experts, n_jobs=1, random_state=0).fit(X, y).summary()
    Dispatcher.compile = compile_now
    own = (each for each in used if each[0].__module__.startswith("ogive."))
    return [each for each in own if is_quick_to_import(each[0].__module__)]


def main():
    last_stages = used_by_fit(300, 1, "additive")
    experts = used_by_fit(2_000, 20, "auto")
    # The experts' kernels are ready by the time that the command has imported all that it needs.
    # It meets the others in order, so they are taken from the far end.
    ordered = dict.fromkeys([*experts, *reversed(last_stages)])
    lines = [
        json.dumps([function.__module__, function.__name__, *map(described, signature)])
        for function, signature in ordered
    ]
    KERNELS.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()

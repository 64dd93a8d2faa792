"""A slice of benchmarks/tables_audit.py: the promises on real tables, and that its checks bite."""

import importlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def benchmark(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(BENCHMARKS)
        return importlib.import_module(name)


@pytest.fixture(scope="module")
def audit():
    return benchmark("tables_audit")


@pytest.fixture(scope="module")
def cases(audit):
    return [replace(case, X=case.X[:400], y=case.y[:400]) for case in audit.real_tables(4)]


@pytest.mark.parametrize("number", range(4))
def test_the_promises_hold_on_the_first_tables(audit, cases, number):
    assert audit.broken(audit.audit(cases[number])) == {}


def test_a_spoilt_forecast_is_caught(audit, cases):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=400)})
    case = replace(cases[0], X=X, y=X["x"].to_numpy() + rng.normal(size=400))
    trial = audit.Trial.of(case)
    dist, mean = trial.dist, trial.dist.mean()
    for spoilt, checks in [
        (dist.affine(0.9 * mean, 0.1), [audit.calibrated_at_90, audit.calibrated_at_99]),
        (dist.affine(-4 * mean, 5), [audit.sane_tails, audit.honest]),
        (dist.affine(mean, 0), [audit.nothing_impossible]),
    ]:
        trial.dist = spoilt
        assert len(audit.broken({check.__name__: check(trial) for check in checks})) == len(checks)


def test_every_switch_of_the_ablation_names_a_part_that_exists():
    for switch in benchmark("tables_ablation").SWITCHES.values():
        assert switch.off().get_original()[0] is not switch.value

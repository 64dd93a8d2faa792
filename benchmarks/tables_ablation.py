"""Turn off each expert and each heuristic of the table model in turn, and see what is lost.

    python benchmarks/tables_ablation.py --out results.csv [--tables 64] [--only TEXT]

The tables, their splits and the promises are the audit's. A run goes on from what `--out` holds.
"""

import argparse
import copy
import time
import warnings
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import tables_audit as audit
from real_tables import real_tables
from scipy.special import ndtri

from ogive.tabular._experts import EXPERTS
from ogive.tabular._stages._outcome import candidate_transforms
from ogive.tabular._stages._pipeline import Stages

PROMISES = (
    *(audit.honest, audit.calibrated_at_90, audit.calibrated_at_99),
    *(audit.balanced, audit.sane_tails, audit.nothing_impossible),
)


@dataclass
class Switch:
    """A part is off when the name `target`, in the package of the stages, has this `value`."""

    target: str
    value: object
    changes_experts: bool = False

    def off(self):
        return patch(f"ogive.tabular._stages.{self.target}", self.value)


def _without(name):
    return Switch("_race.EXPERTS", [entry for entry in EXPERTS if entry.name != name], True)


# The first expert also chooses the outcome's transform, so there is no fit without it.
EXPERT_SWITCHES = {f"expert: {entry.name}": _without(entry.name) for entry in EXPERTS[1:]}
SWITCHES = EXPERT_SWITCHES | {
    "merging copies of a row": Switch("_rows._has_copies", lambda *_: False, True),
    "spikes": Switch("_outcome._MOST_SPIKES", 0, True),
    "bounds found from the outcomes": Switch("_outcome._natural_floor", lambda *_: -np.inf, True),
    "target transforms": Switch(
        "_race.candidate_transforms", lambda y: candidate_transforms(y)[:1], True
    ),
    "screening features": Switch("_selection._UNSCREENED", np.inf, True),
    "drawing in features' tails": Switch("_selection._WORTHWHILE", 1e9, True),
    "boosting from a line": Switch("_race._LINE_MARGIN", -1.0, True),
    "dropping experts after one fold": Switch("_race._LEAST_GAIN", -np.inf, True),
    "winsorising gross errors": Switch("_pipeline._winsorised", lambda race: None),
    "lattices": Switch("_pipeline.find_lattice", lambda *_: np.empty(0)),
    "shrinking the stack to equal weights": Switch("_stacking._SHRINKAGE", 1e-6),
    "dropping small weights from the stack": Switch("_stacking._LEAST_WEIGHT", 0.0),
    "preferring an exact line": Switch("_stacking._EXACT", 0.0),
    "jittering locations": Switch("_stacking._JITTER", 0.0),
    "normal and Student t components": Switch("_dictionary._SHAPES", {}),
    "components on single experts": Switch("_dictionary._SOLO_WEIGHT", 2.0),
    "shapes that vary by row": Switch("_dictionary._MOST_WINDOWS", 1),
    "rounding components before weighing": Switch("_mixing._on_support", lambda knots, *_: knots),
    "calibrating the width": Switch("_calibration._normal_scores", lambda _, p: ndtri(p)),
    "widening for chosen settings": Switch("_calibration._SETTINGS", 0),
    "calibrating the mean": Switch("_calibration._SHIFT_SD", 1e-9),
    "balancing the total": Switch("_balance._MOST_SHIFT", 0.0),
    "moving thresholds": Switch("_matching._LEEWAY", 0),
    "atoms at tied outcomes": Switch("_matching._trust", lambda *_: 0.0),
    "drawing in far tails": Switch("_matching.Matching._allowed_excess", lambda *_: np.inf),
    "keeping to a scale of few values": Switch("_matching._SCALE_VALUES", 0),
}


class Races:
    """One table's fitted experts, kept for the switches that act only after them."""

    def __init__(self):
        self.finished, self.seconds_saved = {}, 0.0

    def reused(self):
        run = Stages._race

        def race(stages, training, *arguments):
            key = training.y.tobytes(), training.weights.tobytes()
            if key in self.finished:
                self.seconds_saved += self.finished[key][1]
            else:
                start = time.process_time()
                self.finished[key] = run(stages, training, *arguments), time.process_time() - start
            fresh = copy.copy(self.finished[key][0])
            fresh.stack, fresh.predictions = copy.deepcopy((fresh.stack, fresh.predictions))
            stages.columns = np.union1d(stages.columns, fresh.columns)
            return fresh

        return patch.object(Stages, "_race", race)


def measure(case, races):
    """The test CRPS, the share of new outcomes outside the 90% interval, and so on."""
    start, saved = time.process_time(), races.seconds_saved
    trial = audit.Trial.of(case)
    seconds = time.process_time() - start + races.seconds_saved - saved
    table = trial.model.model_
    stacks = [table.stack, *(spike.stack for spike in table.spikes)]
    figures = {check.__name__: check(trial) for check in PROMISES}
    return {
        "crps": trial.dist.crps(trial.truth).mean() + trial.trifle,
        "missed": figures["calibrated_at_90"][0],
        "broken": " ".join(audit.broken(figures)),
        "seconds": seconds,
        "experts": {name for stack in stacks for name in stack.members},
    }


def ablate(case, switches):
    """A row of results for the whole model, and one for each switch."""
    races = Races()
    with races.reused():
        whole = measure(case, races)
    yield {"part": "nothing", **whole}
    for part, switch in switches.items():
        names = {part.format(target=kind) for kind in ("identity", "sqrt", "log", "asinh")}
        if part in EXPERT_SWITCHES and not names & {f"expert: {n}" for n in whole["experts"]}:
            yield {"part": part, **whole}  # the model did not use it
            continue
        with switch.off(), nullcontext() if switch.changes_experts else races.reused():
            try:
                yield {"part": part, **measure(case, races)}
            except (ArithmeticError, ValueError, IndexError):
                yield {"part": part, "broken": "runs"}


def summary(results):
    """For each part, the model without it beside the whole model."""
    results = results.assign(broken=results.broken.notna())
    whole = results[results.part == "nothing"].set_index("table")
    rows = {}
    for part, off in results.groupby("part", sort=False):
        off = off.set_index("table")
        ratios = (off.crps / whole.crps).dropna()
        rows[part] = {
            "mean CRPS": np.exp(np.log(ratios).mean()),
            "worst": ratios.max(),
            "best": ratios.min(),
            "covered": 1 - off.missed.mean(),
            "broken": off.broken.sum(),
            "time": off.seconds.sum() / whole.seconds[off.index].sum(),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a CSV file of every figure")
    parser.add_argument("--tables", type=int, default=64)
    parser.add_argument("--only", default="", help="keep the parts whose name holds this")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    switches = {part: switch for part, switch in SWITCHES.items() if options.only in part}
    results = pd.read_csv(options.out) if options.out.exists() else pd.DataFrame({"table": []})
    for case in real_tables(options.tables):
        if case.name not in set(results.table):
            rows = pd.DataFrame(ablate(case, switches)).drop(columns="experts")
            results = pd.concat([results, rows.assign(table=case.name)])
            results.to_csv(options.out, index=False)
    print(summary(pd.read_csv(options.out)).round(4).to_string())


if __name__ == "__main__":
    main()

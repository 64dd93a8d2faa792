"""Join the dates that different teams give to one round."""

import numpy as np

from ogive._groups import rows_by_group
from ogive._messages import counted
from ogive._typing import Indices
from ogive.pooling._data._members import Members
from ogive.pooling._tables._coded import CodedColumn, group_rows
from ogive.pooling._tables._long import LEADS

_WEEK = 7.0


def joined_rounds(
    tasks: dict[str, CodedColumn], members: Members, rounds: str, dates: str, notes: list[str]
) -> tuple[dict[str, CodedColumn], Members] | None:
    """The tasks and forecasts with such rounds joined, or None if there are none.

    A date joins the round before it if other members use it, for some of the same tasks, within
    half a week or half the step between those tasks' dates. The round takes its last date, on
    which all its forecasts were in.
    """
    made, n_rows = tasks[rounds], len(members.block)
    times, about = made.times(), tasks[dates].in_zone(made.zone).times()
    # Teams that count days from different dates give one task different horizons.
    others = [each.codes for name, each in tasks.items() if name not in (rounds, *LEADS)]
    if len(group_rows([made.codes, *others], n_rows)[0]) < n_rows:
        others = [each.codes for name, each in tasks.items() if name != rounds]
    task, present = group_rows(others, n_rows)[1], members.present

    def belong_together(earlier: Indices, rows: Indices) -> bool:
        if np.any(present[earlier].any(axis=0) & present[rows].any(axis=0)):
            return False
        steps = np.diff(np.unique(about[np.r_[earlier, rows]]))
        reach = np.fmax(_WEEK, np.median(steps) if len(steps) else 0.0) / 2
        is_near = times[rows[0]] - times[earlier[0]] <= reach
        return bool(is_near and np.isin(task[rows], task[earlier]).any())

    groups: list[Indices] = []
    for rows in rows_by_group(np.unique(times, return_inverse=True)[1]):
        if groups and belong_together(groups[-1], rows):
            groups[-1] = np.r_[groups[-1], rows]
        else:
            groups.append(rows)
    joined = [rows for rows in groups if times[rows[0]] != times[rows[-1]]]
    if not joined:
        return None
    first, last = (made.label(joined[0][end]) for end in (0, -1))
    notes.append(
        f"Joined the dates that teams gave to {counted(len(joined), 'round')}, such as {first} to "
        f"{last}. Each round has its last date."
    )
    codes = made.codes.copy()
    for rows in joined:
        codes[rows] = codes[rows[-1]]
    # Of the rows that become one task, the latest lends its labels.
    order = np.argsort(-times, kind="stable")
    kept, new = group_rows([codes[order], task[order]], n_rows)
    block = np.full((len(kept), present.shape[1]), -1, np.int32)
    place = np.zeros_like(block)
    rows, columns = np.nonzero(present[order])
    block[new[rows], columns] = members.block[order[rows], columns]
    place[new[rows], columns] = members.place[order[rows], columns]
    tasks = tasks | {rounds: CodedColumn(codes, made.names, made.kind, made.zone)}
    tasks = {name: column[order[kept]] for name, column in tasks.items()}
    rows = group_rows((column.codes for column in tasks.values()), len(kept))[0]
    merged = Members(members.blocks, members.levels, block[rows], place[rows])
    return {name: column[rows] for name, column in tasks.items()}, merged

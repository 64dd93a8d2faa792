"""Gather the rows of a long table into one distribution for each member and task."""

from collections.abc import Sequence

import numpy as np

from ogive._groups import rows_by_group
from ogive._messages import counted, listed
from ogive._typing import Floats, Indices, Mask
from ogive.distributions import Distribution, Quantiles
from ogive.pooling._data._members import Members, PiecewiseLinear
from ogive.pooling._data._output_types import OUTPUT_TYPES, POINTS, builder, position
from ogive.pooling._tables._coded import CodedColumn, group_rows, row_text
from ogive.pooling._tables._long import MODEL, TYPE, TYPE_ID, LongTable, constant_column, first_of

_MOST_CELLS = 2**28
_SAMPLE = OUTPUT_TYPES.index("sample")


def with_standard_columns(
    long: LongTable, label: str, task_columns: Sequence[str] | None = None
) -> LongTable:
    """The table with model_id, output_type and output_type_id first, then its task columns."""
    labels, n_rows = dict(long.labels), len(long.values)
    model, kind, type_id = (first_of(names, labels) for names in (MODEL, TYPE, TYPE_ID))
    if model is None:
        raise ValueError(f"There is no column 'model_id' in {label}, to say whose each row is.")
    has_ids = kind is not None and (labels[kind].places_in(POINTS) < 0).any()
    if type_id is None and has_ids and (kind or "").startswith("output"):
        raise ValueError(f"There is no column 'output_type_id' in {label}.")
    implied = "sample" if type_id is None or type_id.startswith("sample") else "quantile"
    found = {
        MODEL[0]: labels.pop(model),
        TYPE[0]: labels.pop(kind) if kind else constant_column(implied, n_rows),
        TYPE_ID[0]: labels.pop(type_id) if type_id else constant_column("", n_rows),
    }
    if missing := [name for name in task_columns or () if name not in labels]:
        raise ValueError(f"There is no task column {listed(missing)} in {label}.")
    tasks = {name: labels[name] for name in (labels if task_columns is None else task_columns)}
    return LongTable(found | tasks, long.values, long.notes)


def task_labels(long: LongTable) -> dict[str, CodedColumn]:
    """The task columns of a table that is `with_standard_columns`."""
    return dict(list(long.labels.items())[3:])


def usable_rows(long: LongTable) -> LongTable:
    """The rows that can be part of a distribution over numbers."""
    long = long.without(long.labels[MODEL[0]].places_in([""]) == 0, "with no model_id")
    kinds = long.labels[TYPE[0]]
    if len(other := kinds.codes[_ranks(kinds) < 0]):
        names = listed(CodedColumn(other, kinds.names).used())
        long = long.without(_ranks(kinds) < 0, f"of output type {names}, which cannot be pooled")
    kinds, unreadable = long.labels[TYPE[0]], _unreadable(long)
    for code in np.unique(kinds.codes[unreadable]):
        rows = unreadable & (kinds.codes == code)
        example = listed(long.labels[TYPE_ID[0]][rows].used(), 2)
        long.notes.append(
            f"Left out {counted(rows.sum(), 'row')} of output type {kinds.names[code]!r} whose "
            f"output_type_id is no level from 0 to 1, number, bin or parameter: {example}."
        )
    long = long[~unreadable] if unreadable.any() else long
    return long.without(~np.isfinite(long.values), "with no finite value")


def gather_forecasts(
    long: LongTable, label: str, strict: bool, in_order: bool = False
) -> tuple[dict[str, CodedColumn], list[str], Members]:
    """The task columns, the models' names, and each model's distribution for each task.

    Rows that give one output two values are an error if `strict`, and are otherwise left out.
    The tasks are sorted, unless they are to stay `in_order` of appearance.
    """
    if not len(long.values):
        raise _nothing_usable(long, label)
    tasks = task_labels(long)
    first, task = group_rows((column.codes for column in tasks.values()), len(long.values))
    models = long.labels[MODEL[0]].used()
    if len(first) * len(models) > _MOST_CELLS:
        raise ValueError(
            f"{label} has {len(first):,} tasks and {len(models):,} models, and the limit is "
            f"{_MOST_CELLS:,} pairs. Its task columns are {listed(list(tasks), 12)}."
        )
    if len(models) > 1 or len(first) == len(task) > 100:
        _check_shared(long, first, task, tasks, label)
    cell = task * len(models) + long.labels[MODEL[0]].places_in(models)
    del task
    long, cell = _one_type_each(long, cell, len(first) * len(models))
    long, cell = _in_order(long, cell, label, strict)
    members = _members(long, cell, (len(first), len(models)))
    rows, columns = (np.flatnonzero(members.present.any(axis=axis)) for axis in (1, 0))
    if not len(rows):
        raise _nothing_usable(long, label)
    rows = rows[np.argsort(first[rows])] if in_order else rows
    tasks = {name: column[first[rows]] for name, column in tasks.items()}
    return tasks, [models[column] for column in columns], members.take(rows, columns)


def _nothing_usable(long: LongTable, label: str) -> ValueError:
    # The last note is about the last rows to go, and so is the likeliest cause.
    return ValueError(" ".join([f"There are no usable forecasts in {label}.", *long.notes[::-1]]))


def _type_name(name: str) -> str:
    return "".join(filter(str.isalpha, name.casefold()))


def _ranks(kinds: CodedColumn) -> np.ndarray:
    names = map(_type_name, kinds.names)
    ranks = [OUTPUT_TYPES.index(name) if name in OUTPUT_TYPES else -1 for name in names]
    return np.array(ranks, np.int8)[kinds.codes]


def _positions(long: LongTable) -> Floats:
    kinds, ids = long.labels[TYPE[0]], long.labels[TYPE_ID[0]]
    table = np.full((len(kinds.names), len(ids.names)), np.nan)
    for code, name in enumerate(map(_type_name, kinds.names)):
        if name in OUTPUT_TYPES:
            table[code] = [position(name, type_id) for type_id in ids.names]
    return table[kinds.codes, ids.codes]


def _unreadable(long: LongTable) -> Mask:
    """The rows whose id makes no sense, as 1 does not if its model's levels are in percent."""
    positions, models = _positions(long), long.labels[MODEL[0]].codes
    unreadable = np.isnan(positions)
    if unreadable.any():
        quantile = _ranks(long.labels[TYPE[0]]) == OUTPUT_TYPES.index("quantile")
        suspects = np.flatnonzero(unreadable & quantile)
        in_percent = np.unique(models[suspects[long.labels[TYPE_ID[0]][suspects].times() > 1]])
        unreadable |= quantile & (positions == 1) & np.isin(models, in_percent)
    return unreadable


def _check_shared(
    long: LongTable, first: Indices, task: Indices, tasks: dict[str, CodedColumn], label: str
) -> None:
    """Refuse a table in which a row number or a team's name keeps the members' rows apart."""
    model = long.labels[MODEL[0]].codes

    def shared(first: Indices, task: Indices) -> bool:
        return bool(np.any(model != model[first][task]))

    if shared(first, task):
        return
    for name, column in tasks.items():
        others = (each.codes for other, each in tasks.items() if other != name)
        by_model = len(group_rows([model, column.codes], len(task))[0]) == len(np.unique(model))
        by_row = len(column.used()) == len(task) and len(long.labels[TYPE_ID[0]].names) > 1
        if by_row or (by_model and len(tasks) > 1 and shared(*group_rows(others, len(task)))):
            raise ValueError(
                f"No two members of {label} forecast the same task, because column {name!r} "
                "tells their rows apart. If it is no part of the task, remove it or name the "
                "task columns."
            )


def _one_type_each(long: LongTable, cell: Indices, n_cells: int) -> tuple[LongTable, Indices]:
    ranks = _ranks(long.labels[TYPE[0]])
    if ranks.min() == ranks.max():
        return long, cell
    best = np.full(n_cells, len(OUTPUT_TYPES), np.int8)
    np.minimum.at(best, cell, ranks)
    spare = ranks > best[cell]
    kinds = long.labels[TYPE[0]]
    for name, count in zip(kinds.names, np.bincount(kinds.codes[spare]), strict=False):
        if count:
            long.notes.append(
                f"Left out {counted(count, 'row')} of output type {name!r}, where the member also "
                "gave the forecast in another form."
            )
    return long[~spare], cell[~spare]


def _in_order(
    long: LongTable, cell: Indices, label: str, strict: bool
) -> tuple[LongTable, Indices]:
    """Each forecast's rows together and in order of position, with none given twice."""
    ids, positions = long.labels[TYPE_ID[0]], _positions(long)
    drawn = _ranks(long.labels[TYPE[0]]) == _SAMPLE
    positions[drawn] = ids.codes[drawn]
    known = np.unique(positions)
    slot = cell * len(known) + np.searchsorted(known, positions)
    del positions
    order = np.argsort(slot, kind="stable")
    long, cell, slot = long[order], cell[order], slot[order]
    # Samples need no id.
    unnamed = drawn[order] & (long.labels[TYPE_ID[0]].places_in(["", "NA"]) >= 0)
    again = np.r_[False, slot[1:] == slot[:-1]] & ~unnamed
    if not again.any():
        return long, cell
    conflict = again & ~np.isclose(long.values, np.roll(long.values, 1), rtol=1e-9, atol=0)
    if conflict.any():
        example = row_text(long.labels, conflict.argmax())
        reason = f"with different values for one output, first for {example}"
        if strict:
            raise ValueError(f"{label} has rows {reason}. Is a task column missing?")
        spoilt = np.isin(cell, cell[conflict])
        long, cell, again = long.without(spoilt, reason), cell[~spoilt], again[~spoilt]
    return long.without(again, "that repeat another"), cell[~again]


def _members(long: LongTable, cell: Indices, shape: tuple[int, int]) -> Members:
    starts = np.flatnonzero(np.r_[True, cell[1:] != cell[:-1]][: len(cell)])
    lengths, ranks = np.diff(starts, append=len(cell)), _ranks(long.labels[TYPE[0]][starts])
    ids = long.labels[TYPE_ID[0]]
    block, place = np.full(shape, -1, np.int32), np.zeros(shape, np.int32)
    blocks: list[Distribution] = []
    crossed = invalid = 0
    for alike in rows_by_group(lengths * len(OUTPUT_TYPES) + ranks):
        kind = OUTPUT_TYPES[ranks[alike[0]]]
        rows = starts[alike, None] + np.arange(lengths[alike[0]])
        codes = ids.codes[rows[:, :0] if kind == "sample" else rows]
        for same in rows_by_group(group_rows(codes.T, len(alike))[1]):
            values = long.values[rows[same]]
            built, valid = builder(kind, [ids.names[code] for code in codes[same[0]]])(values)
            crossed += kind == "quantile" and np.any(values[:, 1:] < values[:, :-1], axis=1).sum()
            invalid += int(np.sum(~valid))
            cells = cell[starts[alike[same[valid]]]]
            block.flat[cells], place.flat[cells] = len(blocks), np.arange(len(cells))
            blocks.append(built)
    if crossed:
        long.notes.append(f"Sorted the quantiles of {counted(crossed, 'forecast')}, which crossed.")
    if invalid:
        long.notes.append(
            f"Left out {counted(invalid, 'forecast')} whose probabilities or parameters describe "
            "no distribution."
        )
    levels = [getattr(built, "levels", None) for built in blocks]
    return _kept_above_zero(Members(blocks, levels, block, place))


def _kept_above_zero(members: Members) -> Members:
    """End quantiles' continued tails at 0, on the tasks for which nobody gave a negative one."""
    signed = np.zeros(len(members.block), bool)
    quantiles = [
        (index, built, cells)
        for index, cells in members.cells()
        if isinstance(built := members.blocks[index], Quantiles)
    ]
    for _, built, cells in quantiles:
        signed[cells[0][built.values[members.place[cells], 0] < 0]] = True
    for index, built, cells in quantiles:
        x, p = built._knots()
        x, places = x.copy(), members.place[cells][~signed[cells[0]]]
        x[places, 0] = np.maximum(x[places, 0], 0.0)
        members.blocks[index] = PiecewiseLinear(x, p)
    return members

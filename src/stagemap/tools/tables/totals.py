"""Rows whose time includes that of other rows or runs: totals, and modules that hold modules."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from stagemap.errors import StagemapError
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Recording, Timing
from stagemap.tools.tables import cells

UNNAMED = "(unnamed)"

_ROOTS = (UNNAMED, "root", "(root)", "<root>")  # named_modules() gives the model itself no name
_NOISE = 0.9  # a module that was timed apart from its children may come out this much smaller


def runs_of(calls: Sequence[float]) -> int | None:
    """Most layers are called once in an inference, and the others several times. None if it is not so."""
    least = min(calls)
    is_clear = least in statistics.multimode(calls) and not any(n % least or n % 1 for n in calls)
    return int(least) if is_clear else None


def without_total(rows: dict[int, Timing]) -> tuple[dict[int, Timing], float | None]:
    """Drop the rows that only add the others up. If they say more than the others do, some are missing."""
    sums = _sums(rows.values())
    everything, largest = sum(sums.values()), max(sums.values())
    ends = rows[min(rows)].name, rows[max(rows)].name
    for name in filter(cells.is_total, sums if len(sums) > 1 else ()):
        is_sum = math.isclose(2 * sums[name], everything, rel_tol=0.02)
        # "Sum" and "all" are also the names of operators.
        if sums[name] == largest if "total" in name.lower() else is_sum and name in ends:
            return {i: row for i, row in rows.items() if row.name != name}, None if is_sum else sums[name]
    return rows, None


def settled_later(recording: Recording, untimed: Sequence[str], *, may_nest: bool) -> Recording:
    """Some doubts arise only if the table becomes a stage, where no graph tells what its rows are."""
    if untimed:
        recording.remarks.append(f"{len(untimed)} of the rows have no time, such as {untimed[0][:80]!r}.")

    def settle(model: Graph | None, runs: int | None) -> Recording:
        if untimed:
            raise StagemapError(
                f"{recording.file.name} has no time in {len(untimed)} of its rows, such as "
                f"{untimed[0][:80]!r}, so the others are not the whole. Fill them in, remove them, or pass "
                "the table after the layers that it times."
            )
        parents = _parents(recording, model) if may_nest else {}
        return replace(recording, parents=parents) if parents else recording

    recording.settle = settle if untimed or may_nest else None
    return recording


def _parents(recording: Recording, model: Graph | None) -> dict[str, str]:
    """The module around each, as forward hooks time them. Empty if every row has only its own time."""
    from stagemap.tools.registry import TOOLS  # which use this module for their own tables

    times = {name: ms for name, ms in _sums(recording.rows).items() if ms}  # a container is never called
    if any(tool.profiler.is_layer_name(name) for tool in TOOLS for name in times):
        return {}
    nodes: Collection[str] = model.index.keys() | model.tensors.keys() if model else ()
    root = next((name for name in _ROOTS if name in times), None)
    parents = {}
    within: dict[str, float] = defaultdict(float)
    for name in times:
        outer = "" if name in nodes else name.rpartition(".")[0]
        while outer and outer not in times:
            outer = outer.rpartition(".")[0]
        if (parent := outer or root) and parent != name:
            parents[name] = parent
            within[parent] += times[name]
    smaller = [name for name in within if times[name] < _NOISE * within[name]]
    if smaller == [UNNAMED]:  # a row that lost its name, and not the model
        return {name: parent for name, parent in parents.items() if parent != UNNAMED}
    if smaller and 2 * len(smaller) < len(within):
        raise StagemapError(
            f"{recording.file.name}: most modules take as long as those within them, but {smaller[0][:80]!r} "
            "takes less. If no time includes another, call the column self_ms. Otherwise remove that row."
        )
    return {} if smaller else parents


def _sums(rows: Iterable[Timing]) -> dict[str, float]:
    sums: dict[str, float] = defaultdict(float)
    for row in rows:
        sums[row.name] += row.time_ms
    return sums

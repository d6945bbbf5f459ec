"""Two callables in turns, in the user's process and under its settings."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from stagemap._helpers.progress import Progress
from stagemap.ir.build import counted
from stagemap.measure.paired.outputs import agreement
from stagemap.measure.paired.side import Side
from stagemap.measure.paired.turns import Measured, estimate_of, in_turns

_BUDGET_S, _PAIRS_AT_ANY_COST = 30.0, 8
_PATIENCE_S = 3.0  # after which it says what it is doing
_SAME_CODE = (
    "Both sides ran the same lines. After a reload, or a cell that ran again, an old function calls the new "
    "helpers: keep the old ones under other names."
)


def measure(
    before: Any,
    after: Any,
    call: tuple[tuple[Any, ...], dict[str, Any]],
    budget: float | None,
    tolerance: float | None,
) -> Measured:
    def is_late(pairs: int, seconds: float) -> bool:
        if seconds > _PATIENCE_S:
            progress.count(f"{pairs} turns each")
            shown.append(True)
        return seconds >= _BUDGET_S and pairs >= _PAIRS_AT_ANY_COST if budget is None else seconds >= budget

    progress, shown = Progress(), list[bool]()
    with ExitStack() as cleanup:
        a, b = Side("before", before, call, cleanup), Side("after", after, call, cleanup)
        for step in (a.warm_up, b.warm_up, a.meet, b.meet):
            step()
        with progress.task("comparing"):
            times = in_turns(a, b, lambda found: found.verdict != "unknown", is_late)
        if shown:
            progress.end(f"{len(times.before)} turns each")
        agreed = agreement(a.outputs, b.outputs, tolerance, a.is_narrow or b.is_narrow)
        method = f"Each side had {counted(len(times.before), 'turn')}."
        found = Measured(times, agreed, method)
        found.add_lines(a, b)
    code = [{frame for stack in each.steps.stacks for frame in stack} for each in found.recorded]
    if code and code[0] == code[1] and before is not after and estimate_of(times).verdict == "same":
        found.remarks.append(_SAME_CODE)
    return found

"""What a row of `timings` tells besides its own time: its calls, the code that it calls, and its text."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from stagemap.analysis import attribution, builds
from stagemap.analysis.builds import Build
from stagemap.ir import stacks
from stagemap.ir.graph import UNATTRIBUTED, Node
from stagemap.ir.paths import Stack
from stagemap.ir.profile import Stat


def column_types(by: str) -> dict[str, str]:
    inclusive = {"total_ms": "float"} if by in ("location", "function") else {}
    return {"calls": "int"} | inclusive | ({"code": "text"} if by == "location" else {})


def columns(
    build: Build, by: str, on: str, depth: int | None, stat: Stat | None
) -> dict[str, Mapping[str, Any]]:
    """Each column's known values, by the row's key."""
    total_ms: dict[str, float] = defaultdict(float)
    code: dict[str, str] = {}
    if by in ("location", "function"):
        name = stacks.location if by == "location" else stacks.function
        for stack, ms in time_by_stack(build, on, builds.stat_for(stat, build)).items():
            best = stacks.best_frame(stack)
            shown = (frame for frame in stack if frame is best or not stacks.is_framework(frame))
            # A recursive function counts once.
            for key, frame in {name((frame,)) or UNATTRIBUTED: frame for frame in shown}.items():
                total_ms[key] += ms
                if frame.code:
                    code[key] = frame.code
    return {"calls": _calls(build, by, on, depth), "total_ms": total_ms, "code": code}


def time_by_stack(build: Build, on: str, stat: Stat) -> dict[Stack, float]:
    locate, parts = attribution.locator(build.lineage, on), build.parts(on)
    spent: dict[int, float] = defaultdict(float)  # by identity, which is quicker than hashing a stack
    known: dict[int, Stack] = {}
    for layer, row in sorted(build.timings.items()):
        for part in parts[layer]:
            if (origin := locate(part.source, build.nodes[layer])) and origin.stack:
                known[id(origin.stack)] = origin.stack
                spent[id(origin.stack)] += row.ms(stat) * part.share
    found: dict[Stack, float] = defaultdict(float)
    for key, stack in known.items():
        found[stack] += spent[key]
    return found


def _calls(build: Build, by: str, on: str, depth: int | None) -> dict[str, int]:
    """How often a line began, a function, module or range was entered, or an operator ran."""
    counts: Counter[str] = Counter()
    if not any(map(attribution.is_exact, build.nodes)):
        return counts
    label, parts = attribution.labeller(build.lineage, on, by, depth), build.parts(on)
    whole = attribution.labeller(build.lineage, on, by, None)
    for node, own in zip(build.nodes, parts, strict=True):
        if count := _count(node, by):
            # With `depth`, the calls of a module's children are not its own.
            counts.update(
                {key: count for p in own if (key := label(p.source, node)) == whole(p.source, node)}
            )
    return counts


def _count(node: Node, by: str) -> int | None:
    usage = node.usage
    if usage is None or usage.is_python != (by in (*attribution.BY_ORIGIN, "range")):
        return None
    entered = {"function": usage.function_calls, "range": usage.range_calls, "location": usage.calls}
    return entered.get(by, usage.module_calls) if usage.is_python else usage.calls

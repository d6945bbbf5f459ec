"""The model's code for the Source tab, with the time of each line as a line profiler counts it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from stagemap.document.lineage import Lineage
from stagemap.ir import stacks
from stagemap.ir.graph import Frame
from stagemap.ir.paths import Stack

Place = tuple[str, int]  # a file, as `stacks.location` names it, and a line


def listing_data(
    lineage: Lineage, numbers: Mapping[Stack, int], shares: list[Mapping[int, float]]
) -> list[dict[str, Any]]:
    """One entry a file. `shares` has, for each timed stage, the milliseconds of each node of the root."""
    origins = lineage.origins(lineage.root(lineage.names[0]))
    spent: dict[Stack, list[float]] = defaultdict(lambda: [0.0] * len(shares))
    for column, times in enumerate(shares):
        for node, ms in times.items():
            spent[origins[node].stack][column] += ms

    code: dict[Place, Frame] = {}
    own: dict[Place, list[Stack]] = defaultdict(list)
    calls: dict[Place, list[Stack]] = defaultdict(list)
    for stack in numbers:
        best = stacks.best_frame(stack)
        assert best is not None
        frames = {_place(frame): frame for frame in stack if frame == best or not stacks.is_framework(frame)}
        for place, frame in frames.items():
            code.setdefault(place, frame)
            (own if place == _place(best) else calls)[place].append(stack)
    whole = {_place(frame): frame for frame in _whole_functions(lineage) if not stacks.is_framework(frame)}

    def total(some: list[Stack]) -> list[float]:
        return [sum(spent[stack][column] for stack in some) for column in range(len(shares))]

    files: dict[str, list[dict[str, Any]]] = {file: [] for file, _ in (*code, *whole)}
    for place, frame in sorted((code | whole).items()):
        files[place[0]].append(
            {
                "number": frame.line,
                "code": frame.code,
                "function": code[place].function if place in code else "",
                "whole": place in whole,
                "stacks": [numbers[stack] for stack in own[place] + calls[place]],
                "ownMs": total(own[place]),
                "calledMs": total(calls[place]),
            }
        )
    return [{"file": file, "lines": lines} for file, lines in files.items()]


def _place(frame: Frame) -> Place:
    return (stacks.location((frame,)) or "").rpartition(":")[0], frame.line


def _whole_functions(lineage: Lineage) -> Iterator[Frame]:
    """Each line of the functions that were read from a live model."""
    for function in (function for graph in lineage.graphs.values() for function in graph.about.sources):
        lines = function.text.rstrip().split("\n")
        name = lineage.source_names.get(function.file, function.file)
        yield from (Frame(name, function.line + i, "", line.rstrip()) for i, line in enumerate(lines))

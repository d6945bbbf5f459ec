"""Several engines of one program: each holds a part, and what none holds stayed in the framework."""

from __future__ import annotations

from dataclasses import replace

from stagemap.ir import ops
from stagemap.ir.graph import Graph
from stagemap.mapping.links import Alignment

FALLBACK, ELSEWHERE = "fallback", "other engine"


def grouped(source: Graph, engines: dict[str, Alignment]) -> list[list[str]]:
    """The engines that make one build together. Two that hold the same work are alternatives."""
    groups: list[tuple[list[str], set[int]]] = []
    for name, alignment in engines.items():
        held = _work(source, alignment)
        group = next((group for group in groups if held and group[1] and held.isdisjoint(group[1])), None)
        if group is None:
            groups.append(([name], held))
        else:
            group[0].append(name)
            group[1].update(held)
    return [names for names, _ in groups]


def with_reasons(source: Graph, own: Alignment, others: list[Alignment]) -> Alignment:
    """The alignment of one part, with a reason for each source node that it does not hold."""
    removed = {i: why for i, why in own.removed.items() if why not in (FALLBACK, ELSEWHERE)}
    here = {link.source for link in own.links}
    there = {link.source for other in others for link in other.links}
    for i in range(len(source.nodes)) if others else ():
        if i not in here and i not in removed:
            removed[i] = ELSEWHERE if i in there else FALLBACK
    return replace(own, removed=removed)


def _work(source: Graph, alignment: Alignment) -> set[int]:
    """Its convolutions and products, or where it has none, the nodes that it surely holds."""
    linked = {link.source for link in alignment.links}
    heavy = {i for i in linked if ops.node_category(source.nodes[i]) in (*ops.HEAVY, "attention")}
    return heavy or {link.source for link in alignment.links if link.confidence != "inferred"}

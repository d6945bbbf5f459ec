"""A file that holds the network several times, as an engine does once for each optimisation profile."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from stagemap.ir.graph import Graph
from stagemap.mapping.links import Alignment


def numbers(graph: Graph) -> list[int]:
    return sorted({node.hints.variant for node in graph.nodes})


def align_each(source: Graph, target: Graph, align: Callable[[Graph, Graph], Alignment]) -> Alignment:
    """Align every copy by itself, or the first would use up the source."""
    whole = Alignment()
    for number in numbers(target):
        members = [j for j, node in enumerate(target.nodes) if node.hints.variant == number]
        part = align(source, _only(target, members))
        whole.links += [link._replace(target=members[link.target]) for link in part.links]
        whole.removed.update(part.removed)
        whole.inserted.update((members[j], reason) for j, reason in part.inserted.items())
        whole.warnings += [warning for warning in part.warnings if warning not in whole.warnings]
    whole.links.sort()
    for link in whole.links:
        whole.removed.pop(link.source, None)
    return whole


def _only(graph: Graph, members: list[int]) -> Graph:
    nodes = [graph.nodes[j] for j in members]
    used = {name for node in nodes for name in (*node.inputs, *node.outputs)}
    inputs, outputs = (tuple(name for name in ends if name in used) for ends in (graph.inputs, graph.outputs))
    return replace(graph, nodes=nodes, inputs=inputs, outputs=outputs, profile=None)

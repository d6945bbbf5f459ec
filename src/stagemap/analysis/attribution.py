"""Which source nodes bear a layer's time, and what to call them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from stagemap.errors import StagemapError, suggestion
from stagemap.ir import ops, stacks
from stagemap.ir.graph import ROOT, UNATTRIBUTED, Graph

if TYPE_CHECKING:
    from stagemap.workspace.lineage import Lineage

KEYS = ("module", "location", "op", "category", "node")


class Part(NamedTuple):
    """The part of one layer's time that falls to one source node, or to none."""

    source: int | None
    share: float
    overhead: bool  # the layer does none of the source's work; it is only there for it


def parts(lineage: Lineage, on: str, stage: str) -> list[list[Part]]:
    """For each node of `stage`, its parts among the nodes of `on`. Their shares sum to 1."""
    nodes = lineage.graphs[stage].nodes
    if on == stage:
        return [[Part(i, 1.0, node.hints.inserted is not None)] for i, node in enumerate(nodes)]
    relation = lineage.relation(on, stage)
    found: list[list[Part]] = [[] for _ in nodes]
    for row in relation.rows:
        if row.target is None:
            continue
        if row.source is None:
            served = relation.served.get(row.target)
            found[row.target].append(Part(served, 1.0, row.kind == "inserted"))
        else:
            found[row.target].append(Part(row.source, row.share or 0.0, False))
    return found


def check_grouping(by: str, depth: int | None, choices: tuple[str, ...] = KEYS) -> None:
    if by not in choices:
        raise StagemapError(
            f"Cannot group by {by!r}.{suggestion(str(by), choices)} Use one of {', '.join(choices)}."
        )
    if depth is None:
        return
    if by not in ("module", "region"):
        raise StagemapError(f"depth shortens module paths, so it means nothing with by={by!r}. Leave it out.")
    if isinstance(depth, bool) or not hasattr(depth, "__index__") or depth < 0:
        raise StagemapError(f"depth is {depth!r}. Give the number of module levels to keep, such as 1 or 2.")


def labeller(lineage: Lineage, on: str, by: str, depth: int | None) -> Callable[[int | None], str]:
    """A function from a node of `on` to the row that it belongs in."""
    nodes, origins = lineage.graphs[on].nodes, lineage.origins(on)
    labels: dict[str, Callable[[int], str | None]] = {
        "module": lambda i: shorten(origins[i].module, depth),
        "location": lambda i: stacks.location(origins[i].stack),
        "op": lambda i: nodes[i].op,
        "category": lambda i: ops.node_category(nodes[i]),
        "node": lambda i: nodes[i].name,
    }
    label = labels[by]
    return lambda i: UNATTRIBUTED if i is None else label(i) or UNATTRIBUTED


def shorten(module: str | None, depth: int | None = None) -> str:
    """The first `depth` levels of a module path."""
    return ".".join((module or "").split(".")[:depth]) or ROOT


def active_layers(graph: Graph) -> list[int]:
    """The nodes of one copy of the network: the one that was timed, or else the first."""
    variants = {graph.nodes[i].hints.variant for i in graph.times}
    variants = variants or {min((node.hints.variant for node in graph.nodes), default=0)}
    return [i for i, node in enumerate(graph.nodes) if node.hints.variant in variants]


def unmatched_ms(graph: Graph) -> float:
    """The time of the profile's rows that name no node."""
    return sum(row.time_ms for row in graph.profile.unmatched) if graph.profile else 0.0

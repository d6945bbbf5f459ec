"""Which source nodes bear a layer's time, and what to call them."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from stagemap.document.lineage import Lineage
from stagemap.errors import StagemapError, suggestion, warn
from stagemap.ir import ops, stacks, work
from stagemap.ir.conversions import conversion
from stagemap.ir.graph import PYTHON, ROOT, UNATTRIBUTED, Graph, Node
from stagemap.ir.origins import Origin, carried
from stagemap.ir.paths import Stack

KEYS = ("module", "location", "function", "range", "op", "category", "node", "class", "role", "precision")
BY_ORIGIN = ("module", "location", "function", "class", "role")
_INDEX = re.compile(r"(?<![^.])\d+(?![^.])")  # a level of a module path that is only a number
# The kinds of source operation that may themselves ask for each conversion.
_ASKING = {
    "quantize": {"quantize", "elementwise", "cast", "other"},
    "reformat": {"view", "index", "cast", "reformat", "quantize", "other"},
}

Locator = Callable[[int | None, Node], Origin | None]


class Part(NamedTuple):
    """The part of one layer's time that falls to one source node, or to none."""

    source: int | None
    share: float
    overhead: bool  # the layer does none of the source's work; it is only there for it
    probability: float | None = 1.0  # of the link that this rests on; None if it is not known


_parts: WeakKeyDictionary[Lineage, dict[tuple[str, str], list[list[Part]]]] = WeakKeyDictionary()


def parts(lineage: Lineage, on: str, stage: str) -> list[list[Part]]:
    """For each node of `stage`, its parts among the nodes of `on`. Their shares sum to 1.

    Every table and the view go by these, so that a module has one time. Callers share the lists.
    """
    known = _parts.setdefault(lineage, {})
    if (on, stage) not in known:
        known[on, stage] = _linked_parts(lineage, on, stage)
        if on != stage:
            _charge_conversions(lineage.graphs[on], lineage.graphs[stage], known[on, stage])
    return known[on, stage]


def _linked_parts(lineage: Lineage, on: str, stage: str) -> list[list[Part]]:
    nodes = lineage.graphs[stage].nodes
    if on == stage:
        return [
            [Part(i, 1.0, node.hints.inserted is not None and not node.is_python)]
            for i, node in enumerate(nodes)
        ]
    relation = lineage.relation(on, stage)
    found: list[list[Part]] = [[] for _ in nodes]
    for row in relation.rows:
        if row.target is None:
            continue
        if row.source is None:
            served = relation.served.get(row.target)
            # An inserted layer is placed as surely as the operation that it serves.
            links = [] if served is None else relation.by_source[served]
            chances = [link.probability for link in links if link.probability is not None]
            chance = max(chances, default=None) if links else 1.0
            is_overhead = row.kind == "inserted" and not nodes[row.target].is_python
            found[row.target].append(Part(served, 1.0, is_overhead, chance))
        else:
            found[row.target].append(Part(row.source, row.share or 0.0, False, row.probability))
    return found


def _charge_conversions(source: Graph, graph: Graph, found: list[list[Part]]) -> None:
    """A layer that only converts is overhead unless the source asks for that, whatever it is linked to.

    It may have swallowed a reshape, or cite the convolution that it prepares an input for.
    """
    moved = {}
    for i in reversed(range(len(graph.nodes))):  # so that a layer's readers are settled before it is
        linked = [part for part in found[i] if part.source is not None and not part.overhead]
        if not linked or not (kind := conversion(graph, graph.nodes[i])):
            continue
        working = [part for part in linked if not work.is_free_view(source.nodes[part.source or 0])]
        if any(ops.node_category(source.nodes[part.source or 0]) in _ASKING[kind] for part in working):
            continue
        if not working and kind == "reformat":  # a reshape may have to copy
            continue
        served = working or _parts_of_reader(graph, i, found) or linked
        main = max(served, key=lambda part: part.share)
        found[i] = moved[graph.nodes[i].name] = [main._replace(share=1.0, overhead=True)]
    for i, node in enumerate(graph.nodes) if moved else ():
        if node.hints.inserted and node.hints.serves in moved:
            found[i] = moved[node.hints.serves]


def _parts_of_reader(graph: Graph, layer: int, found: list[list[Part]]) -> list[Part]:
    readers = [i for name in graph.nodes[layer].outputs for i in graph.readers.get(name, ())]
    if graph.is_schedule and not graph.is_unordered:
        readers = list(range(layer + 1, len(found))[:1])
    return next((placed for i in readers if (placed := [p for p in found[i] if p.source is not None])), [])


def overhead_kind(graph: Graph, layer: Node) -> str:
    """What a layer is that does none of the source's work: `quantize`, `reformat` or `bookkeeping`."""
    category = ops.node_category(layer)
    return conversion(graph, layer) or ("reformat" if category in ("view", "cast") else category)


def check_grouping(by: str, depth: int | None, choices: tuple[str, ...] = KEYS) -> None:
    if by not in choices:
        raise StagemapError(
            f"Cannot group by {by!r}.{suggestion(str(by), choices)} Use one of {', '.join(choices)}."
        )
    if depth is None:
        return
    if by not in ("module", "role", "region"):
        raise StagemapError(f"depth shortens module paths, so it means nothing with by={by!r}. Leave it out.")
    if isinstance(depth, bool) or not hasattr(depth, "__index__") or depth < 0:
        raise StagemapError(f"depth is {depth!r}. Give the number of module levels to keep, such as 1 or 2.")


def is_exact(layer: Node) -> bool:
    return layer.usage is not None and layer.usage.is_exact


def locator(lineage: Lineage, on: str) -> Locator:
    """A function from a node of `on`, and the layer that does its work, to their place in the source."""
    origins, nodes = lineage.origins(on), lineage.graphs[on].nodes
    short: dict[int, Stack] = {}  # by identity, which is quicker than hashing a stack

    def locate(i: int | None, layer: Node) -> Origin | None:
        if i is not None and (nodes[i] is layer or not is_exact(layer)):
            return origins[i]
        if not (layer.usage and layer.usage.calls is not None):  # a trace's own names are not the source's
            return None
        if id(layer.stack) not in short:
            short[id(layer.stack)] = lineage.source_names.stack(layer.stack)
        own = Origin(layer.module, layer.module_class, short[id(layer.stack)])
        return own if i is None else carried(own, origins[i], layer)

    return locate


def labeller(lineage: Lineage, on: str, by: str, depth: int | None) -> Callable[[int | None, Node], str]:
    """A function from a node of `on`, and the layer that does its work, to the row that they belong in."""
    # These two are properties of what ran, whatever the source asked for.
    if by == "precision":
        return lambda _, layer: PYTHON if layer.is_python else layer.precision or UNATTRIBUTED
    if by == "range":
        return lambda _, layer: (layer.usage and layer.usage.range) or UNATTRIBUTED
    if by in BY_ORIGIN:
        return _by_origin(locator(lineage, on), by, depth)
    nodes = lineage.graphs[on].nodes
    # A Quantize is no convolution, so rows that are named after operators hold no overhead.
    others = (name for name in lineage.names if name != on and by != "node")
    homes = {id(node): (name, i) for name in others for i, node in enumerate(lineage.graphs[name].nodes)}

    def label(i: int | None, layer: Node) -> str:
        if i is not None and nodes[i] is not layer and id(layer) in homes and not is_exact(layer):
            stage, position = homes[id(layer)]
            if parts(lineage, on, stage)[position][0].overhead:
                kind = overhead_kind(lineage.graphs[stage], layer)
                return kind if by == "category" else f"({kind})"
        node = nodes[i] if i is not None else layer if is_exact(layer) and by != "node" else None
        if layer.is_python and (by != "node" or node is not layer):
            return layer.op
        if node is None:
            return UNATTRIBUTED
        return node.name if by == "node" else node.op if by == "op" else ops.node_category(node)

    return label


def _by_origin(locate: Locator, by: str, depth: int | None) -> Callable[[int | None, Node], str]:
    names: dict[int, str | None] = {}  # of stacks, by identity
    name = stacks.location if by == "location" else stacks.function

    def label(i: int | None, layer: Node) -> str:
        if (origin := locate(i, layer)) is None:
            return UNATTRIBUTED
        if by in ("location", "function"):
            if id(origin.stack) not in names:
                names[id(origin.stack)] = name(origin.stack)
            return names[id(origin.stack)] or UNATTRIBUTED
        if by == "class":
            return origin.module_class or UNATTRIBUTED
        module = shorten(origin.module, depth)
        return _INDEX.sub("*", module) if by == "role" else module

    return label


def warn_of_one_row(lineage: Lineage, on: str, by: str) -> None:
    """Say so if the files lack what `by` asks for, so that the table can have only one row."""
    if any(is_exact(node) for graph in lineage.graphs.values() for node in graph.nodes):
        return
    origins = lineage.origins(on)
    if by in ("module", "role") and not any(origin.module for origin in origins):
        lacking = "a module"
    elif by == "class" and not any(origin.module_class for origin in origins):
        lacking = "a module's class"
    elif by in ("location", "function") and not any(origin.stack for origin in origins):
        lacking = "a source line"
    else:
        return
    warn(
        f"No node of stage {on!r} ({lineage.graphs[on].file.name}) names {lacking}, so all the time is in "
        "one row. Group with by='node' or by='op', or add the model's .pt2 file."
    )


def shorten(module: str | None, depth: int | None = None) -> str:
    """The first `depth` levels of a module path."""
    return ".".join((module or "").split(".")[:depth]) or ROOT

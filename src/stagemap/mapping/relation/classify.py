"""From links to rows: groups, their kinds, shares, and a row for every node left over."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable

from stagemap.ir import ops, work
from stagemap.ir.graph import Graph, element_count
from stagemap.ir.roles import Dependence, dependences
from stagemap.mapping.links import Alignment, Kind, Link, Relation, Row, grouped
from stagemap.mapping.relation.differences import differences

# (source, target) -> (the link's part of its target, the link's part of its source)
Shares = dict[tuple[int, int], tuple[float, float]]

_UNKNOWN_SIZE = 4096
_NEXT_TO_NOTHING = 1e-4


def classify(alignment: Alignment, source: Graph, target: Graph, shares: Shares) -> Relation:
    links = sorted(alignment.links)
    by_source = grouped((link.source, link) for link in links)
    by_target = grouped((link.target, link) for link in links)

    rows: list[Row] = []
    groups: dict[int, tuple[int, Kind]] = {}  # by source node
    count = 0
    for s in range(len(source.nodes)):
        if s not in by_source:
            reason = alignment.removed.get(s)
            rows.append(Row(s, None, "removed" if reason else "unknown", reason, None, count, None, 1.0))
            count += 1
            continue
        if s not in groups:
            sources, targets = _group(s, by_source, by_target)
            groups.update(dict.fromkeys(sources, (count, _kind(source, sources, target, targets))))
            count += 1
        group, kind = groups[s]
        for _, t, evidence, confidence, probability in by_source[s]:
            rows.append(Row(s, t, kind, evidence, confidence, group, *shares[s, t], probability))
    for t in range(len(target.nodes)):
        if t not in by_target:
            reason = alignment.inserted.get(t)
            rows.append(Row(None, t, "inserted" if reason else "unknown", reason, None, count, 1.0, None))
            count += 1

    served = {
        t: max(by_target[layer], key=lambda link: shares[link.source, layer][0]).source
        for t, layer in _served_layers(target, alignment.inserted, by_target).items()
        if not target.nodes[t].is_python  # it serves no operator
    }
    return Relation(rows, served)


def _group(
    start: int, by_source: dict[int, list[Link]], by_target: dict[int, list[Link]]
) -> tuple[set[int], set[int]]:
    sources, targets, pending = {start}, set(), [start]
    while pending:
        for link in by_source[pending.pop()]:
            if link.target not in targets:
                targets.add(link.target)
                fresh = [other.source for other in by_target[link.target] if other.source not in sources]
                sources.update(fresh)
                pending += fresh
    return sources, targets


def _kind(source: Graph, sources: set[int], target: Graph, targets: set[int]) -> Kind:
    if len(sources) > 1:
        return "regrouped" if len(targets) > 1 else "fused"
    if len(targets) > 1:
        return "split"
    changes = differences(source, source.nodes[min(sources)], target, target.nodes[min(targets)])
    return "changed" if changes else "same"


def _served_layers(graph: Graph, inserted: dict[int, str], linked: dict[int, list[Link]]) -> dict[int, int]:
    """The linked node that each inserted one is there for: as the file says, or else the nearest."""
    if not inserted:
        return {}
    serves = {i: graph.index[name] for i in inserted if (name := graph.nodes[i].hints.serves) in graph.index}
    named = grouped((layer, i) for i, layer in serves.items())
    producers = grouped((reader, writer) for writer, reader, _ in graph.edges if writer not in linked)
    consumers = grouped((writer, reader) for writer, reader, _ in graph.edges if reader not in linked)
    for earlier in range(len(graph.nodes) - 1) if graph.is_schedule and not graph.is_unordered else ():
        producers[earlier + 1], consumers[earlier] = [earlier], [earlier + 1]
    layer_of = {i: i for i in sorted(linked)}
    # A reformat for an unknown layer stays unattributed, rather than go to a bystander.
    free = {i for i in inserted if i not in serves or serves[i] in inserted}
    for neighbours, allowed in ((named, set(inserted)), (producers, free), (consumers, free)):
        queue = deque(layer_of)
        while queue:
            node = queue.popleft()
            for other in neighbours.get(node, ()):
                if other not in layer_of and other in allowed:
                    layer_of[other] = layer_of[node]
                    queue.append(other)
    return {i: layer_of[i] for i in inserted if i in layer_of}


# How the cost of a fused or split node divides among its counterparts.


def estimate(links: list[Link], source: Graph, target: Graph) -> Shares:
    pairs = [(link.source, link.target) for link in links]
    of_target = _parts(pairs, source, target)
    of_source = _parts([(t, s) for s, t in pairs], target, source)
    return {(s, t): (of_target[s, t], of_source[t, s]) for s, t in pairs}


def normalized(shares: Shares) -> Shares:
    """The same, scaled so that each target's parts, and each source's, sum to 1."""
    targets = _totals((t, part) for (_, t), (part, _) in shares.items())
    sources = _totals((s, part) for (s, _), (_, part) in shares.items())
    return {(s, t): (x / targets[t], y / sources[s]) for (s, t), (x, y) in shares.items()}


def _totals(parts: Iterable[tuple[int, float]]) -> dict[int, float]:
    totals: dict[int, float] = {}
    for node, part in parts:
        totals[node] = totals.get(node, 0.0) + part
    return totals


def _parts(pairs: list[tuple[int, int]], members: Graph, wholes: Graph) -> dict[tuple[int, int], float]:
    """For each (member, whole): the member's part of that whole."""
    spread = _totals((member, 1) for member, _ in pairs)
    size = _totals((whole, 1) for _, whole in pairs)
    weights, depends = {}, dependences(members)
    for member, whole in pairs:
        if size[whole] == 1:
            weights[member, whole] = 1.0
            continue
        node = members.nodes[member]
        light_whole = ops.node_category(wholes.nodes[whole]) not in (*work.PRODUCTS, "other")
        if depends[member] is Dependence.CONSTANT:  # worked out when the model was compiled
            weights[member, whole] = _NEXT_TO_NOTHING
        elif not light_whole and ops.primitives(node.op) == ("affine",):  # folded into the weights
            weights[member, whole] = work.cost(members, node) * _NEXT_TO_NOTHING
        elif ops.node_category(node) in work.PRODUCTS and spread[member] > 1:
            # A product that is spread over several nodes leaves only its bias or scale to the light ones.
            elements = [element_count(tensor.shape) for tensor in members.outputs_of(node)]
            light = next((count for count in elements if count), _UNKNOWN_SIZE)
            weights[member, whole] = light if light_whole else work.cost(members, node)
        else:
            weights[member, whole] = work.cost(members, node) / spread[member]
    totals = _totals((whole, weight) for (_, whole), weight in weights.items())
    return {pair: weight / totals[pair[1]] for pair, weight in weights.items()}

"""From links to rows: groups, their kinds, shares, and a row for every node left over."""

from __future__ import annotations

from collections import deque

from stagemap.ir.graph import Graph
from stagemap.mapping.links import Alignment, Kind, Link, Relation, Row
from stagemap.mapping.relation.differences import differences
from stagemap.mapping.relation.shares import Shares, estimate


def classify(alignment: Alignment, source: Graph, target: Graph, shares: Shares | None = None) -> Relation:
    if shares is None:
        shares = estimate(alignment.links, source, target)
    by_source: dict[int, list[Link]] = {}
    by_target: dict[int, list[Link]] = {}
    for link in sorted(alignment.links):
        by_source.setdefault(link.source, []).append(link)
        by_target.setdefault(link.target, []).append(link)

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
    named: dict[int, list[int]] = {}
    producers: dict[int, list[int]] = {}
    consumers: dict[int, list[int]] = {}
    for i in inserted:
        serves = graph.nodes[i].hints.serves
        if serves in graph.index:
            named.setdefault(graph.index[serves], []).append(i)
    for writer, reader, _ in graph.edges:
        if writer not in linked:
            producers.setdefault(reader, []).append(writer)
        if reader not in linked:
            consumers.setdefault(writer, []).append(reader)
    for earlier in range(len(graph.nodes) - 1) if graph.is_schedule and not graph.is_unordered else ():
        producers[earlier + 1], consumers[earlier] = [earlier], [earlier + 1]
    layer_of = {i: i for i in sorted(linked)}
    for neighbours in (named, producers, consumers):
        queue = deque(layer_of)
        while queue:
            node = queue.popleft()
            for other in neighbours.get(node, ()):
                # A reformat for an unknown layer stays unattributed, rather than go to a bystander.
                if (
                    other not in layer_of
                    and other in inserted
                    and _free(graph, other, neighbours is named, inserted)
                ):
                    layer_of[other] = layer_of[node]
                    queue.append(other)
    return {i: layer_of[i] for i in inserted if i in layer_of}


def _free(graph: Graph, node: int, by_name: bool, inserted: dict[int, str]) -> bool:
    serves = graph.nodes[node].hints.serves
    return by_name or serves not in graph.index or graph.index[serves] in inserted

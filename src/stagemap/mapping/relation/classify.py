"""From links to rows: groups, their kinds, shares, and a row for every node left over."""

from __future__ import annotations

from collections import deque

from stagemap.ir.graph import Graph
from stagemap.mapping.grouping import grouped
from stagemap.mapping.links import Alignment, Kind, Link, Relation, Row
from stagemap.mapping.relation.differences import differences
from stagemap.mapping.relation.shares import Shares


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

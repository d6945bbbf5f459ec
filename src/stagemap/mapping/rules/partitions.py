"""Undoing partitioning: a whole region has become one opaque node, or another set of nodes."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial

from stagemap.mapping.dataflow.roles import Role
from stagemap.mapping.links import grouped
from stagemap.mapping.rule import Needs, Proposals, rule
from stagemap.mapping.seeds.lookup import Names
from stagemap.mapping.state import Side, State

_SMALL_GAP = 3  # nodes on each side up to which a gap is linked as a whole


@rule()
def opaque_region(state: State) -> Proposals:
    """Give a region the unlinked nodes between its two named ends, and then those attached to them.

    a -> b -> c   ->   region[a...c]
    """
    a, b = state.sides
    flow, names = a.flow, Names(a.flow)
    regions = []
    for j, node in enumerate(b.flow.nodes):
        if node.hints.spans and not node.hints.cites and not node.hints.inserted:
            starts, ends = (_named(a, names, spellings) for spellings in node.hints.spans)
            regions.append((j, starts, ends))
            for i in (*starts, *ends):
                if not a.partners[i]:
                    yield from a.pair(i, [j], "name", "matched")
    if not regions:
        return
    feeding: list[list[int]] = [[] for _ in flow.order]
    reading: list[list[int]] = [[] for _ in flow.order]
    producers, consumers = feeding.__getitem__, reading.__getitem__
    for source, target, _ in flow.graph.edges:
        if flow.role[source] is not Role.STATIC or flow.role[target] is Role.STATIC:
            feeding[target].append(source)
        reading[source].append(target)

    def free(i: int, ranks: range = range(len(flow.order))) -> bool:
        return not a.partners[i] and i not in a.reasons and flow.rank[i] in ranks

    for j, starts, ends in regions:
        ranks = [flow.rank[i] for i in (*starts, *ends)] or [0]
        inside = partial(free, ranks=range(min(ranks), max(ranks) + 1))
        between = _flood(starts, consumers, inside) & _flood(ends, producers, inside)
        for i in sorted(between):
            yield from a.pair(i, [j], "region", "matched")
    for j, _, _ in regions:
        for i in sorted(_flood(b.partners[j], producers, free)):
            yield from a.pair(i, [j], "region")
    for j, _, _ in reversed(regions):
        onward = _flood(b.partners[j], consumers, lambda i: free(i) and flow.role[i] is not Role.QUANTIZE)
        for i in sorted(onward | _flood(onward, producers, free)):
            yield from a.pair(i, [j], "region")


@rule(Needs.ORDER)
def region_between_links(state: State) -> Proposals:
    """Give a region the unlinked nodes that lie between the counterparts of its neighbours.

        A -> region -> B   ->   A' -> kernel -> kernel -> B'

    This serves where the names of its ends are of no use: against another build, or when it has none.
    """
    for side in state.sides:
        flow, other = side.flow, side.other
        regions = [r for r, node in enumerate(flow.nodes) if node.hints.spans and not node.hints.inserted]
        if not regions or not (other.flow.compiled or flow.graph.is_schedule):
            continue
        free = set(other.unlinked(Role.COMPUTE, Role.VIEW, Role.QUANTIZE))
        if flow.graph.is_schedule or other.flow.graph.is_schedule:
            yield from _by_order(side, regions, free)
            continue
        producers = [[p for p, _ in feeds] for feeds in other.flow.feeds]
        for r in regions:
            starts, ends = (side.counterparts([r, *near[r]]) for near in (flow.up, flow.down))
            onward = _flood(starts, other.flow.consumers.__getitem__, free.__contains__)
            inside = onward & _flood(ends, producers.__getitem__, free.__contains__)
            free -= inside
            yield from side.pair(r, sorted(inside), "region")


def _by_order(side: Side, regions: list[int], free: set[int]) -> Proposals:
    """Each free node goes to the first region that runs after all that the node needs."""
    other = side.other
    ready = [-1] * len(other.flow.order)  # the last step that it waits for
    for before, n in zip([None, *other.flow.order], other.flow.order, strict=False):
        needs = [p for p, _ in other.flow.feeds[n]]
        if other.flow.graph.is_schedule and before is not None:
            needs = [before]
        ready[n] = max((p for p in other.partners[n] if p < side.flow.count), default=-1)
        if not other.partners[n]:
            ready[n] = max((ready[p] for p in needs), default=-1)
        if n in free and (place := bisect_left(regions, ready[n])) < len(regions):
            due = other.counterparts(other.linked_after(n))[:1]
            if all(regions[place] <= step for step in due):
                yield from other.pair(n, [regions[place]], "region")


def _named(side: Side, names: Names, spellings: tuple[str, ...]) -> list[int]:
    """The nodes that an end of a region may mean. A constant stands for the first node that reads it."""
    graph = side.flow.graph
    found = [i for name in spellings for i in names.find([name])]
    readers = [i for name in spellings for i in graph.readers.get(name, ()) if not side.partners[i]]
    return found or (readers or [i for i in names.find_by_weight(spellings) if not side.partners[i]])[:1]


def _flood(
    starts: Iterable[int], neighbours: Callable[[int], list[int]], free: Callable[[int], bool]
) -> set[int]:
    found: set[int] = set()
    pending = list(starts)
    while pending:
        for i in neighbours(pending.pop()):
            if i not in found and free(i):
                found.add(i)
                pending.append(i)
    return found


@rule(Needs.EDGES)
def gap_between_links(state: State) -> Proposals:
    """Where both graphs have unlinked nodes between the same two links, those do the same work.

        A -> Softmax -> B   ->   A' -> plugin -> B'

    That covers operators that the vocabulary lacks, plugins, and one operator replaced by another.
    """
    a, b = state.sides
    ours = _gaps(a)
    theirs = _gaps(b) if ours else []
    starting_at = grouped((j, n) for n, (_, before, _) in enumerate(theirs) for j in before)
    matches = []
    for m, (_, before, after) in enumerate(ours):
        later = set(a.counterparts(after))
        nearby = {n for j in a.counterparts(before) for n in starting_at.get(j, ())[:16]}
        matches += [(m, n) for n in sorted(nearby) if later & theirs[n][2]]
    counts_a, counts_b = Counter(m for m, _ in matches), Counter(n for _, n in matches)
    for m, n in matches:
        if counts_a[m] == counts_b[n] == 1 and _fits(a, ours[m][0], theirs[n][0]):
            for i in ours[m][0]:
                yield from a.pair(i, theirs[n][0], "position")


def _fits(a: Side, ours: list[int], theirs: list[int]) -> bool:
    x, y = a.flow, a.other.flow
    for flow, nodes in ((x, ours), (y, theirs)):
        computes = flow.steps[nodes[0]].computes
        if len(nodes) == 1 and any(p.startswith("?") or p == "recurrent" for p in computes):
            return True
    heavy = sum(x.heavy[i] for i in ours), sum(y.heavy[j] for j in theirs)
    sizes = sorted((len(ours), len(theirs)))
    return heavy[0] == heavy[1] <= 1 and (sizes[0] == 1 or sizes[1] <= _SMALL_GAP)


def _gaps(side: Side) -> list[tuple[list[int], set[int], set[int]]]:
    """Each connected set of unlinked computing nodes, with the linked nodes before it and after it."""
    flow, seen, gaps = side.flow, set(), []
    for start in side.unlinked(Role.COMPUTE):
        if start in seen:
            continue
        seen.add(start)
        members = [start]
        before: set[int] = set()
        after: set[int] = set()
        for i in members:
            for neighbours, border in ((flow.up[i], before), (flow.down[i], after)):
                for n in neighbours:
                    if side.partners[n]:
                        border.add(n)
                    elif n not in seen and flow.role[n] is Role.COMPUTE:
                        seen.add(n)
                        members.append(n)
        gaps.append((members, before, after))
    return gaps

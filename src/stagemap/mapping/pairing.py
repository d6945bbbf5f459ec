"""The links found so far between two flows, as each side sees them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from stagemap.mapping.flow import Flow, Part
from stagemap.mapping.likeness import Likeness
from stagemap.mapping.links import Confidence, Link
from stagemap.mapping.steps import Primitives, overlap

_WALK_LIMIT = 64  # nodes that one look past unlinked neighbours may visit, which keeps the work linear


class Side:
    other: Side

    def __init__(self, flow: Flow, pairing: Pairing, is_source: bool) -> None:
        self.flow, self.is_source, self._pairing = flow, is_source, pairing
        self.partners: list[list[int]] = [[] for _ in flow.order]
        # The primitives that no link has used up yet.
        self.left: list[Primitives] = [steps.computes for steps in flow.steps]
        self.reasons: dict[int, str] = {}  # why a node has no counterpart

    def link(
        self, own: int, others: Iterable[int], evidence: str, confidence: Confidence = "inferred"
    ) -> None:
        for other in list(others):
            if own < self.flow.count and other < self.other.flow.count:
                self._pairing.link(*((own, other) if self.is_source else (other, own)), evidence, confidence)

    def unlinked(self, *parts: Part) -> Iterator[int]:
        """Nodes of these parts, in order, that have neither a link nor a reason when their turn comes."""
        part, partners = self.flow.part, self.partners
        return (i for i in self.flow.order if part[i] in parts and not partners[i] and i not in self.reasons)

    def linked_before(self, node: int, *, past_heavy: bool = False) -> list[int]:
        """The nearest linked nodes upstream."""
        feeds = self.flow.feeds
        return self._walk(node, lambda i: [producer for producer, _ in feeds[i]], past_heavy)

    def linked_after(self, node: int, *, past_heavy: bool = False) -> list[int]:
        return self._walk(node, self.flow.consumers.__getitem__, past_heavy)

    def counterparts(self, nodes: Iterable[int]) -> list[int]:
        """All their partners, in the other side's order."""
        found = {partner for i in nodes for partner in self.partners[i]}
        return sorted(found, key=self.other.flow.rank.__getitem__)

    def _walk(self, start: int, neighbours: Callable[[int], list[int]], past_heavy: bool) -> list[int]:
        found, seen, pending = [], {start}, [start]
        for node in pending:
            for i in neighbours(node):
                if i in seen:
                    continue
                seen.add(i)
                if self.partners[i]:
                    found.append(i)
                elif (past_heavy or not self.flow.heavy[i]) and len(pending) < _WALK_LIMIT:
                    pending.append(i)
        return found


class Pairing:
    def __init__(self, source: Flow, target: Flow) -> None:
        self.a, self.b = Side(source, self, True), Side(target, self, False)
        self.a.other, self.b.other = self.b, self.a
        self.sides = self.a, self.b
        self.likeness = Likeness(source, target)
        self.links: dict[tuple[int, int], Link] = {}  # ports included
        self.postponed: list[Link] = []  # true, but they would mislead the spread
        self.warnings: list[str] = []

    def link(self, a: int, b: int, evidence: str, confidence: Confidence) -> None:
        """Link two nodes, which uses up the primitives that they share."""
        if (a, b) not in self.links:
            self.links[a, b] = Link(a, b, evidence, confidence)
            self.a.partners[a].append(b)
            self.b.partners[b].append(a)
            _, self.a.left[a], self.b.left[b] = overlap(self.a.left[a], self.b.left[b])

    def unlink(self, a: int, b: int) -> None:
        """Take a link back. Its primitives stay used up."""
        del self.links[a, b]
        self.a.partners[a].remove(b)
        self.b.partners[b].remove(a)

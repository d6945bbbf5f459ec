"""Alignment proper: spreading from each link to its neighbours, best candidate first."""

from __future__ import annotations

import heapq

from stagemap.mapping.flow import Part
from stagemap.mapping.judge import HUB, REACH, Verdict, judge
from stagemap.mapping.pairing import Pairing, Side
from stagemap.mapping.steps import overlap

_ENOUGH = 1.0  # the least score that makes a link
_TIE = 0.05
_PUT_OFF = 100.0  # taken from a tied candidate's score, so that its turn comes after all others'


def spread(pairing: Pairing) -> None:
    _Spread(pairing).run()


class _Spread:
    def __init__(self, pairing: Pairing) -> None:
        self.pairing = pairing
        self.a, self.b = pairing.sides
        self.queue: list[tuple[float, int, int, int, int]] = []
        self.queued: dict[tuple[int, int], float] = {}
        self.offers_a: dict[int, dict[int, None]] = {}
        self.offers_b: dict[int, dict[int, None]] = {}
        self.verdicts: dict[tuple[int, int], Verdict | None] = {}  # since the last link
        self.reach = 0

    def run(self) -> None:
        # Direct neighbours settle most nodes cheaply. Only what they leave needs the wider search.
        for self.reach in (0, REACH):
            ranks = self.a.flow.rank, self.b.flow.rank
            for i, j in sorted(self.pairing.links, key=lambda link: (ranks[0][link[0]], ranks[1][link[1]])):
                self._propose_around(i, j)
            self._drain(ties=self.reach > 0)

    def _drain(self, *, ties: bool) -> None:
        while self.queue and (ties or -self.queue[0][0] > 0):
            negative, _, _, i, j = heapq.heappop(self.queue)
            if self.queued.get((i, j)) != -negative:
                continue
            del self.queued[i, j]
            verdict = self._judge(i, j)
            if verdict is None or verdict.score < _ENOUGH:
                continue
            was_tied = -negative < 0
            if verdict.score < -negative + _PUT_OFF * was_tied - _TIE:
                self._push(i, j, verdict.score - _PUT_OFF * was_tied)
            elif not was_tied and (verdict.doubtful or self._has_rival(i, j, verdict)):
                self._push(i, j, verdict.score - _PUT_OFF)
            else:
                self.pairing.link(i, j, verdict.evidence, "inferred" if was_tied else "matched")
                self.verdicts.clear()
                self._propose_around(i, j)

    def _judge(self, i: int, j: int) -> Verdict | None:
        if (i, j) not in self.verdicts:
            self.verdicts[i, j] = judge(self.pairing, i, j)
        return self.verdicts[i, j]

    def _push(self, i: int, j: int, score: float) -> None:
        self.queued[i, j] = score
        heapq.heappush(self.queue, (-score, self.a.flow.rank[i], self.b.flow.rank[j], i, j))

    def _has_rival(self, i: int, j: int, verdict: Verdict) -> bool:
        """Whether another candidate, which this link would rule out, is as good."""
        _, rest_a, rest_b = overlap(self.a.left[i], self.b.left[j])
        rivals = [(i, y) for y in self.offers_a[i] if y != j and not overlap(rest_a, self.b.left[y])[0]]
        rivals += [(x, j) for x in self.offers_b[j] if x != i and not overlap(self.a.left[x], rest_b)[0]]
        verdicts = (self._judge(x, y) for x, y in rivals[:HUB])
        return any(other is not None and other.score > verdict.score - _TIE for other in verdicts)

    def _propose_around(self, i: int, j: int) -> None:
        a, b = self.a, self.b
        for ours, theirs in ((a.flow.down, b.flow.down), (a.flow.up, b.flow.up)):
            near_a = self._open_near(a, i, ours)
            near_b = self._open_near(b, j, theirs) if near_a else []
            if len(near_a) * len(near_b) <= HUB * HUB:
                pairs = [(x, y) for x in near_a for y in near_b]
            else:  # too many for all pairs: alike branches are taken in order
                pairs = list(
                    zip(
                        sorted(near_a, key=a.left.__getitem__),
                        sorted(near_b, key=b.left.__getitem__),
                        strict=False,
                    )
                )
            for x, y in pairs:
                verdict = self._judge(x, y)
                if (
                    verdict is not None
                    and verdict.score >= _ENOUGH
                    and self.queued.get((x, y)) != verdict.score
                ):
                    self.offers_a.setdefault(x, {})[y] = None
                    self.offers_b.setdefault(y, {})[x] = None
                    self._push(x, y, verdict.score)

    def _open_near(self, side: Side, start: int, neighbours: list[list[int]]) -> list[int]:
        """The node and those near it that still have primitives to give."""
        flow = side.flow
        if flow.part[start] > Part.PORT:
            return []
        found = dict.fromkeys((start, *neighbours[start]))
        layer = neighbours[start]
        for _ in range(self.reach):
            further = (
                n for i in layer if not side.partners[i] and not flow.heavy[i] for n in neighbours[i][:HUB]
            )
            layer = [n for n in dict.fromkeys(further) if n not in found][:8]
            found.update(dict.fromkeys(layer))
        return [i for i in found if side.left[i]]

"""Mappings between stages that are not neighbours: reversed steps, and steps joined end to end."""

from __future__ import annotations

from typing import NamedTuple

from stagemap.mapping.links import CONFIDENCES, Alignment, Link
from stagemap.mapping.relation.shares import Shares, normalized


class Weighted(NamedTuple):
    """An alignment with its shares, which must be multiplied along the way and cannot be estimated anew."""

    alignment: Alignment
    shares: Shares


def reverse(step: Weighted) -> Weighted:
    old = step.alignment
    links = [link._replace(source=link.target, target=link.source) for link in old.links]
    shares = {(t, s): (y, x) for (s, t), (x, y) in step.shares.items()}
    return Weighted(Alignment(links, removed=old.inserted, inserted=old.removed), shares)


def compose(first: Weighted, second: Weighted) -> Weighted:
    """A link goes wherever a path does. It is as sure as its best path, and a path as its weakest step."""
    onward: dict[int, list[Link]] = {}
    for link in second.alignment.links:
        onward.setdefault(link.source, []).append(link)
    best: dict[tuple[int, int], Link] = {}
    shares: Shares = {}
    for near in first.alignment.links:
        x1, y1 = first.shares[near.source, near.target]
        for far in onward.get(near.target, ()):
            pair = near.source, far.target
            x2, y2 = second.shares[far.source, far.target]
            x, y = shares.get(pair, (0.0, 0.0))
            shares[pair] = x + x1 * x2, y + y1 * y2
            weakest = max(far, near, key=_doubt)
            if pair not in best or _doubt(weakest) < _doubt(best[pair]):
                best[pair] = Link(*pair, weakest.evidence, weakest.confidence)
    a, b = first.alignment, second.alignment
    removed = _reasons([(link.source, link.target) for link in a.links], b.removed)
    inserted = _reasons([(link.target, link.source) for link in b.links], a.inserted)
    alignment = Alignment(list(best.values()), {**a.removed, **removed}, {**b.inserted, **inserted})
    return Weighted(alignment, normalized(shares))


def _doubt(link: Link) -> int:
    return CONFIDENCES.index(link.confidence)


def _reasons(pairs: list[tuple[int, int]], reasons: dict[int, str]) -> dict[int, str]:
    """For each end node whose middle nodes all have a reason to go no further: the first such reason."""
    unexplained = {end for end, middle in pairs if middle not in reasons}
    return {end: reasons[middle] for end, middle in sorted(pairs, reverse=True) if end not in unexplained}

"""Mappings between stages that are not neighbours: reversed steps, and steps joined end to end."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from stagemap.mapping.links import CONFIDENCES, Alignment, Link, grouped
from stagemap.mapping.relation.classify import Shares, normalized

_MOST_PATHS = 100  # through one node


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
    """A link goes wherever a path does. It is as sure as its best path.

    A path has the confidence of its weakest step, and the product of its steps' probabilities.
    """
    a, b = first.alignment, second.alignment
    arriving = grouped((link.target, link) for link in a.links)
    onward = grouped((link.source, link) for link in b.links)
    best: dict[tuple[int, int], Link] = {}
    shares: Shares = {}

    def join(near: Link, far: Link) -> None:
        pair = near.source, far.target
        (x1, y1), (x2, y2) = first.shares[near.source, near.target], second.shares[far.source, far.target]
        x, y = shares.get(pair, (0.0, 0.0))
        shares[pair] = x + x1 * x2, y + y1 * y2
        weakest = max(far, near, key=_doubt)
        p, q = near.probability, far.probability
        chance = None if p is None or q is None else round(p * q, 4)
        path = Link(*pair, weakest.evidence, weakest.confidence, chance)
        if pair not in best or _rank(path) < _rank(best[pair]):
            best[pair] = path

    crowded = []
    for middle, nears in arriving.items():
        if len(nears) * len(fars := onward.get(middle, [])) > _MOST_PATHS and min(len(nears), len(fars)) > 2:
            crowded.append((nears, fars))
        else:
            for near, far in product(nears, fars):
                join(near, far)
    for near, far in _in_one_block(crowded, list(best)):
        join(near, far)
    removed = _reasons([(link.source, link.target) for link in a.links], b.removed)
    inserted = _reasons([(link.target, link.source) for link in b.links], a.inserted)
    alignment = Alignment(list(best.values()), {**a.removed, **removed}, {**b.inserted, **inserted})
    return Weighted(alignment, normalized(shares))


def _in_one_block(
    crowded: list[tuple[list[Link], list[Link]]], linked: list[tuple[int, int]]
) -> Iterator[tuple[Link, Link]]:
    """Through a node that every block shares, such as a merged mask, join only the ends that lie together.

    They are those next to a pair that is linked by another path.
    """
    source_of, target_of = {t: s for s, t in linked} if crowded else {}, dict(linked) if crowded else {}
    for nears, fars in crowded:
        nears, fars = sorted(nears), sorted(fars)
        sources, targets = [near.source for near in nears], [far.target for far in fars]
        pairs = {(_nearest(sources, source_of.get(t), k / len(fars)), k) for k, t in enumerate(targets)}
        joined = {n for n, _ in pairs}
        pairs |= {
            (n, _nearest(targets, target_of.get(s), n / len(nears)))
            for n, s in enumerate(sources)
            if n not in joined
        }
        yield from ((nears[n], fars[k]) for n, k in sorted(pairs))


def _nearest(nodes: list[int], node: int | None, share: float) -> int:
    """The place of the last of the sorted `nodes` up to `node`, or without one, the place at that share."""
    return int(share * len(nodes) + 1e-9) if node is None else max(bisect_right(nodes, node) - 1, 0)


def _rank(link: Link) -> tuple[int, float]:
    return _doubt(link), -(link.probability or 0)


def _doubt(link: Link) -> int:
    return CONFIDENCES.index(link.confidence)


def _reasons(pairs: list[tuple[int, int]], reasons: dict[int, str]) -> dict[int, str]:
    """For each end node whose middle nodes all have a reason to go no further: the first such reason."""
    unexplained = {end for end, middle in pairs if middle not in reasons}
    return {end: reasons[middle] for end, middle in sorted(pairs, reverse=True) if end not in unexplained}

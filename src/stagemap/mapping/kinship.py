"""Whether two graphs are stages of one model. Unrelated ones align in part too, so this must be asked.

The test is how much of the heavy work has aligned with sizes that agree. It asks for less where
weights, names or modules vouch for the pair, and for more where they speak against it.
"""

from __future__ import annotations

from typing import NamedTuple

from .citations import Names
from .flow import Part
from .pairing import Pairing

Pairs = list[tuple[int, int]]

_SOME, _HALF, _MOST, _NEARLY_ALL = 0.2, 0.5, 0.75, 0.92


class _Witnesses(NamedTuple):
    """For each kind of evidence: the share of links that it bears out, or None where it is silent."""

    weights: float | None
    scopes: float | None
    names: float | None


def related(pairing: Pairing) -> bool:
    a, b = pairing.a.flow, pairing.b.flow
    if any(link.confidence == "recorded" for link in pairing.links.values()) or _spans_exist(pairing):
        return True
    work = _work(pairing)
    if not all(work):
        return True  # nothing computes, so only views and ports can be linked
    linked = [(i, j) for i, j in pairing.links if i in work[0] and j in work[1]]
    solid = [pair for pair in linked if _sizes_agree(pairing, *pair)]
    less, more = _coverage(solid, work)

    everywhere = _witnesses(pairing, linked)
    if _coverage(linked, work)[0] >= _MOST and (everywhere.scopes or 0) >= _MOST:
        return True  # one architecture in two widths
    if everywhere.scopes is None and a.graph.format == b.graph.format and _share_named_alike(pairing) > _MOST:
        return True
    weights, scopes, names = _witnesses(pairing, solid)
    if (weights or 0) >= _HALF:
        return True
    vouching = scopes if scopes else names if scopes is None else None
    if (vouching or 0) >= _HALF:
        return more >= _MOST and less >= _SOME
    if weights == 0 and scopes == 0:
        return less >= _NEARLY_ALL and _light_coverage(pairing) >= _NEARLY_ALL
    return less >= _MOST or (more >= _NEARLY_ALL and less >= _HALF)


def _work(pairing: Pairing) -> tuple[set[int], set[int]]:
    """The convolutions and products of each side, or all computing nodes if one side has none."""
    a, b = pairing.a.flow, pairing.b.flow
    if any(a.heavy) and any(b.heavy):
        return {i for i in a.order if a.heavy[i]}, {j for j in b.order if b.heavy[j]}
    return {i for i in a.order if a.part[i] is Part.COMPUTE}, {
        j for j in b.order if b.part[j] is Part.COMPUTE
    }


def _coverage(pairs: Pairs, work: tuple[set[int], set[int]]) -> list[float]:
    """The share of each side's work that these links hold, the lesser first."""
    return sorted(len({pair[side] for pair in pairs}) / len(work[side]) for side in (0, 1))


def _light_coverage(pairing: Pairing) -> float:
    """The share of the other computing nodes that are linked, less those that fold into weights."""
    linked = [
        bool(side.partners[i])
        for side in pairing.sides
        for i, steps in enumerate(side.flow.steps)
        if side.flow.part[i] is Part.COMPUTE and not side.flow.heavy[i] and steps.computes != ("affine",)
    ]
    return sum(linked) / len(linked) if linked else 1.0


def _sizes_agree(pairing: Pairing, i: int, j: int) -> bool:
    if weights := pairing.likeness.weight_sizes(i, j):
        return weights > 0
    # Inside a fusion or a split, the two results need not be the same tensor.
    grouped = len(pairing.a.partners[i]) > 1 or len(pairing.b.partners[j]) > 1
    return grouped or pairing.likeness.output_shapes(i, j) > -1


def _witnesses(pairing: Pairing, pairs: Pairs) -> _Witnesses:
    a, b, likeness = pairing.a.flow, pairing.b.flow, pairing.likeness
    weights, scopes, names = [], [], []
    for i, j in pairs:
        ours, theirs = ({t.dtype for t in flow.weights[n] if t.fingerprint} for flow, n in ((a, i), (b, j)))
        if any("float" in (dtype or "") for dtype in ours) and any("float" in (d or "") for d in theirs):
            weights.append(likeness.weights(i, j) > 0)
        if a.nodes[i].module and b.nodes[j].module:
            scopes.append(likeness.neighbouring_scopes(i, j))
        names.append(pairing.links[i, j].evidence in ("metadata", "name"))
    return _Witnesses(*(sum(votes) / len(votes) if votes else None for votes in (weights, scopes, names)))


def _share_named_alike(pairing: Pairing) -> float:
    ours, theirs = ({(node.name, node.op) for node in side.flow.nodes} for side in pairing.sides)
    return len(ours & theirs) / max(len(ours), len(theirs))


def _spans_exist(pairing: Pairing) -> bool:
    """Whether the target's opaque regions, which hide their work, begin and end at this source's nodes."""
    ends = [end for node in pairing.b.flow.nodes for end in node.hints.spans or () if end]
    names, tensors = Names(pairing.a.flow), pairing.a.flow.graph.tensors
    found = sum(
        bool(names.find(end) or names.find_by_weight(end)) or any(name in tensors for name in end)
        for end in ends
    )
    return bool(ends) and found >= _HALF * len(ends)

"""Whether two graphs are stages of one model. Unrelated ones align in part too, so this must be asked.

The test is how much of the heavy work has aligned with sizes that agree. It asks for less where
weights, names or modules vouch for the pair, and for more where they speak against it.
"""

from __future__ import annotations

from typing import NamedTuple

from stagemap.mapping.citations import Names
from stagemap.mapping.flow import Part
from stagemap.mapping.pairing import Pairing

Pairs = list[tuple[int, int]]

_SOME, _HALF, _MOST, _NEARLY_ALL = 0.2, 0.5, 0.75, 0.9
_FEW = 3  # so little work fits inside any model


class _Witnesses(NamedTuple):
    """For each kind of evidence: the share of links that it bears out, or None where it is silent."""

    weights: float | None
    scopes: float | None
    names: float | None


def related(pairing: Pairing) -> bool:
    a, b = pairing.a.flow, pairing.b.flow
    recorded = not a.compiled and any(link.confidence == "recorded" for link in pairing.links.values())
    if recorded or _opaque_fit(pairing):
        return True
    work = _work(pairing)
    if not all(work):
        return True  # nothing computes, so only views and ports can be linked
    linked = [(i, j) for i, j in pairing.links if i in work[0] and j in work[1]]
    solid = [pair for pair in linked if _sizes_agree(pairing, *pair)]
    less, more = _coverage(solid, work)

    # One architecture in two widths has sizes that disagree, but modules or names that do not.
    modules, reach = _witnesses(pairing, linked).scopes, _coverage(linked, work)[0]
    if modules is None and a.graph.format == b.graph.format and a.graph.level > 0:
        modules = _share_named_alike(pairing)
    if (modules or 0) >= _MOST and reach >= _MOST:
        return True
    weights, scopes, names = _witnesses(pairing, solid)
    if (weights or 0) >= _HALF:
        return True
    # A program's nodes are named after their operators, as in every other program.
    vouching = names if scopes is None and a.graph.level > 0 else scopes
    if (vouching or 0) >= _HALF:
        return more >= _MOST and less >= _SOME
    if weights == 0 and scopes == 0:
        return less >= _NEARLY_ALL and _light_coverage(pairing) >= _NEARLY_ALL
    contained = more >= _NEARLY_ALL and less >= _HALF and scopes != 0 and min(map(len, work)) > _FEW
    return less >= _MOST or contained


def _work(pairing: Pairing) -> tuple[set[int], set[int]]:
    """The convolutions and products of each side, or all computing nodes if one side has none."""
    a, b = pairing.a.flow, pairing.b.flow
    if any(a.heavy) and any(b.heavy):
        ours = {i for i in a.order if a.heavy[i]}
        # A kernel may do a small product as a multiplication and a sum.
        lowered = (j for i in ours for j in pairing.a.partners[i] if b.steps[j].ordered[:2] == ("mul", "sum"))
        return ours, {j for j in b.order if b.heavy[j]}.union(lowered)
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


def _opaque_fit(pairing: Pairing) -> bool:
    """Whether opaque regions, which hide their work, end at the other's nodes or have its interface."""
    a, b = pairing.a.flow, pairing.b.flow
    opaque = [s.partners[i] for s in pairing.sides for i, n in enumerate(s.flow.nodes) if n.hints.spans]
    if not opaque:
        return False
    ends = [end for node in b.nodes for end in node.hints.spans or () if end]
    names, tensors = Names(a), a.graph.tensors
    found = sum(
        bool(names.find(end) or names.find_by_weight(end)) or any(name in tensors for name in end)
        for end in ends
    )
    if found > _MOST * len(ends):
        return True
    ours, theirs = ([flow.shape[i] for i in (*flow.input_ports, *flow.output_ports)] for flow in (a, b))
    if ours and theirs and None not in (*ours, *theirs):
        alike = len(ours) == len(theirs) and all(map(pairing.likeness.same_shape, ours, theirs))
        return alike and not (any(a.heavy) and any(b.heavy))
    return found >= _HALF * len(ends) > 0 or sum(map(bool, opaque)) > _HALF * len(opaque)

"""Whether two graphs are stages of one model. Unrelated ones align in part too, so this must be asked.

The test is the share of heavy nodes that have aligned with sizes that agree. The required share is lower
when weights, names or module paths agree, and higher when they disagree.
"""

from __future__ import annotations

from typing import NamedTuple

from stagemap.mapping.dataflow.graph import Dataflow
from stagemap.mapping.dataflow.roles import Role
from stagemap.mapping.relation.differences import shapes_differ
from stagemap.mapping.seeds.lookup import Names
from stagemap.mapping.state import State

Pairs = list[tuple[int, int]]

_HARDLY_ANY, _SOME, _HALF, _MOST, _NEARLY_ALL = 0.1, 0.2, 0.5, 0.75, 0.9
_FEW = 3  # so few heavy nodes would fit inside any model


class _Agreement(NamedTuple):
    """For each kind of evidence: the share of links that agree with it, or None if the files lack it."""

    weights: float | None
    scopes: float | None
    names: float | None


def is_same_model(state: State) -> bool:
    a, b = state.a.flow, state.b.flow
    recorded = not a.compiled and any(link.confidence == "recorded" for link in state.links.values())
    if recorded or _opaque_fit(state):
        return True
    if _is_opaque(b) and not any(b.heavy):
        return False
    work = _work(state)
    if not all(work):
        return True  # nothing computes, so only views and ports can be linked
    linked = [(i, j) for i, j in state.links if i in work[0] and j in work[1]]
    solid = [pair for pair in linked if _sizes_agree(state, *pair)]
    less, more = _coverage(solid, work)

    # One architecture in two widths has sizes that disagree, but modules or names that do not.
    modules, reach = _agreement(state, linked).scopes, _coverage(linked, work)[0]
    if modules is None and a.graph.format == b.graph.format and a.graph.level > 0:
        modules = _share_named_alike(state)
    if (modules or 0) >= _MOST and reach >= _MOST:
        return True
    weights, scopes, names = _agreement(state, solid)
    if (weights or 0) >= _HALF:
        return True
    # Names prove nothing for a program: every program names its nodes after their operators.
    agreeing = names if scopes is None and a.graph.level > 0 else scopes
    if (agreeing or 0) >= _HALF:
        # A compiler that names the program's own calls may have taken any small part of it.
        part = b.compiled and any(node.hints.call for node in b.nodes)
        return more >= _MOST and (less >= _SOME or part)
    # A schedule has no sizes to disagree, so any network with as many products would pass on those alone.
    # A recording has them, and beside a compiler's output it has much light work that the kernels hide.
    has_sizes = a.compiled and any(node.usage and node.usage.is_exact for node in b.nodes)
    if b.graph.is_schedule and not has_sizes and (names or 0) < _HARDLY_ANY and _light_work_differs(state):
        return False
    if weights == 0 and scopes == 0:
        return less >= _NEARLY_ALL and _light_coverage(state) >= _NEARLY_ALL
    contained = more >= _NEARLY_ALL and less >= _HALF and scopes != 0 and min(map(len, work)) > _FEW
    return less >= _MOST or contained


def _work(state: State) -> tuple[set[int], set[int]]:
    """The convolutions and products of each side, or all computing nodes if one side has none."""
    a, b = state.a.flow, state.b.flow
    ours, theirs = ({i for i in flow.order if flow.heavy[i]} for flow in (a, b))
    named = {j for i in ours for j in state.a.partners[i] if b.category(j) == "other"}
    if ours and (theirs or named):
        # A kernel may do a small product as a multiplication and a sum.
        lowered = (j for i in ours for j in state.a.partners[i] if b.steps[j].ordered[:2] == ("mul", "sum"))
        # Or it may call it by a word that is not known.
        named |= {j for i in ours for j in state.a.partners[i] if b.is_kernel(j) and b.steps[j].has_unknown}
        # Without an order, a step that names no node cannot be placed, and so tells nothing.
        telling = {j for j in theirs if b.nodes[j].hints.mentions or not b.graph.is_unordered}
        return ours, telling.union(lowered, named) or theirs
    ours, theirs = ({i for i in flow.order if flow.role[i] is Role.COMPUTE} for flow in (a, b))
    return ours, theirs


def _coverage(pairs: Pairs, work: tuple[set[int], set[int]]) -> list[float]:
    """The share of each side's work that these links hold, the lesser first."""
    return sorted(len({pair[side] for pair in pairs}) / len(work[side]) for side in (0, 1))


def _light_coverage(state: State) -> float:
    """The share of the other computing nodes that are linked, less those that fold into weights."""
    linked = [
        bool(side.partners[i])
        for side in state.sides
        for i, steps in enumerate(side.flow.steps)
        if side.flow.role[i] is Role.COMPUTE and not side.flow.heavy[i] and steps.computes != ("affine",)
    ]
    return sum(linked) / len(linked) if linked else 1.0


def _light_work_differs(state: State) -> bool:
    """Whether both graphs have a good part of their work left over. Fusion leaves some in only one."""
    b = state.b
    listed = sum(len(steps.computes) for steps in b.flow.steps)
    return _light_coverage(state) < _MOST and sum(map(len, b.unclaimed)) > _HARDLY_ANY * listed


def _sizes_agree(state: State, i: int, j: int) -> bool:
    if weights := state.features.weight_sizes(i, j):
        return weights > 0
    # Inside a fusion or a split, the two results need not be the same tensor.
    grouped = len(state.a.partners[i]) > 1 or len(state.b.partners[j]) > 1
    return grouped or state.features.output_shapes(i, j) > -1


def _agreement(state: State, pairs: Pairs) -> _Agreement:
    a, b, features = state.a.flow, state.b.flow, state.features
    weights, scopes, names = [], [], []
    for i, j in pairs:
        ours, theirs = ({t.dtype for t in flow.weights[n] if t.fingerprint} for flow, n in ((a, i), (b, j)))
        if any("float" in (dtype or "") for dtype in ours) and any("float" in (d or "") for d in theirs):
            weights.append(features.weights(i, j) > 0)
        if a.nodes[i].module and b.nodes[j].module:
            scopes.append(features.neighbouring_scopes(i, j))
        names.append(state.links[i, j].evidence in ("metadata", "name"))
    return _Agreement(*(sum(votes) / len(votes) if votes else None for votes in (weights, scopes, names)))


def _share_named_alike(state: State) -> float:
    ours, theirs = ({(node.name, node.op) for node in side.flow.nodes} for side in state.sides)
    return len(ours & theirs) / max(len(ours), len(theirs))


def _is_opaque(flow: Dataflow) -> bool:
    return any(node.hints.spans for node in flow.nodes)


def _opaque_fit(state: State) -> bool:
    """Whether opaque regions, which hide their work, end at the other's nodes or have its interface."""
    a, b = state.a.flow, state.b.flow
    opaque = [s.partners[i] for s in state.sides for i, n in enumerate(s.flow.nodes) if n.hints.spans]
    if not opaque or _other_inputs(a, b):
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
        alike = len(ours) == len(theirs) and all(map(state.features.same_shape, ours, theirs))
        return alike and not (any(a.heavy) and any(b.heavy))
    if not ends and b.graph.is_schedule and _is_opaque(b):  # only the steps around the regions can tell
        return all(state.b.partners[j] for j in b.order if b.heavy[j])
    return found >= _HALF * len(ends) > 0 or sum(map(bool, opaque)) > _HALF * len(opaque)


def _other_inputs(a: Dataflow, b: Dataflow) -> bool:
    """A compiler keeps the names and the fixed sizes of the inputs of the file that it reads."""
    if not 0 < a.graph.level < b.graph.level or not b.graph.inputs:
        return False
    ours, theirs = a.graph.tensors, b.graph.tensors
    kept = [name for name in b.graph.inputs if name in a.graph.inputs]
    # The batch may have been changed in a copy of the file.
    return not kept or any(
        shapes_differ((ours[n].shape or ())[1:] or None, (theirs[n].shape or ())[1:] or None) for n in kept
    )

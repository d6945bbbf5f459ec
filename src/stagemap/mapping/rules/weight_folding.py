"""Undoing weight folding: an operation on constants has been multiplied into a neighbour's weights."""

from __future__ import annotations

from itertools import takewhile

from stagemap.mapping.dataflow.roles import Role
from stagemap.mapping.rule import Needs, Proposals, rule
from stagemap.mapping.state import Side, State

_FOLDABLE = (("affine",), ("bias",), ("add",), ("mul",))


@rule(Needs.EDGES)
def fold_into_weights(state: State) -> Proposals:
    """Put a BatchNorm, bias or scale into the convolution or product that took it in.

    Conv -> BatchNorm   ->   Conv
    Mul(q, scale) -> MatMul   ->   MatMul(alpha=scale)
    """
    for side in state.sides:
        flow = side.flow
        for i in side.unlinked(Role.COMPUTE):
            if len(flow.feeds[i]) == 1 and flow.steps[i].computes in _FOLDABLE and not flow.is_kernel(i):
                spelt = _kernel_that_adds(side, i)
                yield from side.pair(i, spelt or _host(side, i), "structure" if spelt else "folded")


def _kernel_that_adds(side: Side, i: int) -> list[int]:
    """A bias is not folded if the kernel behind its product begins with an addition that has no link."""
    flow, other = side.flow, side.other
    for j in side.counterparts(flow.down[i])[:1] if flow.steps[i].computes == ("bias",) else ():
        leading = len(list(takewhile("add".__eq__, other.flow.steps[j].ordered)))
        linked = sum(flow.steps[n].computes in (("add",), ("bias",)) for n in other.partners[j])
        follows = not set(other.flow.up[j]).isdisjoint(side.counterparts(flow.up[i]))
        if other.flow.is_kernel(j) and follows and leading > linked:
            return [j]
    return []


def _host(side: Side, i: int) -> list[int]:
    flow, other = side.flow, side.other.flow
    before, after = (
        [p for p in side.partners[near[0]] if other.heavy[p]] if len(near) == 1 else []
        for near in (flow.up[i], flow.down[i])
    )
    if before and len(flow.down[flow.up[i][0]]) > 1:
        before = []  # others need the producer's result as it is
    if flow.up[i] and not side.partners[flow.up[i][0]] and any(map(other.is_kernel, after)):
        return []  # the last step of an activation, say, which goes where its other steps go
    follows_directly = before and flow.role[flow.feeds[i][0][0]] is not Role.VIEW
    attends = any(other.category(p) == "attention" for p in after)
    if flow.steps[i].computes == ("mul",) and after and (attends or not follows_directly):
        return side.counterparts([flow.down[i][0]])[:1]
    return before if len(before) == 1 else []

"""Undoing weight folding: an operation on constants has been multiplied into a neighbour's weights."""

from __future__ import annotations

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
                yield from side.pair(i, _host(side, i), "folded")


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

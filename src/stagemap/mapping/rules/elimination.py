"""Reasons for the nodes that have no link. One that gets no reason either stays unknown."""

from __future__ import annotations

from stagemap.ir.roles import Dependence
from stagemap.mapping.dataflow.graph import Dataflow
from stagemap.mapping.dataflow.roles import Role
from stagemap.mapping.rule import Proposals, rule
from stagemap.mapping.state import State


@rule()
def needs_no_counterpart(state: State) -> Proposals:
    """A no-op, a constant, shape arithmetic or a reformat may exist in only one of the graphs.

    Relu -> Dropout   ->   Relu
    """
    for side in state.sides:
        for i in side.unlinked(Role.NOOP, Role.INSERTED, Role.STATIC, Role.QUANTIZE):
            yield side.excuse(i, _reason(side.flow, i))


def _reason(flow: Dataflow, i: int) -> str:
    if inserted := flow.nodes[i].hints.inserted:
        return inserted
    if flow.category(i) == "quantize" or flow.role[i] is Role.QUANTIZE:
        return "quantization"
    if flow.role[i] is Role.NOOP or flow.category(i) == "control":
        return "no-op"
    if flow.category(i) == "bookkeeping":
        return "bookkeeping"
    return "constant" if flow.depends[i] is Dependence.CONSTANT else "shape arithmetic"

"""Control flow that only one of the graphs has."""

from __future__ import annotations

from stagemap.mapping.dataflow.roles import Role
from stagemap.mapping.rule import Proposals, rule
from stagemap.mapping.state import State


@rule()
def lowered_to_a_branch(state: State) -> Proposals:
    """Link a branch or a loop that an exporter made to the operator that its body stands for.

    squeeze(x, 1)   ->   If(size == 1, then Squeeze, else Identity)
    """
    b = state.b
    bodies: dict[str, list[int]] = {}
    for j, node in enumerate(b.flow.nodes):
        if node.owner is not None and b.flow.role[j] is not Role.STATIC:
            bodies.setdefault(node.owner, []).append(j)
    for j in b.unlinked(Role.COMPUTE, Role.NOOP) if bodies else ():
        sources = b.counterparts(bodies.get(b.flow.nodes[j].name, ()))
        if len(sources) == 1 and state.a.flow.nodes[sources[0]].owner is None:
            yield from b.pair(j, sources, "structure", "matched")

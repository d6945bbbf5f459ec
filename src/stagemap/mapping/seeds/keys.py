"""Pairing nodes by a key that both graphs know them by, such as a weight or a module."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable

from stagemap.ir import ops
from stagemap.mapping.dataflow.primitives import overlap
from stagemap.mapping.dataflow.roles import Role
from stagemap.mapping.rule import Candidate, Proposals
from stagemap.mapping.state import Side, State


def unique_holders(state: State, keys: Callable[[Side, int], Iterable[Hashable]], evidence: str) -> Proposals:
    """Pair the computing nodes that hold the same key, unless either could go with another holder too."""
    a, b = state.sides
    holders: dict[Hashable, tuple[list[int], list[int]]] = {}
    for n, side in enumerate(state.sides):
        for i in side.flow.order:
            if side.flow.role[i] is Role.COMPUTE:
                for key in dict.fromkeys(keys(side, i)):
                    if key is not None:
                        holders.setdefault(key, ([], []))[n].append(i)
    for ours, theirs in holders.values():
        if not theirs or len(ours) * len(theirs) > 16:
            continue
        pairs = [(i, j) for i in ours for j in theirs if _compatible(state, i, j)]
        for i, j in pairs:
            only = sum(x == i or y == j for x, y in pairs) == 1
            if only and overlap(a.unclaimed[i], b.unclaimed[j])[0] and state.features.weights(i, j) >= 0:
                yield Candidate(i, j, evidence, "matched")


def _compatible(state: State, i: int, j: int) -> bool:
    a, b = state.a.flow, state.b.flow
    shared = overlap(a.steps[i].computes, b.steps[j].computes)[0]
    if a.heavy[i] and b.heavy[j]:
        return not ops.HEAVY.isdisjoint(shared) and state.features.weight_sizes(i, j) >= 0
    return bool(shared)

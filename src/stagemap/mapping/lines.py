"""Pairing the nodes that alignment left over by the source line that they record."""

from __future__ import annotations

from collections.abc import Hashable

from stagemap.ir import ops, stacks
from stagemap.mapping.flow import Part
from stagemap.mapping.pairing import Pairing, Side


def match_by_scope(pairing: Pairing, *parts: Part) -> None:
    """Pair, in order, the unlinked calls of one operator on one source line, if both sides have as many."""
    a, b = pairing.sides
    ours = _calls_by_scope(a, pairing.likeness.modules_a, parts)
    for key, theirs in _calls_by_scope(b, pairing.likeness.modules_b, parts).items() if ours else ():
        if len(ours.get(key, ())) == len(theirs):
            for i, j in zip(ours[key].values(), theirs.values(), strict=True):
                if a.flow.level[i] == b.flow.level[j] or Part.ASIDE is a.flow.part[i] is b.flow.part[j]:
                    pairing.link(i, j, "scope", "matched")


def match_by_line(pairing: Pairing) -> None:
    """Link the computing nodes left on a source line to the only dead end left on it in the program.

    An assignment to a slice is such a case: later nodes read the whole tensor, not the assignment.
    """
    a, b = pairing.sides
    ours: dict[Hashable, list[int]] = {}
    for i in a.unlinked(Part.COMPUTE):
        if a.flow.nodes[i].stack and not a.flow.down[i]:
            ours.setdefault(_line(a, pairing.likeness.modules_a, i), []).append(i)
    for j in b.unlinked(Part.COMPUTE) if ours else ():
        sources = ours.get(_line(b, pairing.likeness.modules_b, j), [])
        if len(sources) == 1:
            b.link(j, sources, "scope")


def _line(side: Side, modules: list[str | None], i: int) -> Hashable:
    return modules[i], stacks.signature(side.flow.nodes[i].stack)


def _calls_by_scope(
    side: Side, modules: list[str | None], parts: tuple[Part, ...]
) -> dict[Hashable, dict[str, int]]:
    """By scope and operator: the last node of each call that has no link."""
    nodes = side.flow.nodes
    linked = {node.hints.call for i, node in enumerate(nodes) if side.partners[i]}
    found: dict[Hashable, dict[str, int]] = {}
    for i in side.unlinked(*parts):
        node, hints = nodes[i], nodes[i].hints
        if hints.call and hints.call not in linked and node.stack and modules[i] is not None:
            key = modules[i], stacks.signature(node.stack), ops.primitives(hints.call_op or node.op)
            found.setdefault(key, {})[hints.call] = i
    return found

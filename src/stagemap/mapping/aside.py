"""The nodes off the data's path (constants, shape arithmetic, checks), and reasons for all that is left."""

from __future__ import annotations

from collections.abc import Hashable

from .. import ops, stacks
from .flow import CONSTANT, Part
from .judge import HUB
from .likeness import same_operator
from .pairing import Pairing, Side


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


def match_operands(pairing: Pairing) -> None:
    """Walk up from each link, pairing the constant and shape nodes that feed its two ends alike."""
    a, b = pairing.sides
    if next(a.unlinked(Part.ASIDE), None) is None:
        return
    ranks = a.flow.rank, b.flow.rank
    pending = [(i, j) for i, j in pairing.links if i < a.flow.count and j < b.flow.count]
    pending.sort(key=lambda pair: (ranks[0][pair[0]], ranks[1][pair[1]]))
    for i, j in pending:
        theirs = _operands(b, j)
        for x in _operands(a, i) if theirs else ():
            alike = (y for y in theirs if not b.partners[y] and _same_aside(pairing, x, y))
            if not a.partners[x] and (y := next(alike, None)) is not None:
                pairing.link(x, y, "structure", "matched")
                pending.append((x, y))


def _operands(side: Side, node: int) -> list[int]:
    flow, writers = side.flow, side.flow.graph.writers
    found = (w for name in flow.nodes[node].inputs[: 4 * HUB] for w in writers.get(name, ()))
    return [w for w in found if flow.part[w] is Part.ASIDE and not side.partners[w]]


def _same_aside(pairing: Pairing, i: int, j: int) -> bool:
    a, b = pairing.a.flow, pairing.b.flow
    x, y = a.nodes[i], b.nodes[j]
    if a.steps[i] != b.steps[j] and not (x.hints.call_op is None and same_operator(x, y)):
        return False
    if not x.inputs and not y.inputs and x.outputs and y.outputs:
        ours, theirs = a.graph.tensors[x.outputs[0]], b.graph.tensors[y.outputs[0]]
        return ours.value == theirs.value or x.name == y.name
    return pairing.likeness.shapes(a.shape[i], b.shape[j]) >= 0 and pairing.likeness.scopes(i, j) >= 0


def place_added(pairing: Pairing) -> None:
    """Of the nodes that a compiler added, a rank adapter is part of its layer, and a copy of its Concat."""
    a, b = pairing.sides
    if a.flow.graph.level == b.flow.graph.level:
        _pair_added(pairing)
        return
    for j in b.unlinked(Part.ADDED):
        hints = b.flow.nodes[j].hints
        served = b.flow.graph.index.get(hints.serves or "")
        if served is not None and b.flow.steps[j].after[:1] == ("reshape",):
            b.link(j, [i for i in b.partners[served] if a.flow.heavy[i]], "name", "matched")


def _pair_added(pairing: Pairing) -> None:
    """Two builds have the same reformat where both add one, on the same side, to layers that are linked."""
    a, b = pairing.sides

    def place(side: Side, i: int) -> tuple[int, bool] | None:
        served = side.flow.graph.index.get(side.flow.nodes[i].hints.serves or "")
        return None if served is None else (served, side.flow.rank[i] < side.flow.rank[served])

    theirs: dict[tuple[int, bool] | None, list[int]] = {}
    for j in b.unlinked(Part.ADDED):
        theirs.setdefault(place(b, j), []).append(j)
    for i in a.unlinked(Part.ADDED):
        if where := place(a, i):
            same = [
                j for p in a.partners[where[0]] for j in theirs.get((p, where[1]), ()) if not b.partners[j]
            ]
            a.link(i, same[:1], "position")


def explain(pairing: Pairing) -> None:
    """Give a reason to each unlinked node that needs no counterpart. The rest stay unknown."""
    for side in pairing.sides:
        flow = side.flow
        for i in side.unlinked(Part.NOOP, Part.ADDED, Part.ASIDE, Part.QUANTIZE):
            node = flow.nodes[i]
            if node.hints.inserted:
                side.reasons[i] = node.hints.inserted
            elif flow.category(i) == "quantize" or flow.part[i] is Part.QUANTIZE:
                side.reasons[i] = "quantization"
            elif flow.part[i] is Part.NOOP or flow.category(i) == "control":
                side.reasons[i] = "no-op"
            elif flow.category(i) == "bookkeeping":
                side.reasons[i] = "bookkeeping"
            else:
                side.reasons[i] = "constant" if flow.level[i] == CONSTANT else "shape arithmetic"

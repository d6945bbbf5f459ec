"""Scoring a candidate link between two computing nodes, given the links made so far."""

from __future__ import annotations

from typing import NamedTuple

from stagemap.mapping.flow import Flow, Sizes
from stagemap.mapping.likeness import same_operator
from stagemap.mapping.pairing import Pairing, Side
from stagemap.mapping.steps import Primitives, overlap
from stagemap.mapping.vetoes import vetoed

REACH = 5  # unlinked light nodes that the search may step over: enough for a spelt-out GELU
HUB = 24  # a node with more neighbours than this, such as a mask, says little about any of them


class Verdict(NamedTuple):
    score: float
    evidence: str
    doubtful: bool  # to be made only when nothing surer is left


class _Support(NamedTuple):
    agreeing: float  # neighbours whose counterparts are neighbours too, less for each node stepped over
    open: int  # neighbours that have no link yet
    against: int


def judge(pairing: Pairing, i: int, j: int) -> Verdict | None:
    """None where the link is impossible."""
    a, b = pairing.sides
    shared, rest_a, rest_b = overlap(a.left[i], b.left[j])
    if not shared or (i, j) in pairing.links:
        return None
    inside_a, inside_b = _used_up(a, i, rest_a), _used_up(b, j, rest_b)
    if vetoed(pairing, i, j, shared, inside_a, inside_b):
        return None
    score = _neighbours(pairing, i, j, inside_a, inside_b)
    if score is None:
        return None

    likeness, x, y = pairing.likeness, a.flow.nodes[i], b.flow.nodes[j]
    whole = inside_a and inside_b
    score += 2.0 * whole + same_operator(x, y) + 0.1 * min(len(shared), 5)
    shapes = likeness.output_shapes(i, j)
    if b.flow.steps[j].after and b.flow.is_kernel(j):  # it may end with the views behind the source
        shapes = max(shapes, likeness.shapes(_viewed_shape(a, i), b.flow.shape[j]))
    score += (2.0 if whole else 0.6) * shapes
    if a.flow.heavy[i] and b.flow.heavy[j]:
        size = likeness.weight_sizes(i, j)
        score += size if size >= 0 else -4.0
    comparable = a.flow.heavy[i] == b.flow.heavy[j] and (b.flow.heavy[j] or not b.flow.is_kernel(j))
    doubt = _skipping(pairing, i, j) if comparable else 0.0
    score -= 2.5 * doubt
    if whole:
        score += 0.4 * likeness.numbers(i, j)
    weights, scopes = likeness.weights(i, j), likeness.scopes(i, j)
    if b.flow.is_kernel(j) or (a.flow.heavy[i] and b.flow.heavy[j]):
        scopes = max(scopes, -0.2)  # a fused node has the scope of only one of its sources
    same_name = x.name == y.name or (x.hints.call is not None and x.hints.call == y.hints.call)
    same_tensor = not y.hints.invented_tensors and not set(x.outputs).isdisjoint(
        (*y.outputs, *y.hints.yields)
    )
    score += 4.0 * weights + 3.0 * scopes + 0.5 * same_name + 1.0 * same_tensor
    reasons = {"weights": weights > 0, "scope": scopes > 0, "name": same_name, "tensor": same_tensor}
    evidence = next((word for word, holds in reasons.items() if holds), "structure")
    return Verdict(score, evidence, doubt == 1 and evidence == "structure")


def nearest_linked(side: Side, start: int, neighbours: list[list[int]]) -> dict[int, int]:
    """The linked nodes at or beyond `start`, each with the number of nodes stepped over to reach it."""
    if side.partners[start]:
        return {start: 0}
    found: dict[int, int] = {}
    layer = [start]
    for steps in range(1, REACH + 1):
        further = [n for i in layer if not side.flow.heavy[i] for n in neighbours[i][:HUB]]
        layer = []
        for i in dict.fromkeys(further):
            if side.partners[i]:
                found.setdefault(i, steps)
            elif len(layer) < 4:
                layer.append(i)
        if not layer:
            break
    return found


def _skipping(pairing: Pairing, i: int, j: int) -> float:
    """From 0 to 1: the doubt that one was reached over a skip connection, and belongs to another block.

    There is none if both border on linked heavy work in the same way, before or after them.
    """
    a, b = pairing.sides
    if a.partners[i] or b.partners[j]:
        return 0.0
    doubt = 0.4
    for x, y in ((a.flow.last_heavy[i], b.flow.last_heavy[j]), (a.flow.next_heavy[i], b.flow.next_heavy[j])):
        if x is None or y is None:
            doubt = doubt if x is y else 1.0
        elif a.partners[x] and b.partners[y] and _next_to(a.flow, i, x) == _next_to(b.flow, j, y):
            return 0.0
        elif a.partners[x] or b.partners[y]:
            doubt = 1.0
    return doubt


def _next_to(flow: Flow, node: int, heavy: int) -> bool:
    return abs(flow.depth[heavy] - flow.depth[node]) <= 1


def _used_up(side: Side, node: int, rest: Primitives) -> bool:
    """Whether the whole node would lie inside its counterpart."""
    return not side.partners[node] and rest in ((), ("bias",))


def _neighbours(pairing: Pairing, i: int, j: int, inside_a: bool, inside_b: bool) -> float | None:
    """How well the links around the two nodes agree with this one. None if none of them does."""
    a, b = pairing.sides
    score, supported = 0.0, False
    for ours, theirs, upstream in ((a.flow.up, b.flow.up, True), (a.flow.down, b.flow.down, False)):
        next_a, next_b = ours[i], theirs[j]
        if upstream and a.flow.heavy[i] and b.flow.heavy[j] and len(next_a) != len(next_b):
            next_a, next_b = a.flow.operands(i), b.flow.operands(j)
        near_a = [nearest_linked(a, n, ours) for n in next_a[:HUB]]
        near_b = [nearest_linked(b, n, theirs) for n in next_b[:HUB]]
        sides = _support(a, near_a, j, near_b), _support(b, near_b, i, near_a)
        agreeing = max(support.agreeing for support in sides)
        supported = supported or agreeing > 0
        score += 3.0 * min(agreeing, 1) + 0.5 * min(max(agreeing - 1, 0), 2)
        # All the neighbours of a node that lies inside the other must be the other's too.
        for support, inside in zip(sides, (inside_a, inside_b), strict=True):
            if inside:
                score -= (
                    3.0 * support.against + 0.7 * support.open if upstream else 0.5 * bool(support.against)
                )
    if not supported:
        return None
    return score + _same_operand(pairing, i, j) + 0.3 * bool(a.partners[i] or b.partners[j])


def _support(side: Side, ours: list[dict[int, int]], other: int, theirs: list[dict[int, int]]) -> _Support:
    around = {other: 0}
    for near in theirs:
        for node, steps in near.items():
            around[node] = min(steps, around.get(node, steps))
    agreeing, still_open, against = 0.0, 0, 0
    for near in ours:
        gaps = [n + around[p] for node, n in near.items() for p in side.partners[node][:HUB] if p in around]
        if gaps:
            agreeing += 1.0 / (1 + 0.5 * min(gaps))
        elif 0 in near.values():
            against += 1
        else:
            still_open += 1
    return _Support(agreeing, still_open, against)


def _same_operand(pairing: Pairing, i: int, j: int) -> float:
    """A bonus for feeding linked nodes at the same position: only that tells a query from a key."""
    a, b = pairing.sides
    theirs = _entries(b, j)
    for x, position in _entries(a, i) if theirs else ():
        for y, other in theirs:
            if (x, y) not in pairing.links:
                continue
            if b.flow.is_kernel(y) and b.flow.category(y) == "attention":
                second = a.flow.last_heavy[x] in b.partners[y]
                if position + second == _role(b.flow, y, other):
                    return 0.3
            elif position == other and (len(a.flow.up[x]) == len(b.flow.up[y]) or not b.flow.is_kernel(y)):
                return 0.3
    return 0.0


def _role(flow: Flow, attention: int, position: int) -> int | None:
    """0 for the query, 1 for the key and 2 for the value. A kernel lists its mask anywhere among them."""
    up = flow.up[attention]
    projected = [n for n in up if flow.depth[n] == flow.depth[attention] - 1] if len(up) > 3 else up
    return projected.index(up[position]) if len(projected) == 3 and up[position] in projected else None


def _entries(side: Side, node: int) -> list[tuple[int, int]]:
    """The next nodes with several operands, each with the position at which this node's result enters."""
    up, down, found = side.flow.up, side.flow.down, []
    for consumer in down[node][:4]:
        last = node
        for _ in range(2):
            if len(up[consumer]) == 1 and len(down[consumer]) == 1:
                last, consumer = consumer, down[consumer][0]
        if 1 < len(up[consumer]) <= HUB:
            found.append((consumer, up[consumer].index(last)))
    return found


def _viewed_shape(side: Side, node: int) -> Sizes | None:
    """The shape that a node's result has once the views behind it are done."""
    flow = side.flow
    for _ in range(HUB):
        if len(flow.consumers[node]) != 1 or not flow.bypassed(flow.consumers[node][0]):
            break
        node = flow.consumers[node][0]
    return flow.shape[node]

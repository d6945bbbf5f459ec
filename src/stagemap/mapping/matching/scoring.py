"""Scoring a candidate link between two computing nodes, given the links made so far."""

from __future__ import annotations

from typing import NamedTuple

from stagemap.mapping.dataflow.graph import HUB, Dataflow, Sizes
from stagemap.mapping.dataflow.roles import Primitives, overlap
from stagemap.mapping.matching.constraints import Pair, violated
from stagemap.mapping.matching.features import same_operator
from stagemap.mapping.rule import Refusal
from stagemap.mapping.state import Side, State

REACH = 5  # unlinked light nodes that the search may step over: enough for a spelt-out GELU


class _Weights(NamedTuple):
    """What each feature adds to a score. A candidate needs 1 to be linked."""

    first_neighbour: float = 3.0  # on each side: a neighbour whose counterpart is a neighbour too
    more_neighbours: float = 0.5
    operand_elsewhere: float = -3.0  # an operand is linked to something that the other does not read
    operand_unlinked: float = -0.7
    consumer_elsewhere: float = -0.5
    same_operand_position: float = 0.3
    already_linked: float = 0.3
    one_to_one: float = 2.0  # the link would use up both nodes
    same_operator: float = 1.0
    shared_primitive: float = 0.1
    shape: float = 2.0
    shape_within_fusion: float = 0.6  # there the two results need not be the same tensor
    same_weight_size: float = 1.0
    other_weight_size: float = -4.0
    over_skip_connection: float = -2.5
    scalar_arguments: float = 0.4
    weight: float = 4.0
    scope: float = 3.0
    name: float = 0.5
    tensor_name: float = 1.0


WEIGHTS = _Weights()


class Score(NamedTuple):
    value: float
    evidence: str
    doubtful: bool  # to be linked only when nothing surer is left


class _Support(NamedTuple):
    agreeing: float  # neighbours whose counterparts are neighbours too, less for each node stepped over
    open: int  # neighbours that have no link yet
    against: int


def score(state: State, i: int, j: int) -> Score | Refusal:
    a, b = state.sides
    shared, rest_a, rest_b = overlap(a.unclaimed[i], b.unclaimed[j])
    if not shared or (i, j) in state.links:
        return Refusal(i, j, "the two have no unclaimed primitive in common")
    inside_a, inside_b = _used_up(a, i, rest_a), _used_up(b, j, rest_b)
    if reason := violated(Pair(a, i, b, j, shared, inside_a, inside_b)):
        return Refusal(i, j, reason)
    value = _neighbours(state, i, j, inside_a, inside_b)
    if value is None:
        return Refusal(i, j, "no neighbour of one is linked to a neighbour of the other")

    features, x, y, w = state.features, a.flow.nodes[i], b.flow.nodes[j], WEIGHTS
    whole, both_heavy, kernel = inside_a and inside_b, a.flow.heavy[i] and b.flow.heavy[j], y.hints.kernel
    value += w.one_to_one * whole + w.same_operator * same_operator(x, y)
    value += w.shared_primitive * min(len(shared), 5)
    shapes = features.output_shapes(i, j)
    if b.flow.steps[j].after and kernel:  # it may end with the views behind the source
        shapes = max(shapes, features.shapes(_viewed_shape(a, i), b.flow.shape[j]))
    value += (w.shape if whole else w.shape_within_fusion) * shapes
    if both_heavy:
        size = features.weight_sizes(i, j)
        value += w.same_weight_size * size if size >= 0 else w.other_weight_size
    comparable = a.flow.heavy[i] == b.flow.heavy[j] and (b.flow.heavy[j] or not kernel)
    doubt = _skipping(state, i, j) if comparable else 0.0
    value += w.over_skip_connection * doubt
    if whole:
        value += w.scalar_arguments * features.numbers(i, j)
    weights, scopes = features.weights(i, j), features.scopes(i, j)
    if kernel or both_heavy:
        scopes = max(scopes, -0.2)  # a fused node has the scope of only one of its sources
    same_name = x.name == y.name or (x.hints.call is not None and x.hints.call == y.hints.call)
    results = (*y.outputs, *y.hints.yields)
    same_tensor = not y.hints.invented_tensors and not set(x.outputs).isdisjoint(results)
    value += w.weight * weights + w.scope * scopes + w.name * same_name + w.tensor_name * same_tensor
    reasons = {"weights": weights > 0, "scope": scopes > 0, "name": same_name, "tensor": same_tensor}
    evidence = next((word for word, holds in reasons.items() if holds), "structure")
    return Score(value, evidence, doubt == 1 and evidence == "structure")


def _nearest_linked(side: Side, start: int, neighbours: list[list[int]]) -> dict[int, int]:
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


def _skipping(state: State, i: int, j: int) -> float:
    """From 0 to 1: the suspicion that one was reached over a skip connection, and lies in another block.

    It is 0 if both have a linked heavy node at the same distance, before or after them.
    """
    a, b = state.sides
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


def _next_to(flow: Dataflow, node: int, heavy: int) -> bool:
    return abs(flow.depth[heavy] - flow.depth[node]) <= 1


def _used_up(side: Side, node: int, rest: Primitives) -> bool:
    """Whether the whole node would lie inside its counterpart."""
    return not side.partners[node] and rest in ((), ("bias",))


def _neighbours(state: State, i: int, j: int, inside_a: bool, inside_b: bool) -> float | None:
    """How well the links around the two nodes agree with this one. None if none of them does."""
    a, b = state.sides
    value, supported, w = 0.0, False, WEIGHTS
    for ours, theirs, upstream in ((a.flow.up, b.flow.up, True), (a.flow.down, b.flow.down, False)):
        next_a, next_b = ours[i], theirs[j]
        if upstream and a.flow.heavy[i] and b.flow.heavy[j] and len(next_a) != len(next_b):
            next_a, next_b = a.flow.operands(i), b.flow.operands(j)
        near_a = [_nearest_linked(a, n, ours) for n in next_a[:HUB]]
        near_b = [_nearest_linked(b, n, theirs) for n in next_b[:HUB]]
        sides = _support(a, near_a, j, near_b), _support(b, near_b, i, near_a)
        agreeing = max(support.agreeing for support in sides)
        supported = supported or agreeing > 0
        value += w.first_neighbour * min(agreeing, 1) + w.more_neighbours * min(max(agreeing - 1, 0), 2)
        # If a node lies wholly inside the other, all its neighbours must be the other's too.
        for support, inside in zip(sides, (inside_a, inside_b), strict=True):
            if inside and upstream:
                value += w.operand_elsewhere * support.against + w.operand_unlinked * support.open
            elif inside:
                value += w.consumer_elsewhere * bool(support.against)
    if not supported:
        return None
    value += w.same_operand_position * _same_operand(state, i, j)
    return value + w.already_linked * bool(a.partners[i] or b.partners[j])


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


def _same_operand(state: State, i: int, j: int) -> bool:
    """Whether both feed linked nodes at the same position. Only that tells a query from a key."""
    a, b = state.sides
    theirs = _entries(b, j)
    for x, position in _entries(a, i) if theirs else ():
        for y, other in theirs:
            if (x, y) not in state.links:
                continue
            if b.flow.is_kernel(y) and b.flow.category(y) == "attention":
                second = a.flow.last_heavy[x] in b.partners[y]
                if position + second == _attention_operand(b.flow, y, other):
                    return True
            elif position == other and (len(a.flow.up[x]) == len(b.flow.up[y]) or not b.flow.is_kernel(y)):
                return True
    return False


def _attention_operand(flow: Dataflow, attention: int, position: int) -> int | None:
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

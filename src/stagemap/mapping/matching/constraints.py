"""Links that cannot be, however alike the two nodes are. A constraint's name is the reason for refusing."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from stagemap.ir import ops
from stagemap.mapping.dataflow.graph import Dataflow
from stagemap.mapping.dataflow.roles import Primitives
from stagemap.mapping.state import Side


class Pair(NamedTuple):
    """A candidate as constraints see it."""

    a: Side
    i: int
    b: Side
    j: int
    shared: Primitives  # what the link would stand for
    inside_a: bool  # all of the source would go into the target
    inside_b: bool


Constraint = Callable[[Pair], bool]  # True if the pair is impossible


def violated(pair: Pair) -> str | None:
    """The reason why the pair cannot be linked, if there is one."""
    for constraint in (*_SHARED, *pair.b.flow.dialect.constraints):
        if constraint(pair):
            return constraint.__name__.replace("_", " ")
    return None


def heavy_node_matched_by_light_work(pair: Pair) -> bool:
    """A heavy node's first link must be for its heavy work: a bias or a scale is found everywhere."""
    return ops.HEAVY.isdisjoint(pair.shared) and any(
        side.flow.heavy[node]
        and not side.partners[node]
        # A small product may have been lowered to a multiplication and a sum.
        and not ("sum" in pair.shared and ops.HEAVY.isdisjoint(side.unclaimed[node]))
        for side, node in ((pair.a, pair.i), (pair.b, pair.j))
    )


def products_in_sequence(pair: Pair) -> bool:
    """Products are merged side by side, never one after the other."""
    a, i, b, j = pair[:4]
    return a.flow.heavy[i] and b.flow.category(j) == "matmul" and a.flow.last_heavy[i] in b.partners[j]


def epilogues_of_different_layers(pair: Pair) -> bool:
    """Two fused layers each have their own activation. They can share only a residual addition."""
    a, i, b, j, shared = pair[:5]
    if not (ops.HEAVY.isdisjoint(shared) and _begins_heavy(a.flow, i) and _begins_heavy(b.flow, j)):
        return False
    return not ("add" in shared and set(a.partners[i]) & set(b.flow.up[j]))


def bias_far_from_its_product(pair: Pair) -> bool:
    """A kernel can take over a product's bias only if it reads that product."""
    a, i, b, j, shared = pair[:5]
    if shared != ("add",) or not a.flow.heavy[i] or a.flow.is_kernel(i) or not b.flow.is_kernel(j):
        return False
    return a.flow.category(i) in ops.HEAVY and not any(p in a.partners[i] for p in b.flow.up[j])


def norm_begun_in_its_second_half(pair: Pair) -> bool:
    """A kernel that takes a root before any sum ends a norm. Its later sums must be offered to it last."""
    a, i, b, j, shared = pair[:5]
    if "sum" not in shared or a.partners[i] or a.flow.category(i) != "norm" or not b.flow.is_kernel(j):
        return False
    return next((p for p in b.flow.steps[j].ordered if p in ("sum", "sqrt")), "") == "sqrt"


def operand_of_a_norm_behind_it(pair: Pair) -> bool:
    """What feeds a norm cannot be one of the steps that a kernel lists after that norm's sum."""
    a, i, b, j, shared = pair[:5]
    steps = b.flow.steps[j].ordered if b.flow.is_kernel(j) and b.flow.dialect.ordered_kernels else ()
    return "sum" in steps and shared[0] not in steps[: steps.index("sum")] and _feeds_norm(a.flow, i)


def not_an_epilogue(pair: Pair) -> bool:
    """Light work joins a layer that begins with a convolution or a product only if it follows that one."""
    a, i, b, j = pair[:4]
    return _no_epilogue(a, i, j) or _no_epilogue(b, j, i)


def against_the_data_flow(pair: Pair) -> bool:
    """The heavy nodes around one node are linked to places that the other does not lie between."""
    a, i, b, j = pair[:4]
    return _against_flow(a, i, j, pair.inside_a) or _against_flow(b, j, i, pair.inside_b)


_SHARED: tuple[Constraint, ...] = (
    heavy_node_matched_by_light_work,
    products_in_sequence,
    epilogues_of_different_layers,
    bias_far_from_its_product,
    norm_begun_in_its_second_half,
    operand_of_a_norm_behind_it,
    not_an_epilogue,
    against_the_data_flow,
)


def _feeds_norm(flow: Dataflow, i: int) -> bool:
    """Whether a pointwise node's result is normalised next, by one node or by a square and a mean."""
    if flow.category(i) != "elementwise" or any(flow.category(n) == "reduce" for n in flow.up[i]):
        return False
    squares = [n for n in flow.down[i][:8] if flow.steps[n].computes == ("mul",) and flow.up[n] == [i]]
    averaged = any(flow.category(mean) == "reduce" for n in squares for mean in flow.down[n])
    return averaged or any(flow.category(n) == "norm" for n in flow.down[i][:8])


def _begins_heavy(flow: Dataflow, node: int) -> bool:
    first = flow.steps[node].ordered[0] if flow.heavy[node] else None
    return first in ops.HEAVY and flow.category(node) != "attention"


def _no_epilogue(side: Side, node: int, other: int) -> bool:
    flow, partners = side.flow, side.other.partners[other]
    attends = side.other.flow.is_kernel(other) and side.other.flow.category(other) == "attention"
    if flow.heavy[node] or not (attends or _begins_heavy(side.other.flow, other)):
        return False
    if flow.category(node) == "norm" and "sum" in flow.steps[node].computes:
        return side.other.flow.is_kernel(other) and "sum" not in side.other.flow.steps[other].computes
    last = flow.last_heavy[node]
    if last is not None and not side.partners[last] and partners:
        return all(flow.depth[p] < flow.depth[last] for p in partners)  # other heavy work lies between
    return flow.next_heavy[node] in partners and flow.last_heavy[node] not in partners


def _against_flow(side: Side, node: int, other: int, inside: bool) -> bool:
    flow, depth = side.flow, side.other.flow.depth
    if not inside and (flow.heavy[node] or flow.is_kernel(node)):
        return False
    before, after = flow.last_heavy[node], flow.next_heavy[node]
    if before is not None and min((depth[p] for p in side.partners[before]), default=0) > depth[other]:
        return True
    if after is not None and (partners := side.partners[after]):
        if flow.is_kernel(node) and not set(partners).isdisjoint(side.other.flow.up[other]):
            return False  # the two have fused a residual addition into different branches
        return other not in partners and max(depth[p] for p in partners) < depth[other]
    return False

"""Links that cannot be, however alike the two nodes are."""

from __future__ import annotations

from stagemap.ir import ops
from stagemap.mapping.flow import Flow
from stagemap.mapping.pairing import Pairing, Side
from stagemap.mapping.steps import Primitives


def vetoed(pairing: Pairing, i: int, j: int, shared: Primitives, inside_a: bool, inside_b: bool) -> bool:
    """`shared` is what the link would stand for, and a node is inside if all of it would go there."""
    a, b = pairing.sides
    if not (_starts_well(a, i, shared) and _starts_well(b, j, shared)):
        return True
    if a.flow.heavy[i]:
        if b.flow.category(j) == "matmul" and a.flow.last_heavy[i] in b.partners[j]:
            return True  # products are merged side by side, never one after the other
        if ops.HEAVY.isdisjoint(shared) and _begins_heavy(a.flow, i) and _begins_heavy(b.flow, j):
            # Each has its own activation, unless they hold one residual addition in different branches.
            return not ("add" in shared and set(a.partners[i]) & set(b.flow.up[j]))
        if shared == ("add",) and not _adds_bias(pairing, i, j):
            return True
        if a.flow.category(i) == "attention" and _projects(b.flow, j, shared):
            return True
    if "sum" in shared and not a.partners[i] and a.flow.category(i) == "norm" and _ends_norm(b.flow, j):
        return True  # its first half must have the first choice of sums
    steps = b.flow.steps[j].ordered if b.flow.is_kernel(j) else ()
    if "sum" in steps and shared[0] not in steps[: steps.index("sum")] and _feeds_norm(a.flow, i):
        return True  # the kernel begins with that norm
    if _no_epilogue(a, i, j) or _no_epilogue(b, j, i):
        return True
    return _against_flow(a, i, j, inside_a) or _against_flow(b, j, i, inside_b)


def _starts_well(side: Side, node: int, shared: Primitives) -> bool:
    """A heavy node's first link must be for its heavy work: a bias or a scale is found everywhere."""
    if side.partners[node] or not side.flow.heavy[node]:
        return True
    return not ops.HEAVY.isdisjoint(shared) or ("sum" in shared and ops.HEAVY.isdisjoint(side.left[node]))


def _adds_bias(pairing: Pairing, i: int, j: int) -> bool:
    """A kernel can take over a product's bias only if it reads that product."""
    a, b = pairing.a, pairing.b.flow
    if not b.is_kernel(j) or a.flow.category(i) not in ops.HEAVY or a.flow.is_kernel(i):
        return True
    return any(p in a.partners[i] for p in b.up[j])


def _projects(flow: Flow, j: int, shared: Primitives) -> bool:
    """Whether a kernel applies a weight or a bias to one tensor, which attention never does."""
    return flow.is_kernel(j) and len(flow.feeds[j]) == 1 and set(shared) in ({"matmul"}, {"add"})


def _feeds_norm(flow: Flow, i: int) -> bool:
    """Whether a pointwise node's result is normalised next, by one node or by a square and a mean."""
    if flow.category(i) != "elementwise" or any(flow.category(n) == "reduce" for n in flow.up[i]):
        return False
    squares = [n for n in flow.down[i][:8] if flow.steps[n].computes == ("mul",) and flow.up[n] == [i]]
    averaged = any(flow.category(mean) == "reduce" for n in squares for mean in flow.down[n])
    return averaged or any(flow.category(n) == "norm" for n in flow.down[i][:8])


def _ends_norm(flow: Flow, j: int) -> bool:
    """Whether a kernel takes a root before it has summed anything."""
    return (
        flow.is_kernel(j) and next((p for p in flow.steps[j].ordered if p in ("sum", "sqrt")), "") == "sqrt"
    )


def _begins_heavy(flow: Flow, node: int) -> bool:
    return (
        flow.heavy[node] and flow.steps[node].ordered[0] in ops.HEAVY and flow.category(node) != "attention"
    )


def _no_epilogue(side: Side, node: int, other: int) -> bool:
    """Whether light work is no epilogue of the convolution or product with which `other` begins."""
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
    """Whether the heavy work around the node is linked to places that `other` does not lie between."""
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

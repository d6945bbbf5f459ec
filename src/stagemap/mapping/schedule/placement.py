"""Placing what no step of a schedule lists, between the steps that made its operands and that need it."""

from __future__ import annotations

from itertools import pairwise

from stagemap.ir import ops
from stagemap.mapping.dataflow.graph import Dataflow
from stagemap.mapping.dataflow.roles import UNLISTED, Role
from stagemap.mapping.rule import Needs, Proposals, rule
from stagemap.mapping.rules.qdq import reading_hosts
from stagemap.mapping.state import Side, State


@rule(Needs.SCHEDULE)
def unlisted_computation(state: State) -> Proposals:
    """Give a light node to the step that is likeliest to have done it without saying so.

    MatMul -> Add -> Gelu -> MatMul   ->   "first product", "second product"      both go to the first
    """
    a, target = state.a, state.b.flow
    if target.graph.is_unordered and next(state.b.unlinked(Role.COMPUTE), None) is not None:
        return  # any of the steps that name nothing may hold these nodes
    due = _due(a)
    for i in a.unlinked(Role.COMPUTE):
        if a.flow.heavy[i] or any(a.flow.heavy[p] and not a.partners[p] for p in a.flow.up[i]):
            continue
        made, used = _made(a, i), due[i]
        pointwise = a.flow.is_pointwise(i)
        free = a.flow.scales_operand(i) and not a.flow.reads_dequantized(a.flow.down[i][0])
        product = a.hosts(a.flow.down[i])[:1] if free else []
        if product and (used == product[0] or _lists_all(state, used)):
            yield from a.pair(i, product, "folded")
        elif made is not None and made == used:
            yield from a.pair(i, [made], "order", enclosed=True)
        elif a.flow.steps[i].computes == ("concat",) and not _is_open(target, made):
            if target.compiled:
                yield a.excuse(i, "written in place")
        elif hosts := _with_words_to_spare(state, i, made, used):
            yield from a.pair(i, hosts[:1], "order", spare=True, rivals=len(hosts) - 1)
        elif made is not None and pointwise and _takes_epilogue(a, made):
            yield from a.pair(i, [made], "order", epilogue=True)
        elif hosts := [j for j in _between(made, used) if _is_open(target, j)]:
            yield from a.pair(i, hosts[:1], "order", unlisted=True, rivals=len(hosts) - 1)
        elif made is None and a.flow.last_heavy[i] is not None:
            continue  # the schedule holds a part of the model, which begins behind this node
        elif used is not None and (pointwise or a.flow.steps[i].computes == ("pad",)):
            later = made is None or not pointwise or target.category(used) == "attention"
            yield from a.pair(i, [used if later or made is None else made], "order")


@rule(Needs.SCHEDULE)
def unlisted_movement(state: State) -> Proposals:
    """A Quantize goes to the step before it, a Dequantize to each that reads it, and a view to its like.

    Conv -> Q -> DQ -> Conv   ->   "first convolution" with Q, "second convolution" with DQ
    """
    a, target, flow = state.a, state.b.flow, state.a.flow
    due = _due(a)
    for i in flow.order:
        after = flow.steps[i].after
        if flow.role[i] is Role.QUANTIZE and "quantize" not in after:
            if not a.partners[i] or target.compiled:
                yield from a.pair(i, _dequantizing(a, i), "quantized")
        elif flow.role[i] in (Role.QUANTIZE, Role.VIEW) and not a.partners[i]:
            made, used = _made(a, _before_views(a, i) if flow.role[i] is Role.QUANTIZE else i), due[i]
            if flow.role[i] is Role.QUANTIZE and made is not None and made == used and target.heavy[made]:
                made = max(a.hosts(flow.up[i]), default=made)  # a product reads integers that are ready
            if (made is None and used is None) or (target.graph.is_unordered and not _follows_links(a, i)):
                continue
            if after == ("cast",) and not target.compiled:
                yield a.excuse(i, "cast")
                continue
            onward = made is None or (flow.role[i] is Role.VIEW and _goes_onward(a, i, made, used))
            host = used if onward and used is not None else made
            if flow.role[i] is Role.QUANTIZE and target.role[host or 0] is Role.INSERTED:
                continue  # a concatenation's copy gets integers, from an equal Quantize further up
            evidence = "quantized" if flow.role[i] is Role.QUANTIZE else "order"
            yield from a.pair(i, [host or 0], evidence, enclosed=made == used)
    yield from (state.b.excuse(j, "copy") for j in state.b.unlinked(Role.VIEW))


def _dequantizing(side: Side, i: int) -> list[int]:
    """The steps that read a Dequantize's integers: products, and others unless a step converts for them."""
    target, hosts = side.other.flow, []
    for n in side.linked_after(i):
        readers = [j for j in reading_hosts(side, n) if j < target.count]
        if side.flow.heavy[n]:
            hosts += readers
        elif not side.partners[i]:
            hosts += [j for j in readers if _may_dequantize(target, j)]
    return hosts


def _may_dequantize(target: Dataflow, j: int) -> bool:
    """A generated kernel would say so, and a copy converts nothing."""
    if not target.nodes[j].hints.invented_tensors or target.heavy[j] or target.category(j) == "pool":
        return target.role[j] is not Role.INSERTED
    listed = target.steps[j].listed
    return "dequantize" in listed or ("cast", "mul") in pairwise(listed) or any(p[0] == "?" for p in listed)


def _lists_all(state: State, j: int | None) -> bool:
    """Whether a generated kernel's name is whole, and all of it is accounted for."""
    target = state.b.flow
    return (
        j is not None
        and target.nodes[j].hints.invented_tensors
        and not (_is_open(target, j) or state.b.unclaimed[j])
    )


def _spells_work(target: Dataflow, j: int) -> bool:
    """Whether a step is a generated kernel, whose name lists what it does."""
    return target.nodes[j].hints.invented_tensors and bool(target.nodes[j].does)


def _with_words_to_spare(state: State, i: int, made: int | None, used: int | None) -> list[int]:
    """The generated kernels that list work which nothing accounts for. It may be this, spelt otherwise."""
    b = state.b
    steps = (j for j in _between(made, used) if j < b.flow.count and _spells_work(b.flow, j))
    spare = [
        j
        for j in steps
        if ops.HEAVY.isdisjoint(b.unclaimed[j]) and set(b.unclaimed[j]) - {"concat", UNLISTED}
    ]
    return [j for j in spare if j in (made, used) or not b.partners[j]]


def _made(side: Side, i: int) -> int | None:
    """The last step that made an operand."""
    return max(side.hosts(side.linked_before(i)), default=None)


def _follows_links(side: Side, i: int) -> bool:
    """Whether the nodes that make its operands are linked."""
    return all(side.partners[n] or n >= side.flow.count for n in side.flow.up[i])


def _before_views(side: Side, i: int) -> int:
    """A compiler quantises as early as it can, so that the views behind move less data."""
    flow = side.flow
    while flow.feeds[i] and flow.role[p := flow.feeds[i][0][0]] is Role.VIEW and len(flow.consumers[p]) == 1:
        i = p
    return i


def _due(side: Side) -> list[int | None]:
    """For each node, the first step that needs its result."""
    flow, count = side.flow, side.other.flow.count
    due: list[int | None] = [None] * len(flow.order)
    for i in reversed(flow.order):
        for c in flow.consumers[i]:
            step = min(side.partners[c]) if side.partners[c] else None if flow.heavy[c] else due[c]
            if step is not None and step < count and step < (count if (known := due[i]) is None else known):
                due[i] = step
    return due


def _between(made: int | None, used: int | None) -> range:
    """The steps that may hold a node, but no more than a few, so that the work stays linear."""
    if made is None:
        return range(0) if used is None else range(used, max(used - 16, -1), -1)
    return range(made, min(made + 16, made + 16 if used is None else used + 1))


def _is_open(target: Dataflow, j: int | None) -> bool:
    """Whether the step admits to doing more than it lists."""
    return j is not None and j < target.count and UNLISTED in target.steps[j].computes


def _takes_epilogue(side: Side, j: int) -> bool:
    target = side.other.flow
    # A step may be named after a product without its name telling any operator.
    product = target.category(j) != "attention" and any(side.flow.heavy[i] for i in side.other.partners[j])
    scale = target.is_kernel(j) and "affine" in target.steps[j].computes
    return product or scale or _is_open(target, j)


def _goes_onward(side: Side, i: int, made: int, used: int | None) -> bool:
    """Whether a view belongs with what follows: with the next view, or a step that lists its kind."""
    flow, target = side.flow, side.other.flow
    if used is None:
        return False
    if flow.role[flow.feeds[i][0][0]] is Role.VIEW and not target.heavy[made]:
        return False
    kind = flow.steps[i].after[0]
    return target.heavy[made] or kind not in target.steps[made].after

"""Mapping rules for what TensorRT does otherwise in its kernels than the source has it."""

from __future__ import annotations

from stagemap.ir.graph import element_count
from stagemap.ir.roles import Dependence
from stagemap.mapping.dataflow.graph import Dataflow, is_quantized
from stagemap.mapping.dataflow.primitives import UNLISTED
from stagemap.mapping.dataflow.roles import Role
from stagemap.mapping.matching.search import search
from stagemap.mapping.rule import Needs, Proposals, Refusal, rule
from stagemap.mapping.state import Side, State

# TensorRT ends a long kernel name with "Etc". Such a kernel may also hold these operations.
_UNSPELT = (
    *["add", "mul"] * 8,
    *["sum", "max", "exp", "select", "clip", "concat", "neg", "sqrt"] * 2,
    "isnan",
)


@rule(Needs.EDGES, Needs.KERNELS)
def rescaling_kernel(state: State) -> Proposals:
    """An integer product may leave the scaling of its result to a kernel of its own.

    DQ -> MatMul   ->   gemm -> __myl_Mul
    """
    a, b = state.sides
    flow = b.flow
    for j in b.unlinked(Role.COMPUTE):
        node = flow.nodes[j]
        if node.hints.cites or not node.hints.kernel or len(flow.up[j]) != 1 or flow.steps[j].after:
            continue
        product = flow.up[j][0]
        if flow.steps[j].ordered not in (("mul",), ("mul", "add")) or not flow.heavy[product]:
            continue
        sources = [i for i in b.partners[product] if a.flow.heavy[i]]
        scaled_anyway = any([a.flow.steps[n].computes for n in a.flow.down[i]] == [("mul",)] for i in sources)
        if any(map(is_quantized, flow.graph.inputs_of(flow.nodes[product]))) and not scaled_anyway:
            yield from b.pair(j, sources, "quantized")
            b.unclaimed[j] = () if sources else b.unclaimed[j]


@rule(Needs.EDGES, Needs.KERNELS)
def unlisted_operators(state: State) -> Proposals:
    """Let a kernel whose name is cut short take any light work, and search again.

    Add -> Mul -> Exp   ->   __myl_AddEtc
    """
    a, b = state.sides
    cut = [j for j in range(b.flow.count) if UNLISTED in b.unclaimed[j] and not b.flow.nodes[j].hints.cites]
    if not cut:
        return
    for j in cut:
        b.unclaimed[j] = tuple(sorted((*b.unclaimed[j], *_UNSPELT)))
    for i in range(a.flow.count):
        if a.partners[i]:
            a.unclaimed[i] = ()
    yield from search.propose(state)


@rule(Needs.KERNELS)
def reserve_scales(state: State) -> Proposals:
    """A product applies a factor on a query or a key for free, so no other kernel may claim that."""
    a, flow = state.a, state.a.flow
    yield from ()
    for i in a.unlinked(Role.COMPUTE):
        if flow.steps[i].computes == ("mul",) and len(flow.feeds[i]) == len(flow.consumers[i]) == 1:
            product = flow.consumers[i][0]
            scalar = all(element_count(tensor.shape) in (1, None) for tensor in flow.weights[i])
            plain = any(state.b.flow.category(j) == "matmul" for j in a.partners[product])
            if scalar and plain and len(flow.feeds[product]) > 1:
                a.unclaimed[i] = ()


@rule(Needs.EDGES, Needs.KERNELS)
def restore_order(state: State) -> Proposals:
    """Move an addition or a multiplication that went to a kernel which runs too early or too late.

        A -> Add -> B, with A and B in kernel 2 and the Add in kernel 1   ->   all three in kernel 2

    Kernels have many such steps, so a link to one is the likeliest to have slipped.
    """
    a, b = state.sides
    flow = a.flow
    for i in flow.order:
        if len(a.partners[i]) != 1 or flow.steps[i].computes not in (("add",), ("mul",)) or flow.is_kernel(i):
            continue
        j = a.partners[i][0]
        if not b.flow.is_kernel(j) or state.links[i, j].evidence in ("metadata", "name"):
            continue
        made, used = (
            [a.counterparts([n]) for n in near if a.partners[n]] for near in (flow.up[i], flow.down[i])
        )
        rank = b.flow.rank.__getitem__
        earliest = max((hosts[0] for hosts in made), key=rank, default=j)
        latest = min((hosts[-1] for hosts in used), key=rank, default=j)
        moved = sorted((earliest, j, latest), key=rank)[1]
        if moved != j and rank(earliest) <= rank(latest) and b.flow.is_kernel(moved):
            yield Refusal(i, j, "the kernel runs before an operand or after a consumer", retract=True)
            yield from a.pair(i, [moved], "structure")


@rule(Needs.EDGES, Needs.KERNELS)
def padding_kernels(state: State) -> Proposals:
    """Padding a product's operands, and cutting its result back to size, is part of that product.

    MatMul   ->   __myl_MoveReplConc -> gemm -> __myl_Slic
    """
    source, b, flow = state.a.flow, state.b, state.b.flow
    for product in (j for j in flow.order if flow.heavy[j] and flow.is_kernel(j)):
        helpers = [j for j, _ in flow.feeds[product] if _pads(b, j)]
        if helpers and len(helpers) < len(flow.feeds[product]):
            helpers += [j for j in flow.consumers[product] if _cuts(flow, j)]
        for j in helpers:
            if not flow.nodes[j].hints.cites:
                yield from b.pair(
                    j, [i for i in b.partners[product] if source.role[i] is not Role.VIEW], "padding"
                )


def _pads(side: Side, j: int) -> bool:
    steps = side.flow.steps[j]
    return "pad" in steps.after or (steps.ordered[-1:] == ("concat",) and "concat" in side.unclaimed[j])


def _cuts(flow: Dataflow, j: int) -> bool:
    steps = flow.steps[j]
    return (steps.before or steps.after)[:1] == ("slice",) or UNLISTED in steps.computes


@rule(Needs.EDGES, Needs.KERNELS, Needs.SHAPES)
def sized_tables(state: State) -> Proposals:
    """Positions and masks that depend on the input's size are computed by the first kernel to need them.

    Shape -> Range -> Gather(table) -> Add   ->   __myl_IotaGathAdd
    """
    a, b = state.sides
    flow, graph = a.flow, a.flow.graph
    for i in reversed(list(a.unlinked(Role.STATIC))):
        shape = flow.shape[i]
        if flow.depends[i] is not Dependence.SHAPE or shape is None or None not in shape:
            continue
        users = [r for name in flow.nodes[i].outputs for r in graph.readers.get(name, ())]
        for host in a.counterparts(users)[:1]:
            resizable = b.flow.is_kernel(host) and None in (b.flow.shape[host] or ())
            if resizable and not b.flow.nodes[host].hints.cites:
                yield from a.pair(i, [host], "structure")

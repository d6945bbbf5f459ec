"""Mapping rules for what TensorRT does otherwise in its kernels than the source has it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile

from stagemap.mapping.dataflow.graph import Dataflow, is_quantized
from stagemap.mapping.dataflow.roles import UNLISTED, Role, overlap
from stagemap.mapping.matching.search import search
from stagemap.mapping.rule import Needs, Proposals, Refusal, rule
from stagemap.mapping.state import Side, State

_OPERAND_STEPS = 4  # kernels that may prepare the operands of one product
# TensorRT ends a long kernel name with "Etc". Such a kernel may also hold these operations.
_UNSPELT = (
    *["add", "mul"] * 8,
    *["sum", "max", "exp", "select", "clip", "concat", "neg", "sqrt"] * 2,
    "isnan",
)


@rule(Needs.EDGES, Needs.KERNELS)
def reserve_rescaling(state: State) -> Proposals:
    """Keep the multiplication that scales an integer product from claiming one of the model's own.

    DQ -> MatMul -> Add -> Mul   ->   gemm -> __myl_MulAdd -> __myl_Mul
    """
    b = state.b
    for j, sources in _rescaling(state):
        if b.flow.steps[j].listed in (("mul",), ("mul", "add")) and len(sources) > 1:
            yield from b.pair(j, sources, "quantized")  # it scales all the merged products, and no more
            b.unclaimed[j] = ()
        else:
            b.unclaimed[j] = overlap(b.unclaimed[j], ("mul",))[1]


@rule(Needs.EDGES, Needs.KERNELS)
def rescaling_kernel(state: State) -> Proposals:
    """An integer product may leave the scaling of its result to the kernel behind it.

    DQ -> MatMul -> Add   ->   gemm -> __myl_MulAdd
    """
    a, b = state.sides
    for j, sources in _rescaling(state):
        continued = [i for i in sources if any(j in a.partners[n] for n in a.flow.down[i])]
        yield from b.pair(j, continued or sources, "quantized")


def _rescaling(state: State) -> Iterator[tuple[int, list[int]]]:
    """Each kernel that begins by multiplying an integer product's result, and that product's sources."""
    a, b = state.sides
    flow = b.flow
    for j in range(flow.count):
        first = [p for p in flow.steps[j].listed if p != "transpose"][:1]
        for product, _ in flow.feeds[j] if first == ["mul"] and not b.recorded[j] else ():
            if not flow.heavy[product] or flow.category(product) != "matmul":
                continue
            integer = any(map(is_quantized, flow.graph.inputs_of(flow.nodes[product])))
            sources = [i for i in b.partners[product] if a.flow.category(i) == "matmul"]
            readers = ([a.flow.steps[n].computes for n in a.flow.down[i]] for i in sources)
            scaled_anyway = any(steps == [("mul",)] for steps in readers)
            if integer and sources and not scaled_anyway:
                yield j, sources


@rule(Needs.EDGES, Needs.KERNELS)
def unlisted_operators(state: State) -> Proposals:
    """Let a kernel whose name is cut short take any light work, and search again.

    Add -> Mul -> Exp   ->   __myl_AddEtc
    """
    a, b = state.sides
    cut = [j for j in range(b.flow.count) if UNLISTED in b.unclaimed[j] and not b.recorded[j]]
    if not cut:
        return
    for j in cut:
        b.unclaimed[j] = tuple(sorted((*b.unclaimed[j], *_UNSPELT)))
    for i in range(a.flow.count):
        if a.partners[i]:
            a.unclaimed[i] = ()
    yield from search.propose(state)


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


@rule(Needs.KERNELS, Needs.ORDER)
def padding_kernels(state: State) -> Proposals:
    """Padding a product's operands, and cutting its result back to size, is part of that product.

    MatMul   ->   __myl_MoveReplConc -> gemm -> __myl_Slic
    """
    b, flow = state.b, state.b.flow
    working = [j for j in flow.order if flow.is_kernel(j) and flow.role[j] is not Role.STATIC]
    for n, j in enumerate(working):
        feeds, readers = [p for p, _ in flow.feeds[j]], flow.consumers[j]
        if flow.graph.is_schedule:
            feeds, readers = working[max(n - 1, 0) : n], working[n + 1 : n + 2]
        if flow.heavy[j] and flow.graph.is_schedule:
            # The other operand may be made between the padding and the product.
            since = takewhile(lambda p: not flow.heavy[p], reversed(working[max(n - _OPERAND_STEPS, 0) : n]))
            helpers = [p for p in since if _pads(b, p) and (p in feeds or not b.partners[p])]
            helpers += [c for c in readers if flow.steps[c].listed == ("slice",) and not b.partners[c]]
        elif flow.heavy[j]:
            helpers = [p for p in feeds if _pads(b, p)]
            if helpers and len(helpers) < len(feeds):
                helpers += [c for c in readers if _cuts(flow, c)]
        elif flow.category(j) == "norm":  # a library's norm wants a layout of its own
            helpers = [p for p in feeds if flow.nodes[p].does == ("Move",) and not b.partners[p]]
        else:
            continue
        for helper in helpers:
            if flow.nodes[helper].hints.invented_tensors and not b.recorded[helper]:
                yield from b.pair(helper, _served(b, j), "padding")


def _served(side: Side, j: int) -> list[int]:
    """The sources of a kernel's main work. An epilogue that its name spells is separate work."""
    source, steps = side.other.flow, side.flow.steps[j]
    if not side.flow.heavy[j]:
        modules = [source.nodes[i].module for i in side.partners[j] if source.category(i) == "norm"]
        return [i for i in side.partners[j] if modules and source.nodes[i].module == modules[0]]
    spelt = len(steps.computes) > 1
    light = (Role.VIEW, Role.COMPUTE) if spelt else (Role.VIEW,)
    return [i for i in side.partners[j] if source.heavy[i] or source.role[i] not in light]


def _pads(side: Side, j: int) -> bool:
    steps = side.flow.steps[j]
    return "pad" in steps.after or (steps.ordered[-1:] == ("concat",) and "concat" in side.unclaimed[j])


def _cuts(flow: Dataflow, j: int) -> bool:
    steps = flow.steps[j]
    return (steps.before or steps.after)[:1] == ("slice",) or UNLISTED in steps.computes


@rule(Needs.KERNELS)
def inlined_tables(state: State) -> Proposals:
    """Positions, masks and transposed weights are part of the first generated kernel that needs them.

    Range -> Gather(table) -> Add   ->   __myl_IotaGathAdd
    """
    a, b = state.sides
    flow, graph = a.flow, a.flow.graph
    for i in reversed(list(a.unlinked(Role.STATIC))):
        if flow.is_table(i):
            users = [r for name in flow.nodes[i].outputs for r in graph.readers.get(name, ())]
            # Each product transposes a shared weight for itself.
            products = [j for j in a.counterparts(users) if b.flow.heavy[j] and flow.category(i) == "view"]
            for host in products or a.counterparts(users)[:1]:
                if b.flow.nodes[host].hints.invented_tensors and not b.recorded[host]:
                    yield from a.pair(i, [host], "folded")

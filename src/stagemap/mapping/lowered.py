"""Work that a compiler spells otherwise in its kernels than the source does."""

from __future__ import annotations

from stagemap.ir.graph import element_count
from stagemap.mapping.flow import SHAPE, Flow, Part, is_quantized
from stagemap.mapping.pairing import Pairing, Side
from stagemap.mapping.steps import overlap

# What a kernel may do besides, whose name is cut short.
_UNSPELT = (
    *["add", "mul"] * 8,
    *["sum", "max", "exp", "select", "clip", "concat", "neg", "sqrt"] * 2,
    "isnan",
)


def link_rescaling(pairing: Pairing) -> None:
    """An integer product may leave the scaling of its result to a kernel of its own."""
    a, b = pairing.sides
    flow = b.flow
    for j in b.unlinked(Part.COMPUTE):
        node = flow.nodes[j]
        if node.hints.cites or not node.hints.kernel or len(flow.up[j]) != 1 or flow.steps[j].after:
            continue
        product = flow.up[j][0]
        if flow.steps[j].ordered not in (("mul",), ("mul", "add")) or not flow.heavy[product]:
            continue
        sources = [i for i in b.partners[product] if a.flow.heavy[i]]
        scaled_anyway = any([a.flow.steps[n].computes for n in a.flow.down[i]] == [("mul",)] for i in sources)
        if any(map(is_quantized, flow.graph.inputs_of(flow.nodes[product]))) and not scaled_anyway:
            b.link(j, sources, "quantized")
            b.left[j] = () if sources else b.left[j]


def respell(pairing: Pairing) -> bool:
    """Spell what is left of the source as a kernel would, and say whether that changed anything.

    A bias is an addition there, a small product a multiplication and a sum. This comes late, because
    a product usually adds its own bias, which must not take the next kernel's residual addition.
    """
    a, b = pairing.sides
    if not b.flow.compiled or a.flow.compiled:
        return False
    for i in range(a.flow.count):
        spelling: dict[str, tuple[str, ...]] = {"bias": ("add",)}
        if not a.partners[i]:
            spelling["matmul"] = ("mul", "sum")
        if a.left[i] and "exp" not in a.left[i]:
            a.left[i] = tuple(sorted(new for old in a.left[i] for new in spelling.get(old, (old,))))
            for j in a.partners[i]:
                _, a.left[i], b.left[j] = overlap(a.left[i], b.left[j])
    return True


def extend_cut_names(pairing: Pairing) -> bool:
    """Let the kernels whose names are cut short take any light work, and say whether there are such."""
    a, b = pairing.sides
    cut = [j for j in range(b.flow.count) if "?etc" in b.left[j] and not b.flow.nodes[j].hints.cites]
    if not cut or a.flow.compiled:
        return False
    for j in cut:
        b.left[j] = tuple(sorted((*b.left[j], *_UNSPELT)))
    for i in range(a.flow.count):
        if a.partners[i]:
            a.left[i] = ()
    return True


def reserve_scales(pairing: Pairing) -> None:
    """A product applies a factor on a query or a key for free, so no other kernel may claim that."""
    a, flow = pairing.a, pairing.a.flow
    if flow.compiled or not pairing.b.flow.compiled:
        return
    for i in a.unlinked(Part.COMPUTE):
        if flow.steps[i].computes == ("mul",) and len(flow.feeds[i]) == len(flow.consumers[i]) == 1:
            product = flow.consumers[i][0]
            scalar = all(element_count(tensor.shape) in (1, None) for tensor in flow.weights[i])
            plain = any(pairing.b.flow.category(j) == "matmul" for j in a.partners[product])
            if scalar and plain and len(flow.feeds[product]) > 1:
                a.left[i] = ()


def restore_order(pairing: Pairing) -> None:
    """Move an addition or a multiplication that was given to a kernel which runs too early or too late.

    Kernels have many such steps, so a link to one is the likeliest to have slipped.
    """
    a, b = pairing.sides
    flow = a.flow
    for i in flow.order:
        if len(a.partners[i]) != 1 or flow.steps[i].computes not in (("add",), ("mul",)) or flow.is_kernel(i):
            continue
        j = a.partners[i][0]
        if not b.flow.is_kernel(j) or pairing.links[i, j].evidence in ("metadata", "name"):
            continue
        made, used = (
            [a.counterparts([n]) for n in near if a.partners[n]] for near in (flow.up[i], flow.down[i])
        )
        rank = b.flow.rank.__getitem__
        earliest = max((hosts[0] for hosts in made), key=rank, default=j)
        latest = min((hosts[-1] for hosts in used), key=rank, default=j)
        moved = sorted((earliest, j, latest), key=rank)[1]
        if moved != j and rank(earliest) <= rank(latest) and b.flow.is_kernel(moved):
            pairing.unlink(i, j)
            a.link(i, [moved], "structure")


def link_padding(pairing: Pairing) -> None:
    """Padding a product's operands, and cutting its result back to size, is part of that product."""
    source, b, flow = pairing.a.flow, pairing.b, pairing.b.flow
    if source.compiled:
        return
    for product in (j for j in flow.order if flow.heavy[j] and flow.is_kernel(j)):
        helpers = [j for j, _ in flow.feeds[product] if _pads(b, j)]
        if helpers and len(helpers) < len(flow.feeds[product]):
            helpers += [j for j in flow.consumers[product] if _cuts(flow, j)]
        for j in helpers:
            if not flow.nodes[j].hints.cites:
                b.link(j, [i for i in b.partners[product] if source.part[i] is not Part.VIEW], "padding")


def _pads(side: Side, j: int) -> bool:
    steps = side.flow.steps[j]
    return "pad" in steps.after or (steps.ordered[-1:] == ("concat",) and "concat" in side.left[j])


def _cuts(flow: Flow, j: int) -> bool:
    steps = flow.steps[j]
    return (steps.before or steps.after)[:1] == ("slice",) or "?etc" in steps.computes


def link_tables(pairing: Pairing) -> None:
    """Positions and masks that depend on the input's size are computed by the first kernel to need them."""
    a, b = pairing.sides
    flow, graph = a.flow, a.flow.graph
    for i in reversed(list(a.unlinked(Part.ASIDE))):
        shape = flow.shape[i]
        if flow.level[i] != SHAPE or shape is None or None not in shape:
            continue
        users = [r for name in flow.nodes[i].outputs for r in graph.readers.get(name, ())]
        for host in a.counterparts(users)[:1]:
            resizable = b.flow.is_kernel(host) and None in (b.flow.shape[host] or ())
            if resizable and not b.flow.nodes[host].hints.cites:
                a.link(i, [host], "structure")

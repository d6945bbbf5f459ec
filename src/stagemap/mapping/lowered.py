"""Work that a compiler spells otherwise in its kernels than the source does."""

from __future__ import annotations

from .flow import Part, is_quantized
from .pairing import Pairing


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
        scaled_anyway = any(a.flow.steps[n].computes == ("mul",) for i in sources for n in a.flow.down[i])
        if any(map(is_quantized, flow.graph.inputs_of(flow.nodes[product]))) and not scaled_anyway:
            b.link(j, sources, "quantized")
            b.left[j] = () if sources else b.left[j]


def respell(pairing: Pairing) -> bool:
    """Spell what is left of the source as a kernel would, and say whether that changed anything.

    A bias is an addition there, a small product a multiplication and a sum. This comes late, because
    a product usually adds its own bias, which must not take the next kernel's residual addition.
    """
    a, b = pairing.sides
    if not any(node.hints.kernel for node in b.flow.nodes) or any(node.hints.kernel for node in a.flow.nodes):
        return False
    for i in range(a.flow.count):
        spelling: dict[str, tuple[str, ...]] = {"bias": ("add",)}
        if not a.partners[i]:
            spelling["matmul"] = ("mul", "sum")
        if a.left[i] and "exp" not in a.left[i]:
            a.left[i] = tuple(sorted(new for old in a.left[i] for new in spelling.get(old, (old,))))
    return True

"""Placing the views and quantisations that have no counterpart of their own."""

from __future__ import annotations

from .flow import Part, Sizes, is_quantized, sizes
from .grow import enclosing
from .pairing import Pairing, Side


def place_views(pairing: Pairing) -> None:
    for side in pairing.sides:
        for i in side.unlinked(Part.VIEW):
            if side.flow.is_kernel(i):
                side.reasons[i] = "copy"
                continue
            before, after = side.linked_before(i), side.linked_after(i)
            side.link(
                i, enclosing(side, before, after) or _view_hosts(pairing, side, i, before, after), "structure"
            )


def _view_hosts(pairing: Pairing, side: Side, i: int, before: list[int], after: list[int]) -> list[int]:
    """A view belongs to its producer if that one's counterpart ends after it, or else to what follows."""
    flow, other = side.flow, side.other.flow
    earlier = [
        p for p in side.counterparts(before[:1]) if p < other.count and other.part[p] is not Part.ASIDE
    ]
    later = [
        next((p for p in side.counterparts([n]) if other.part[p] is not Part.ASIDE), other.count)
        for n in after
    ]
    later = sorted({p for p in later if p < other.count}, key=other.rank.__getitem__)
    kind = flow.steps[i].after[0]
    if kind == "cast" and not any(map(other.is_kernel, earlier + later)):
        side.reasons[i] = "cast"
        return []
    if later and other.is_kernel(later[0]):
        later = later[:1]
    earlier = _last_on_the_way(pairing, side, i, earlier, later)
    if not earlier or not later:
        return earlier or later
    host = earlier[0]
    results = [sizes(tensor) for tensor in other.graph.outputs_of(other.nodes[host])]

    def is_result(shape: Sizes | None) -> bool:
        pairs = ((shape, result) if side.is_source else (result, shape) for result in results)
        return any(pairing.likeness.same_shape(*pair) for pair in pairs)

    if other.is_kernel(host):
        # A kernel's name lists the views that it really performs.
        ours, theirs = other.steps[host], other.steps[later[0]]
        if (kind in ours.after) != (kind in (theirs.before if theirs.computes else theirs.after)):
            return earlier if kind in ours.after else later
    if is_result(flow.input_shape(i)):
        merged = kind in other.steps[host].after and not other.steps[host].computes
        ambiguous = None in (flow.shape[i] or (None,)) and is_result(flow.shape[i])
        return earlier if merged and ambiguous and kind not in other.steps[later[0]].after else later
    if any(is_result(flow.shape[n]) for n in _run(side, i)):
        return earlier
    return earlier if kind in other.steps[host].after and kind not in other.steps[later[0]].after else later


def _last_on_the_way(pairing: Pairing, side: Side, i: int, hosts: list[int], later: list[int]) -> list[int]:
    """Of a producer's counterparts the last, or where they branch, the one that leads on like this view."""
    other = side.other.flow
    leading = [p for p in hosts if any(p in other.up[n] for n in later)] if len(hosts) > 1 else []
    if len(leading) > 1 and side.is_source:
        shape = side.flow.shape[_run(side, i)[-1]]
        return [max(reversed(leading), key=lambda p: pairing.likeness.shapes(shape, other.shape[p]))]
    return (leading or hosts)[-1:]


def _run(side: Side, start: int) -> list[int]:
    """The node and the unlinked views in a row behind it."""
    flow, run = side.flow, [start]
    while len(run) < 8 and len(flow.consumers[run[-1]]) == 1:
        following = flow.consumers[run[-1]][0]
        if side.partners[following] or not flow.bypassed(following):
            break
        run.append(following)
    return run


def place_quantizers(pairing: Pairing) -> None:
    """A compiler does a Quantize at the end of the layer before it, and a Dequantize in each reader."""
    for side in pairing.sides:
        flow, other = side.flow, side.other.flow
        for i in side.unlinked(Part.QUANTIZE):
            if flow.is_kernel(i):
                continue
            before, after = side.linked_before(i), side.linked_after(i)
            readers = [p for n in after for p in reading_hosts(side, n) if p < other.count]
            if "quantize" in flow.steps[i].after:
                hosts = _quantizing_hosts(side, before, after, readers)
            else:
                hosts = readers or [p for p in side.counterparts(before) if p < other.count][-1:]
            side.link(i, [p for p in hosts if can_hold_quantizer(side.other, p)], "quantized")


def can_hold_quantizer(side: Side, host: int) -> bool:
    node, graph = side.flow.nodes[host], side.flow.graph
    return node.hints.kernel or any(map(is_quantized, (*graph.inputs_of(node), *graph.outputs_of(node))))


def reading_hosts(side: Side, consumer: int) -> list[int]:
    """Where a consumer's work begins, or all of it for a product, whose scaling comes last."""
    partners = side.counterparts([consumer])
    if not side.flow.heavy[consumer]:
        return partners[:1]
    return [p for p in partners if p == partners[0] or side.other.flow.steps[p].ordered[:1] != ("add",)]


def _quantizing_hosts(side: Side, before: list[int], after: list[int], readers: list[int]) -> list[int]:
    other = side.other
    flow = other.flow
    earlier = [p for p in side.counterparts(before) if p < flow.count][-1:]
    if inside := enclosing(side, before, after):
        return inside
    for host in earlier:
        outputs = flow.graph.outputs_of(flow.nodes[host])
        spells = "quantize" in flow.steps[host].after or "?etc" in flow.steps[host].computes
        # The compiler may have moved it up, past a layer that works as well on integers.
        moved = [p for p, _ in flow.feeds[host] if flow.part[p] is Part.QUANTIZE and not other.partners[p]]
        own = [p for p in flow.consumers[host] if flow.part[p] is Part.QUANTIZE and not other.partners[p]]
        if own or (moved and not flow.heavy[host]):
            return (own or moved)[:1]
        if spells or not outputs or any(map(is_quantized, outputs)):
            return earlier
    for reader in readers:
        for p, _ in flow.feeds[reader]:
            if "quantize" in flow.steps[p].before and not other.partners[p]:
                return [p]
    return readers[:1] or earlier

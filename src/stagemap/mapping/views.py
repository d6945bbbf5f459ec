"""Placing the views that have no counterpart of their own."""

from __future__ import annotations

from stagemap.mapping.flow import Flow, Part, Sizes, sizes
from stagemap.mapping.grow import enclosing
from stagemap.mapping.judge import HUB
from stagemap.mapping.pairing import Pairing, Side


def place_views(pairing: Pairing) -> None:
    for side in pairing.sides:
        for i in side.unlinked(Part.VIEW):
            if side.flow.is_kernel(i):
                side.reasons[i] = "copy"
                continue
            if not side.other.flow.compiled and _cancels_out(side, i):
                side.reasons.update(dict.fromkeys(_run(side, i), "no-op"))
                continue
            before, after = side.linked_before(i), side.linked_after(i)
            side.link(
                i, enclosing(side, before, after) or _view_hosts(pairing, side, i, before, after), "structure"
            )


def _cancels_out(side: Side, start: int) -> bool:
    """Whether the unlinked views from here to the next link end where they began, moving nothing."""
    flow, run = side.flow, _run(side, start)
    shape = flow.input_shape(start)
    if shape is None or None in shape or shape != flow.shape[run[-1]]:
        return False
    return all(flow.part[i] is Part.NOOP or _keeps_order(flow, i) for i in run)


def _keeps_order(flow: Flow, i: int) -> bool:
    """Whether a view is a reshape, or a transposition that moves only axes of size one."""
    if flow.steps[i].after != ("transpose",):
        return flow.steps[i].after == ("reshape",)
    before, after = (
        [size for size in shape or () if size != 1] for shape in (flow.input_shape(i), flow.shape[i])
    )
    return before == after and flow.input_shape(i) != flow.shape[i]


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
    earlier = _last_on_the_way(pairing, side, i, earlier, later)
    if len(earlier) > 1:
        return earlier
    if later and other.is_kernel(later[0]):
        later = later[:1]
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
    """Of a producer's counterparts the last, or where they branch, those that lead on like this view."""
    other = side.other.flow
    above = _above(other, later) if len(hosts) > 1 else set()
    leading = [p for p in hosts if p in above]
    if len(leading) > 1 and side.is_source:
        run = _run(side, i)
        if len(side.flow.consumers[run[-1]]) > 1 and all(map(other.is_kernel, leading)):
            return leading
        shapes = [side.flow.shape[n] for n in run if side.flow.part[n] is not Part.QUANTIZE]
        return [max(reversed(leading), key=lambda p: pairing.likeness.shapes(shapes[-1], other.shape[p]))]
    return (leading or hosts)[-1:]


def _above(flow: Flow, nodes: list[int]) -> set[int]:
    """The nodes that feed these, directly or through views."""
    found: set[int] = set()
    for producer, _ in (feed for n in nodes[:HUB] for feed in flow.feeds[n][:HUB]):
        while producer not in found:
            found.add(producer)
            if flow.bypassed(producer) and flow.feeds[producer]:
                producer = flow.feeds[producer][0][0]
    return found


def _run(side: Side, start: int) -> list[int]:
    """The node and the unlinked views in a row behind it."""
    flow, run = side.flow, [start]
    while len(run) < 8 and len(flow.consumers[run[-1]]) == 1:
        following = flow.consumers[run[-1]][0]
        if side.partners[following] or not flow.bypassed(following):
            break
        run.append(following)
    return run

"""The nodes that a compiler added, and reasons for all that still has no link."""

from __future__ import annotations

from stagemap.mapping.flow import CONSTANT, Part
from stagemap.mapping.pairing import Pairing, Side


def place_added(pairing: Pairing) -> None:
    """Of the nodes that a compiler added, a rank adapter is part of its layer, and a copy of its Concat."""
    a, b = pairing.sides
    if a.flow.graph.level == b.flow.graph.level:
        _pair_added(pairing)
        return
    for j in b.unlinked(Part.ADDED):
        hints = b.flow.nodes[j].hints
        served = b.flow.graph.index.get(hints.serves or "")
        if served is not None and b.flow.steps[j].after[:1] == ("reshape",):
            b.link(j, [i for i in b.partners[served] if a.flow.heavy[i]], "name", "matched")


def _pair_added(pairing: Pairing) -> None:
    """Two builds have the same reformat where both add one, on the same side, to layers that are linked."""
    a, b = pairing.sides

    def place(side: Side, i: int) -> tuple[int, bool] | None:
        served = side.flow.graph.index.get(side.flow.nodes[i].hints.serves or "")
        return None if served is None else (served, side.flow.rank[i] < side.flow.rank[served])

    theirs: dict[tuple[int, bool] | None, list[int]] = {}
    for j in b.unlinked(Part.ADDED):
        theirs.setdefault(place(b, j), []).append(j)
    for i in a.unlinked(Part.ADDED):
        if where := place(a, i):
            same = [
                j for p in a.partners[where[0]] for j in theirs.get((p, where[1]), ()) if not b.partners[j]
            ]
            a.link(i, same[:1], "position")


def explain(pairing: Pairing) -> None:
    """Give a reason to each unlinked node that needs no counterpart. The rest stay unknown."""
    for side in pairing.sides:
        flow = side.flow
        for i in side.unlinked(Part.NOOP, Part.ADDED, Part.ASIDE, Part.QUANTIZE):
            node = flow.nodes[i]
            if node.hints.inserted:
                side.reasons[i] = node.hints.inserted
            elif flow.category(i) == "quantize" or flow.part[i] is Part.QUANTIZE:
                side.reasons[i] = "quantization"
            elif flow.part[i] is Part.NOOP or flow.category(i) == "control":
                side.reasons[i] = "no-op"
            elif flow.category(i) == "bookkeeping":
                side.reasons[i] = "bookkeeping"
            else:
                side.reasons[i] = "constant" if flow.level[i] == CONSTANT else "shape arithmetic"

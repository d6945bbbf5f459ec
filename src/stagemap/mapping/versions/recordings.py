"""The links between the steps of two recordings."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from stagemap.ir import stacks
from stagemap.ir.graph import Graph
from stagemap.ir.origins import Origin, own_origins, source_names
from stagemap.mapping.links import Alignment, Link, grouped
from stagemap.mapping.probability import UNFITTED
from stagemap.mapping.versions.lines import bodies, diff
from stagemap.mapping.versions.modules import paired_modules


def align_recordings(source: Graph, target: Graph) -> Alignment:
    """A step goes by its operator, its module and the lines that led to it, or else by its own line alone."""
    names = source_names([source, target])
    old, new = (own_origins(graph, names) for graph in (source, target))
    modules = dict(paired_modules((source, old), (target, new)))
    code = (bodies(dict.fromkeys(origin.stack for origin in side), ()) for side in (old, new))
    pairs = (pair for section in diff(*code) for pair in section.pairs)
    lines = {pair.a.location: pair.b.location for pair in pairs if pair.a and pair.b}

    def whole(origin: Origin) -> list[str | None]:
        return [stacks.location((frame,)) for frame in origin.stack if not stacks.is_framework(frame)]

    linked: dict[int, int] = {}
    places: Callable[[Origin], list[str | None]]
    for places in (whole, lambda origin: [stacks.location(origin.stack)]):
        taken = set(linked.values())
        theirs: dict[Hashable, list[int]] = grouped(
            ((target.nodes[j].op, each.module or "", *places(each)), j)
            for j, each in reversed(list(enumerate(new)))
            if j not in taken
        )
        for i, each in enumerate(old):
            now = (place and lines.get(place, "gone") for place in places(each))
            if i not in linked and (
                left := theirs.get((source.nodes[i].op, modules.get(each.module or ""), *now))
            ):
                linked[i] = left.pop()
    return Alignment([Link(i, j, "scope", "matched", UNFITTED["matched"]) for i, j in sorted(linked.items())])

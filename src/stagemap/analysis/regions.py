"""Cut two builds of one model into the smallest pieces that hold whole layers of both.

Layers that do the work of one source node belong together. Followed blindly, that rule welds a whole model
into one piece, because compilers repeat cheap nodes (a mask, a Q/DQ, a reshape) in many kernels. So only
nodes that compute, and that are computed in one place, tie layers together. A layer with no such node goes
along with one neighbour, and so can never be a bridge.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from stagemap.analysis.attribution import Part
from stagemap.analysis.builds import Build
from stagemap.ir import ops, work
from stagemap.ir.graph import Graph
from stagemap.ir.origins import common_module

_LIGHT = frozenset({"view", "quantize", "cast", "reformat", "shape", "constant", "bookkeeping"})
# A norm or a softmax may be cut into this many kernels. A node in more of them is being repeated.
_MOST_PIECES = 6
_SOURCE = 2  # marks a source node among the members of a set; 0 and 1 mark the builds' layers
_NOTABLE = 0.03  # of a region's time, from which its module must hold an operation
_MOST_NAMED = 4


@dataclass
class Region:
    layers: tuple[list[int], list[int]] = field(default_factory=lambda: ([], []))
    sources: list[int] = field(default_factory=list)  # empty for the layers that could not be placed


class Label(NamedTuple):
    name: str  # of the costliest source node
    module: (
        str | None
    )  # the innermost that holds its products or, unless they are half of it, all that is notable
    holds: str  # "max_pool2d + batch_norm + relu"


class _Sets:
    """Disjoint sets. networkx has them too, but takes longer to import than a comparison takes."""

    def __init__(self) -> None:
        self._above: dict[Hashable, Hashable] = {}

    def find(self, item: Hashable) -> Hashable:
        above = self._above
        while (parent := above.get(item, item)) != item:
            above[item] = above.get(parent, parent)
            item = above[item]
        return item

    def join(self, one: Hashable, other: Hashable) -> None:
        self._above[self.find(one)] = self.find(other)


class _Side:
    """One build, as seen from the source."""

    def __init__(self, build: Build, on: str) -> None:
        self.build, self.layers, self.parts = build, build.layers, build.parts(on)
        # An inserted layer stays with the one it serves, whatever it resembles elsewhere.
        self.follows = {i: served for i in self.layers if (served := build.served_by(i)) is not None}
        for i in self.follows:
            self.parts[i] = []
        self.workers: dict[int, list[int]] = defaultdict(list)  # source node -> the layers that do its work
        for i in self.layers:
            for part in self.parts[i]:
                if part.source is not None and not part.overhead:
                    self.workers[part.source].append(i)

    def repeats(self, source: int) -> bool:
        layers = self.workers.get(source, [])
        return len(layers) > 1 and (len(layers) > _MOST_PIECES or not _adjacent(self.build, layers))


def regions(on: str, a: Build, b: Build) -> list[Region]:
    """Every active layer of `a` and `b` in exactly one region of `on`."""
    source = a.lineage.graphs[on]
    sides = (_Side(a, on), _Side(b, on))
    used = sorted({node for side in sides for node in side.workers})
    binding = {node for node in used if _binds(source, node, sides)}
    sets, placed = _Sets(), set()
    for s, side in enumerate(sides):
        for layer, served in side.follows.items():
            sets.join((s, layer), (s, served))
        for layer in side.layers:
            shares = {part.source: part.share for part in side.parts[layer] if part.source is not None}
            ties = [node for node in shares if node in binding]
            if shares and not ties:
                ties = [max(shares, key=shares.__getitem__)]
            for node in ties:
                sets.join((s, layer), (_SOURCE, node))
                placed.add(node)
    for node in used:
        if node not in binding:
            _settle(node, sides, sets, claimed=node in placed)
    return _collect(sides, sets, sorted({*used, *placed}))


def described(on: str, a: Build, b: Build, found: Iterable[Region]) -> list[Label | None]:
    """What to call each region. Measured times decide, since a pool may cost more than its work suggests."""
    nodes, origins = a.lineage.graphs[on].nodes, a.lineage.origins(on)
    sides = [(build, build.parts(on)) for build in (a, b)]

    def label(region: Region) -> Label:
        if len(region.sources) == 1:
            only = region.sources[0]
            return Label(nodes[only].name, origins[only].module, nodes[only].op)
        shares = [_shares(*side, layers) for side, layers in zip(sides, region.layers, strict=True)]
        # A layer's division is an estimate, so the build that splits the region most knows it best.
        finest = max((0, 1), key=lambda s: shares[s][0])
        weight = {i: shares[finest][1].get(i, 0.0) for i in region.sources}
        products = [i for i in region.sources if ops.node_category(nodes[i]) in work.PRODUCTS]
        ranked = sorted(region.sources, key=lambda i: (-weight[i], i not in products))
        notable = [i for i in ranked if i in products or weight[i] >= _NOTABLE] or ranked[:1]
        computing = [i for i in ranked if i in notable or ops.node_category(nodes[i]) not in _LIGHT]
        operators = list(dict.fromkeys(nodes[i].op for i in computing))
        more = f" and {len(operators) - _MOST_NAMED} more" if operators[_MOST_NAMED:] else ""
        placed = products if sum(weight[i] for i in products) >= 0.5 else notable
        module = common_module([origins[i].module or "" for i in placed])
        return Label(nodes[ranked[0]].name, module, " + ".join(operators[:_MOST_NAMED]) + more)

    return [label(region) if region.sources else None for region in found]


def _shares(build: Build, parts: list[list[Part]], layers: list[int]) -> tuple[int, dict[int, float]]:
    """How many of the layers have a time for the source's work, and each source node's share of that."""
    working = [i for i in layers if not parts[i][0].overhead]
    times = {i: ms for i in working if i in build.timings and (ms := build.timings[i].ms("median"))}
    weights = times or dict.fromkeys(working, 1.0)
    total, shares = sum(weights.values()), defaultdict[int, float](float)
    for layer, weight in weights.items():
        for part in parts[layer]:
            if part.source is not None:
                shares[part.source] += part.share * weight / total
    return len(times), shares


def _binds(source: Graph, node: int, sides: Iterable[_Side]) -> bool:
    category = ops.node_category(source.nodes[node])
    if category in work.PRODUCTS:
        return True
    return category not in _LIGHT and not any(side.repeats(node) for side in sides)


def _settle(node: int, sides: tuple[_Side, _Side], sets: _Sets, *, claimed: bool) -> None:
    """Put a light or repeated source node with a layer that does its work.

    If some layer is there for this node alone, that brings it to where the other build does the same.
    """
    home = sets.find((_SOURCE, node))
    for s, side in enumerate(sides):
        layers = side.workers.get(node)
        if layers and not any(sets.find((s, layer)) == home for layer in layers):
            sets.join((_SOURCE, node), (s, layers[0]))
            if claimed or s == 0:
                return


def _adjacent(build: Build, layers: list[int]) -> bool:
    """Whether the layers hand their results to each other, perhaps through a reformat."""
    sets, members = _Sets(), set(layers)
    for layer in layers:
        for before in build.producers(layer):
            further = build.producers(before) if build.nodes[before].hints.inserted else ()
            for other in members.intersection((before, *further)):
                sets.join(layer, other)
    return len({sets.find(layer) for layer in layers}) == 1


def _collect(sides: tuple[_Side, _Side], sets: _Sets, sources: list[int]) -> list[Region]:
    found: dict[Hashable, Region] = defaultdict(Region)
    for node in sources:
        found[sets.find((_SOURCE, node))].sources.append(node)
    for s, side in enumerate(sides):
        for layer in side.layers:
            key = sets.find((s, layer))
            found[key if key in found else None].layers[s].append(layer)
    return list(found.values())

"""Two timed builds cut into pieces that can be compared. Each layer with a time is in exactly one.

Layers that need not exist go by the rule that names them. The others go region by region, so that no piece
rests on the division of a layer.
"""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from stagemap.analysis import builds, compare, noise, verdicts
from stagemap.analysis.builds import Build
from stagemap.analysis.findings.finding import Finding
from stagemap.ir import ops, work
from stagemap.ir.build import Tier

PYTHON = "Python"
_KINDS = {
    "attention": "attention", "conv": "convolutions", "matmul": "matrix products", "norm": "norms",
    "pool": "pooling", "resize": "resizing", "reduce": "reductions", "activation": "activations",
    "index": "indexing", "elementwise": "pointwise operations", "quantize": "Q/DQ", "view": "views",
    "cast": "casts", "reformat": "reformats", PYTHON: PYTHON,
}  # fmt: skip
_OTHER = "other layers"
# These say what layers are, and not why they are slower than in another build.
_NO_CAUSES = frozenset({"tiny_kernels", "opaque_region"})
# Without a verdict, a change counts if it is more than this share, and more than a tick of the timer.
_LEAST_CHANGE, _TICK_MS = 0.02, 0.0015


@dataclass
class Piece:
    """Layers of each build that do the same work, or that have the same cause."""

    layers: tuple[list[int], list[int]] = field(default_factory=lambda: ([], []))
    kinds: set[str] = field(default_factory=set)  # of the work: "convolutions"
    direction: int = 0  # 1 for a loss, -1 for a gain, and 0 for neither

    def swapped(self) -> Piece:
        return Piece(self.layers[::-1], self.kinds, -self.direction)

    def take(self, other: Piece) -> None:
        self.kinds |= other.kinds
        for own, more in zip(self.layers, other.layers, strict=True):
            own += more


class Pieces:
    """A `side` is 0 for the build `a`, and 1 for `b`."""

    def __init__(
        self,
        a: Build,
        b: Build,
        regions: Iterable[compare.Change],
        findings_of: Callable[[str], list[Finding]],
    ) -> None:
        self.builds = a, b
        self.judge = verdicts.Judge(a, b, builds.stat_for(None, a, b))
        self.times = [{i: row.ms(self.judge.stat) for i, row in build.timings.items()} for build in (a, b)]
        self.found: list[dict[str, Finding]] = [{}, {}]  # by rule, the most valuable first
        self.needless: dict[str, Piece] = defaultdict(Piece)  # by rule
        self.work: list[Piece] = []  # each of one kind
        self.unpaired = Piece()  # what only one of the profiles times
        self._rules: list[dict[int, set[str]]] = [defaultdict(set), defaultdict(set)]  # of work, by layer
        self._claimed: list[set[int]] = [set(), set()]
        for side, build in enumerate(self.builds):
            first = 0
            for stage in build.stages:
                for finding in findings_of(stage):
                    self._note(side, finding, [first + i for i in finding.nodes])
                first += len(build.lineage.graphs[stage].nodes)
        self._cut(regions)
        for piece in self.needless.values():
            self._direct(piece, self.verdict(piece))

    def swapped(self) -> Pieces:
        """The same pieces, from `b` to `a`."""
        other = copy.copy(self)
        other.builds = self.builds[::-1]
        other.judge = verdicts.Judge(*other.builds, self.judge.stat)
        other.times, other.found, other._rules = self.times[::-1], self.found[::-1], self._rules[::-1]
        other.needless = {rule: piece.swapped() for rule, piece in self.needless.items()}
        other.work, other.unpaired = [piece.swapped() for piece in self.work], self.unpaired.swapped()
        return other

    def time(self, side: int, piece: Piece) -> float:
        return sum(map(self.times[side].__getitem__, piece.layers[side]), 0.0)

    def verdict(self, piece: Piece) -> noise.Verdict | None:
        a, b = (self.judge.sum(side, dict.fromkeys(own, 1.0)) for side, own in enumerate(piece.layers))
        found = self.judge.difference(a, b)
        return found.verdict if found else None

    def cause(self, side: int, piece: Piece) -> str | None:
        """The first rule that names most of this work in one build, and none of it in the other."""
        if self._rules[side].keys().isdisjoint(piece.layers[side]):
            return None
        times: dict[str, float] = defaultdict(float)
        for i in piece.layers[side]:
            for rule in self._rules[side].get(i, ()):
                times[rule] += self.times[side][i]
        shared = {rule for i in piece.layers[1 - side] for rule in self._rules[1 - side].get(i, ())}
        half = self.time(side, piece) / 2
        return next((r for r in self.found[side] if times.get(r, 0) > half and r not in shared), None)

    def _direct(self, piece: Piece, verdict: noise.Verdict | None) -> Piece:
        a, b = self.time(0, piece), self.time(1, piece)
        is_slight = abs(b - a) <= max(_LEAST_CHANGE * min(a, b), _TICK_MS)
        piece.direction = 0 if verdict == "same" or (verdict is None and is_slight) else 1 if b > a else -1
        return piece

    def _note(self, side: int, finding: Finding, named: list[int]) -> None:
        layers = [i for i in named if self.times[side].get(i) and i not in self._claimed[side]]
        if not layers or finding.tier > Tier.SLOW or finding.rule in _NO_CAUSES:
            return
        self.found[side].setdefault(finding.rule, finding)
        if finding.tier == Tier.NEEDLESS:
            self._claimed[side].update(layers)
            self.needless[finding.rule].layers[side].extend(layers)
        else:
            for i in layers:
                self._rules[side][i].add(finding.rule)

    def _cut(self, regions: Iterable[compare.Change]) -> None:
        """Work that has no counterpart, or no known one, is compared by its kind."""
        pooled: dict[str, Piece] = defaultdict(Piece)
        for region in regions:
            piece, is_left_out, is_whole = Piece(), False, True
            for side, layers in enumerate((region.nodes_a, region.nodes_b)):
                own, times = [i for i in layers if i not in self._claimed[side]], self.times[side]
                piece.layers[side].extend(i for i in own if times.get(i))
                is_whole &= len(own) == len(layers)
                is_left_out |= bool(own and self.builds[side].gap) and not any(i in times for i in own)
            if is_left_out:
                self.unpaired.take(piece)
            elif region.sources and all(piece.layers):
                piece.kinds = {self._kind(piece)}
                self.work.append(self._direct(piece, region.verdict if is_whole else self.verdict(piece)))
            else:
                for side, own in enumerate(piece.layers):
                    for i in own:
                        pooled[_KINDS.get(self._category(side, i), _OTHER)].layers[side].append(i)
        for kind, piece in pooled.items():
            piece.kinds = {kind}
            self.work.append(self._direct(piece, self.verdict(piece)))

    def _category(self, side: int, layer: int) -> str:
        node = self.builds[side].nodes[layer]
        return PYTHON if node.is_python else ops.node_category(node)

    def _kind(self, piece: Piece) -> str:
        """That of a product, if there is one, and else that with the most time."""
        times: dict[str, float] = defaultdict(float)
        for side, layers in enumerate(piece.layers):
            for i in layers:
                times[self._category(side, i)] += self.times[side][i]
        products = [kind for kind in times if kind in work.PRODUCTS]
        main = min(products, key=ops.CATEGORIES.index) if products else max(times, key=times.__getitem__)
        return _KINDS.get(main, _OTHER)

"""A finding as users get it: its message, its place in the source, and its rank."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from stagemap.analysis import attribution, builds
from stagemap.ir import stacks
from stagemap.ir.build import Tier, counted
from stagemap.ir.graph import ROOT, Node

COLUMNS = {
    "rule": "text",
    "stage": "text",
    "nodes": "object",
    "module": "text",
    "time_ms": "float",
    "percent": "float",
    "message": "text",
    "location": "text",
}
# How much of what is at stake may be had, as a rule of thumb for the order: a needless layer goes away
# whole, and work only gets faster.
_LIKELY_GAIN = {Tier.NEEDLESS: 1.0, Tier.SLOW: 1 / 3, Tier.UNEXPLAINED: 1 / 4, Tier.CAVEAT: 1 / 4}
_UNPRICED = 2.0  # percent: the gain that a finding without a time is ranked as
_NAMED = 3
_LONGEST_NAME = 60


class Finding(NamedTuple):
    rule: str
    title: str
    stage: str
    nodes: tuple[int, ...]  # in the file's order
    module: str | None  # where most of the time is
    location: str | None
    time_ms: float | None  # at stake, which is not a promised saving
    percent: float | None
    where: str  # as `Place.words`, if it has layers
    observed: str  # what the rule saw in them
    advice: str  # its first sentence says what to try
    tier: Tier
    weight: float  # the part of the stage's time or, without a profile, of its estimated work

    @property
    def evidence(self) -> str:
        return f"{self.where}. {self.observed}" if self.where else self.observed

    @property
    def message(self) -> str:
        stake = _amount(self.time_ms, self.percent)
        return message(self.advice, stake and f"At stake: {stake}.", self.title, self.evidence)

    @property
    def rank(self) -> tuple[float, Tier, float]:
        """The most valuable has the least."""
        unpriced = 0.0 if self.tier == Tier.CAVEAT else _UNPRICED
        gain = unpriced if self.percent is None else self.percent * _LIKELY_GAIN[self.tier]
        return -gain, self.tier, -self.weight


def message(advice: str, stake: str, title: str, evidence: str) -> str:
    """What to try and what is at stake come first, since a table shows only the beginning."""
    action, reasons = first_sentence(advice)
    return " ".join(filter(None, (action, stake, reasons, f"{title}: {evidence}")))


def first_sentence(text: str) -> tuple[str, str]:
    """And the others."""
    first, stop, others = text.partition(". ")
    return first + stop.strip(), others


def duration(ms: float) -> str:
    """As the view writes it."""
    size, unit = (ms, "ms") if ms >= 0.9995 else (1000 * ms, "µs")
    return f"{size:.{0 if size >= 99.95 or not size else 1 if size >= 9.995 else 2}f} {unit}"


def _amount(ms: float | None, percent: float | None) -> str:
    share = "" if percent is None else f"{percent:.3g}%"
    return share if ms is None else f"{ms:.3g} ms" + (share and f" ({share})")


class Place(NamedTuple):
    module: str  # with most of the time
    location: str | None
    words: str  # "10 layers, all over the network"


def place(build: builds.Build, weights: Mapping[int, float]) -> Place:
    """Where these layers' time or work lies, by the attribution that `timings` has."""
    root = build.lineage.root(build.stages[0])
    locate, parts = attribution.locator(build.lineage, root), build.parts(root)
    modules: dict[str, float] = defaultdict(float)
    lines: dict[str, float] = defaultdict(float)
    homes = set()  # a ReLU that is fused into a convolution is not where that layer is
    for i, weight in weights.items():
        most = max(part.share for part in parts[i])
        for part in parts[i]:
            origin = locate(part.source, build.nodes[i])
            module = attribution.shorten(origin.module if origin else None)
            modules[module] += weight * part.share
            if part.share >= most / 10:
                homes.add(module)
            if origin and (line := stacks.location(origin.stack)):
                lines[line] += weight * part.share
    total = sum(modules.values())
    ranked = sorted(homes, key=lambda module: (-modules[module], module))
    words = counted(len(weights), "layer")
    if _is_everywhere(build, weights) and (ranked[0] == ROOT or modules[ranked[0]] < total / 2):
        words += " all over the network"
    elif ranked and ranked != [ROOT]:
        words += f" in {', '.join(ranked[:_NAMED])}" + (
            f" and {len(ranked) - _NAMED} more" if ranked[_NAMED:] else ""
        )
    largest = max(weights, key=weights.__getitem__)
    if len(weights) == 1:
        words += f" ({_spot(build, largest)})"
    elif largest in build.timings and weights[largest] > total * min(0.5, max(2 / len(weights), 0.1)):
        words += f"; the largest, with {weights[largest] / total:.0%}, is {_spot(build, largest)}"
    return Place(next(iter(ranked), ROOT), max(lines, key=lines.__getitem__, default=None), words)


def short_name(node: Node) -> str:
    half = _LONGEST_NAME // 2
    return node.name if len(node.name) <= _LONGEST_NAME else f"{node.name[:half]}…{node.name[-half:]}"


def _is_everywhere(build: builds.Build, layers: Mapping[int, float]) -> bool:
    """Whether each quarter of the layers, in the order in which they run, has one of these."""
    if len(layers) <= _NAMED or build.graph.is_unordered:
        return False
    return len({4 * n // len(build.layers) for n, i in enumerate(build.layers) if i in layers}) == 4


def _spot(build: builds.Build, layer: int) -> str:
    node, graph = build.nodes[layer], build.graph
    if node.is_python:
        return f"Python at {stacks.location(build.lineage.source_names.stack(node.stack)) or 'no known line'}"
    at_input, at_output = (
        not set(own).isdisjoint(ends)
        for own, ends in ((node.inputs, graph.inputs), (node.outputs, graph.outputs))
    )
    return short_name(node) + (", at the input" if at_input else ", at the output" if at_output else "")

"""One build of a model: a stage, or the several engines into which a compiler cut one program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from stagemap.analysis import attribution
from stagemap.ir.graph import Graph, Node
from stagemap.ir.profile import Timing

if TYPE_CHECKING:
    from stagemap.workspace.lineage import Lineage


class Build:
    """The layers of some stages, numbered straight through. Those of the first keep their own positions."""

    def __init__(self, lineage: Lineage, stages: Sequence[str]) -> None:
        self.lineage, self.stages = lineage, list(stages)
        self.graph = lineage.graphs[stages[0]]
        self.nodes: list[Node] = []
        self.layers: list[int] = []  # the copy of the network that ran
        self.timings: dict[int, Timing] = {}
        self.unmatched: list[Timing] = []
        self.is_timed = any(lineage.graphs[stage].profile for stage in stages)
        self._homes: list[tuple[Graph, int]] = []  # each layer's graph, and the number of its first layer
        for stage in stages:
            graph, first = lineage.graphs[stage], len(self.nodes)
            self.nodes += graph.nodes
            self.layers += [first + i for i in attribution.active_layers(graph)]
            self._homes += [(graph, first)] * len(graph.nodes)
            if graph.profile:
                self.timings.update((first + graph.index[row.name], row) for row in graph.profile.rows)
                self.unmatched += graph.profile.unmatched

    @property
    def rows(self) -> list[Timing]:
        """All of its profiles' rows, whether or not they name a layer."""
        return [*self.timings.values(), *self.unmatched]

    def parts(self, on: str) -> list[list[attribution.Part]]:
        """For each layer, its parts among the nodes of `on`."""
        return [found for stage in self.stages for found in attribution.parts(self.lineage, on, stage)]

    def producers(self, layer: int) -> list[int]:
        graph, first = self._homes[layer]
        return [first + writer for name in self.nodes[layer].inputs for writer in graph.writers.get(name, ())]

    def served_by(self, layer: int) -> int | None:
        """The layer that an inserted one is there for, where the file says."""
        (graph, first), hints = self._homes[layer], self.nodes[layer].hints
        return first + graph.index[hints.serves] if hints.inserted and hints.serves in graph.index else None

    def own(self, layers: Sequence[int]) -> tuple[int, ...]:
        """Those of the layers that belong to the first stage."""
        return tuple(layer for layer in layers if layer < len(self.graph.nodes))


def stages_of(lineage: Lineage, stage: str) -> list[str]:
    """The stage, then the others that make one build with it."""
    together = lineage.parts(stage)
    return [stage, *(other for other in together if other != stage)]


def whole(lineage: Lineage, stage: str, on: str | None = None) -> Build:
    """The build that a stage is part of. Seen from one of its own parts, the others have no place."""
    stages = stages_of(lineage, stage)
    return Build(lineage, [stage] if on in stages else stages)


def pair(lineage: Lineage, a: str, b: str, on: str | None = None) -> tuple[Build, Build]:
    """The builds to compare when these two stages are named."""
    if b in stages_of(lineage, a):
        return Build(lineage, [a]), Build(lineage, [b])
    return whole(lineage, a, on), whole(lineage, b, on)

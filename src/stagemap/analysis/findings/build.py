"""What the rules look at, and what they answer with."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from stagemap.analysis import attribution
from stagemap.ir import ops, work
from stagemap.ir.graph import Graph, Node, Tensor

if TYPE_CHECKING:
    from stagemap.workspace.lineage import Lineage


class Diagnosis(NamedTuple):
    layers: Sequence[int]
    title: str
    evidence: str
    advice: str
    extra_ms: float = 0.0  # at stake besides the layers' own time


class Build:
    """A stage that runs: an engine, or a graph that a runtime has optimised."""

    def __init__(self, lineage: Lineage, stage: str) -> None:
        self.lineage, self.stage = lineage, stage
        self.graph = graph = lineage.graphs[stage]
        self.nodes = graph.nodes
        self.on_gpu = graph.format == "tensorrt"
        self.category = [ops.node_category(node) for node in graph.nodes]
        # Those that launch work. A timed zero is a real zero, and a NoOp is free with or without a profile.
        self.layers = [
            i
            for i in attribution.active_layers(graph)
            if graph.times.get(i) != 0
            and self.category[i] not in ("bookkeeping", "constant")
            and not work.is_free_view(graph.nodes[i])
            and not self._prepares_weight(i)
            and i not in self.handed_back
        ]
        self.products = [i for i in self.layers if self.category[i] in work.PRODUCTS]

    def _prepares_weight(self, layer: int) -> bool:
        """Whether it only rearranges a weight, which is done once, ahead of time."""
        node = self.nodes[layer]
        if node.hints.kernel or layer in self.graph.times or self.category[layer] != "view":
            return False
        return self._data.isdisjoint(node.inputs)

    @cached_property
    def _data(self) -> set[str]:
        """The tensors that depend on an input."""
        found = set(self.graph.inputs)
        for node in self.nodes:
            if not found.isdisjoint(node.inputs):
                found.update(node.outputs)
        return found

    @cached_property
    def handed_back(self) -> set[int]:
        """The nodes that the source framework runs, and the conversions that serve them."""
        names = {node.name for node in self.nodes if node.hints.fallback}
        return {i for i, node in enumerate(self.nodes) if node.name in names or node.hints.serves in names}

    @cached_property
    def source(self) -> Graph | None:
        """The graph that the compiler was given, unless all we have is another build."""
        parent = self.lineage.parents[self.stage]
        graph = self.lineage.graphs[parent] if parent else None
        return graph if graph and graph.level < 2 else None

    @cached_property
    def sources(self) -> list[list[int]]:
        """For each layer, the nodes of `source` whose work it does, largest share first."""
        parent = self.lineage.parents[self.stage]
        if parent is None or self.source is None:
            return [[] for _ in self.nodes]
        return [
            [
                p.source
                for p in sorted(parts, key=lambda p: -p.share)
                if p.source is not None and not p.overhead
            ]
            for parts in attribution.parts(self.lineage, parent, self.stage)
        ]

    def source_nodes(self, layer: int) -> list[Node]:
        return [self.source.nodes[i] for i in self.sources[layer]] if self.source else []

    def primitives(self, layer: int) -> set[str]:
        return {primitive for name in self.nodes[layer].operators for primitive in ops.primitives(name)}

    def tactic(self, layer: int) -> str:
        return str(self.nodes[layer].attributes.get("TacticName") or "")

    def reads(self, layer: int) -> list[Tensor]:
        """The layer's inputs other than weights."""
        return [t for t in self.graph.inputs_of(self.nodes[layer]) if t.role != "weight"]

    def ends(self, layer: int) -> tuple[Tensor, Tensor]:
        """The first input and the first output; blank ones where the file does not list them."""
        node = self.nodes[layer]
        inputs, outputs = self.graph.inputs_of(node), self.graph.outputs_of(node)
        return inputs[0] if inputs else Tensor(""), outputs[0] if outputs else Tensor("")

    def before(self, layer: int) -> list[int]:
        return [
            i for name in self.nodes[layer].inputs for i in self.graph.writers.get(name, ()) if i != layer
        ]

    def after(self, layer: int) -> list[int]:
        return [
            i for name in self.nodes[layer].outputs for i in self.graph.readers.get(name, ()) if i != layer
        ]

    def nearest(
        self, layer: int, step: Callable[[int], list[int]], through: Iterable[str], hops: int = 4
    ) -> list[int]:
        """The layers met by stepping `before` or `after`, passing through those of the given categories."""
        passable, seen, front, met = set(through), {layer}, [layer], []
        for _ in range(hops):
            reached = [i for i in dict.fromkeys(i for at in front for i in step(at)) if i not in seen]
            seen.update(reached)
            met += [i for i in reached if self.category[i] not in passable]
            front = [i for i in reached if self.category[i] in passable]
        return met

    def beside(self, layer: int) -> list[int]:
        """The layers next to this one on either side, looking past a free reshape."""
        return [
            other
            for step in (self.before, self.after)
            for near in step(layer)
            for other in (step(near) if work.is_free_view(self.nodes[near]) else [near])
        ]

    def is_last(self, layer: int) -> bool:
        """Whether no convolution or product follows soon, as in a model's head."""
        return not self.nearest(layer, self.after, set(ops.CATEGORIES) - work.PRODUCTS - {"other"}, hops=12)

    def at_binding(self, layer: int) -> bool:
        node = self.nodes[layer]
        return not self._bindings.isdisjoint((*node.inputs, *node.outputs))

    @cached_property
    def _bindings(self) -> set[str]:
        return {*self.graph.inputs, *self.graph.outputs}

    def weight(self, layer: int) -> float:
        """The layer's time or, without a profile, its estimated work."""
        if self.graph.profile:
            return self.graph.times.get(layer, 0.0)
        return work.cost(self.graph, self.nodes[layer])

    def fraction(self, layers: Iterable[int]) -> float:
        return sum(map(self.weight, layers)) / self.total if self.total else 0.0

    @cached_property
    def total(self) -> float:
        return self.graph.profile.total_ms if self.graph.profile else sum(map(self.weight, self.layers))


def tally(items: Iterable[object], most: int = 3) -> str:
    """'8 × float16 to int8, 2 × float32 to int8', commonest first."""
    counts = Counter(map(str, items)).most_common()
    # After "9 × a", a bare "b" would read as if the 9 counted it too.
    shown = [item if counts[0][1] == 1 else f"{count} × {item}" for item, count in counts[:most]]
    return ", ".join(shown) + (f" and {len(counts) - most} more" if len(counts) > most else "")


def is_quantized(dtype: str | None) -> bool:
    return dtype != "bool" and (work.bits(dtype) or 32) <= 8


def is_float(dtype: str | None) -> bool:
    return dtype in ("float16", "bfloat16", "float32", "float64")

"""A stage that runs, as the rules of the findings see it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from stagemap.ir import ops, work
from stagemap.ir.advice import Advice
from stagemap.ir.graph import Graph, Node, Tensor
from stagemap.ir.roles import Dependence, dependences


class Build:
    """An engine, or any graph with times. Its layers go by their positions in `nodes`.

    `source` is the graph that the compiler was given, if that is at hand. `sources` lists for each layer
    the nodes of `source` whose work it does, largest share first.
    """

    def __init__(
        self,
        graph: Graph,
        advice: Advice,
        active: Sequence[int],
        source: Graph | None,
        sources: Sequence[Sequence[int]],
    ) -> None:
        self.graph, self.nodes, self.advice = graph, graph.nodes, advice
        self.active = active  # the layers of one copy of the network, where the file holds several
        self.source, self.sources = source, sources
        self.category = [ops.node_category(node) for node in graph.nodes]
        self.traits = [advice.traits(node) for node in graph.nodes]
        # Those that launch work. A timed zero is a real zero.
        self.layers = [
            i
            for i in active
            if graph.times.get(i) != 0
            and self.category[i] not in ("bookkeeping", "constant")
            and not self.is_free(i)
            and not self._prepares_weight(i)
            and i not in self.handed_back
        ]
        self.products = [i for i in self.layers if self.category[i] in work.PRODUCTS]
        # For rules of tier NEEDLESS: the layers that no earlier one has taken.
        self.unclaimed = list(self.layers)

    def is_free(self, layer: int) -> bool:
        """Whether it only gives memory another name or shape."""
        moves = self.category[layer] in ("view", "reformat")
        return work.is_free_view(self.nodes[layer]) or (moves and self.graph.times.get(layer) == 0)

    def _prepares_weight(self, layer: int) -> bool:
        """Whether it only works on weights or sizes, which a runtime does once, ahead of time."""
        if self.nodes[layer].hints.kernel or layer in self.graph.times or self.graph.is_schedule:
            return False
        return self.dependence[layer] != Dependence.DATA and self.category[layer] not in work.PRODUCTS

    @cached_property
    def dependence(self) -> list[Dependence]:
        return dependences(self.graph)

    @cached_property
    def handed_back(self) -> set[int]:
        """The nodes that the source framework runs, and the conversions that serve them."""
        names = {node.name for node in self.nodes if node.hints.fallback}
        return {i for i, node in enumerate(self.nodes) if node.name in names or node.hints.serves in names}

    def source_nodes(self, layer: int) -> list[Node]:
        return [self.source.nodes[i] for i in self.sources[layer]] if self.source else []

    def primitives(self, layer: int) -> set[str]:
        return {primitive for name in self.nodes[layer].operators for primitive in ops.primitives(name)}

    def is_reformat(self, layer: int) -> bool:
        return self.category[layer] == "reformat" or self.traits[layer].reformat

    def copies(self, layer: int) -> str | None:
        """`slice` or `concat`, if the layer is a copy that stands for one."""
        return self.traits[layer].copies or ("concat" if self.nodes[layer].hints.inserted == "copy" else None)

    def reads(self, layer: int) -> list[Tensor]:
        """The layer's inputs other than weights."""
        return [t for t in self.graph.inputs_of(self.nodes[layer]) if t.role != "weight"]

    def ends(self, layer: int) -> tuple[Tensor, Tensor]:
        """The first input and the first output; blank ones where the file does not list them."""
        node = self.nodes[layer]
        inputs, outputs = self.graph.inputs_of(node), self.graph.outputs_of(node)
        return inputs[0] if inputs else Tensor(""), outputs[0] if outputs else Tensor("")

    def before(self, layer: int) -> list[int]:
        """The layers that write its inputs, looking through free ones."""
        return self._walk(layer, downstream=False)[0]

    def after(self, layer: int) -> list[int]:
        """The layers that read its outputs, looking through free ones."""
        return self._walk(layer, downstream=True)[0]

    def _walk(self, layer: int, downstream: bool) -> tuple[list[int], list[str]]:
        """The first layers on that side that are not free, and the tensors on the way to them."""
        users = self.graph.readers if downstream else self.graph.writers
        seen, front, met, tensors = {layer}, [layer], list[int](), list[str]()
        for at in front:
            for name in self.nodes[at].outputs if downstream else self.nodes[at].inputs:
                tensors.append(name)
                for i in users.get(name, ()):
                    if i not in seen:
                        seen.add(i)
                        (front if self.is_free(i) else met).append(i)
        return met, tensors

    def memory_of(self, tensor: str) -> str:
        """The tensor that this one is a free view of, or else itself."""
        seen = {tensor}
        while len(writers := self.graph.writers.get(tensor, [])) == 1 and self.is_free(writers[0]):
            viewed = next(iter(self.nodes[writers[0]].inputs), tensor)
            if viewed in seen:
                break
            seen.add(tensor := viewed)
        return tensor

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

    def is_last(self, layer: int) -> bool:
        """Whether no convolution or product follows soon, as in a model's head."""
        return not self.nearest(layer, self.after, set(ops.CATEGORIES) - work.PRODUCTS - {"other"}, hops=12)

    def at_binding(self, layer: int) -> bool:
        """Whether it reads an input or writes an output of the model, perhaps through free layers."""
        return any(not self._bindings.isdisjoint(self._walk(layer, side)[1]) for side in (False, True))

    @cached_property
    def _bindings(self) -> set[str]:
        return {*self.graph.inputs, *self.graph.outputs}

    def conversions(self, layers: Iterable[int]) -> str:
        """' (2 × float32 to float16, linear to HWC8)', or nothing where the file gives no formats."""
        found = []
        for data, result in map(self.ends, layers):
            if data.dtype and result.dtype and data.dtype != result.dtype:
                found.append(f"{data.dtype} to {result.dtype}")
            elif data.layout and result.layout and data.layout != result.layout:
                found.append(f"{data.layout} to {result.layout}")
        return f" ({tally(found)})" if found else ""

    def precisions(self, layers: Iterable[int]) -> str:
        return " and ".join(sorted({self.nodes[i].precision or "an unknown type" for i in layers}))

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

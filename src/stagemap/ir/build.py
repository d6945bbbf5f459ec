"""What the findings work with: a stage that runs, and a tool's rules and wording for it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from stagemap.ir import coverage, ops, work
from stagemap.ir.conversions import conversion
from stagemap.ir.graph import Graph, Node, Tensor, element_count
from stagemap.ir.roles import Dependence, dependences


class Tier(IntEnum):
    NEEDLESS = 0  # layers that need not exist; each counts under one such rule only
    SLOW = 1  # work that might be faster
    UNEXPLAINED = 2  # slow layers that no rule of an earlier tier has named
    CAVEAT = 3  # how far the files can be believed


class Diagnosis(NamedTuple):
    """One finding as a rule states it. Without layers it is dropped, unless `always` is set."""

    layers: Sequence[int]
    title: str
    evidence: str  # whole sentences
    advice: str  # its first sentence says what to try, and reads well without the evidence
    extra_ms: float = 0.0  # at stake besides the layers' own time
    always: bool = False  # worth saying with no layers, or with next to no time at stake
    # Where in the source, if the rule knows better than the layers do.
    module: str | None = None
    location: str | None = None  # "model.py:12"
    percent: float | None = None  # of an inference, if the rule knows better than the profile's total does


class Rule(NamedTuple):
    """A check, which goes by its function's name. It answers with one diagnosis, several or None."""

    check: Callable[[Build], Diagnosis | Iterable[Diagnosis] | None]
    tier: Tier = Tier.SLOW


class Traits(NamedTuple):
    """What a tool's own attributes say of a layer, where the neutral fields of its node do not."""

    reformat: bool = False  # it only changes a tensor's type or layout
    quantizer: bool = False  # it only quantises or dequantises
    copies: str | None = None  # "slice" or "concat": it copies data that might have stayed in place
    activation: bool = False  # it ends with an activation
    attention: bool = False  # it is a fused attention kernel
    transfer: bool = False  # it copies between the host and a device
    opaque: bool = False  # it is many kernels, reported as one
    concurrent: bool = False  # it runs beside other layers, on a stream of its own


# What to try about these layers. None keeps the neutral advice.
Remedy = Callable[["Build", Sequence[int]], "str | None"]


@dataclass(frozen=True)
class Advice:
    wording: Mapping[str, str | Remedy] = field(default_factory=dict)  # by the name of a neutral rule
    rules: Sequence[Rule] = ()  # the tool's own; those of tier NEEDLESS choose before the neutral ones
    skips: frozenset[str] = frozenset()  # neutral rules that would be false or idle for this tool
    traits: Callable[[Node], Traits] = lambda node: Traits()
    fast_half: bool = False  # a build that has 8-bit kernels could run its other layers in 16 bits


_FEWEST_RUNS = 5
_MOST_AXES = 8
_SIZE_TYPES = ("int64", "int32", "bool")


class Build:
    """An engine, or any graph with times. Its layers go by their positions in `nodes`.

    `source` is the graph that the compiler was given, if that is at hand. `sources` lists for each layer
    the nodes of `source` whose work it does, largest share first, where the mapping is sure enough.
    `left_behind` are the nodes of `source` that the framework still runs itself, and `elsewhere_ms` is the
    time of the other engines, where a program was cut into several.
    """

    def __init__(
        self,
        graph: Graph,
        advice: Advice,
        active: Sequence[int],
        gap: coverage.Gap | None,
        source: Graph | None,
        sources: Sequence[Sequence[int]],
        left_behind: Sequence[int] = (),
        elsewhere_ms: float = 0.0,
    ) -> None:
        self.elsewhere_ms = elsewhere_ms
        self.graph, self.nodes, self.advice = graph, graph.nodes, advice
        self.active = active  # the layers of one copy of the network, where the file holds several
        self.source, self.sources, self.left_behind = source, sources, left_behind
        self.category = [ops.node_category(node) for node in graph.nodes]
        self.traits = [advice.traits(node) for node in graph.nodes]
        self.rows = {graph.index[row.name]: row for row in graph.profile.rows} if graph.profile else {}
        # The time of a launch or of a wait says nothing of a layer's own work.
        self.stat = graph.profile.stat if graph.profile else "mean"
        self.times = {i: row.ms(self.stat) for i, row in self.rows.items() if row.measures == "work"}
        self.in_ms = not graph.profile or graph.profile.in_ms  # otherwise the times are only shares
        self.gap = gap
        self.launches = [i for i, row in self.rows.items() if row.measures == "launch"]
        self.is_timed = len(self.times) > len(self.launches)
        # With so few runs, one stall makes any layer look slow.
        runs = (graph.profile and graph.profile.runs) or _FEWEST_RUNS
        self.is_steady = self.in_ms and runs >= _FEWEST_RUNS
        self.layers = [i for i in active if self._works(i) and i not in self.handed_back]
        self.products = [i for i in self.layers if self.category[i] in work.PRODUCTS]
        # The runner keeps these two. A rule of tier NEEDLESS chooses among the unclaimed layers.
        self.unclaimed = list(self.layers)
        self.explained: set[int] = set()  # named by a finding so far

    def _works(self, layer: int) -> bool:
        row = self.rows.get(layer)
        if self.category[layer] in ("bookkeeping", "constant") or self.is_free(layer):
            return False
        if row is not None:
            return row.time_ms != 0 and row.measures != "wait"
        if self.graph.level < 2:  # a source model's node without a time was fused or folded away
            return False
        return not self._prepares_weight(layer)

    def is_free(self, layer: int) -> bool:
        """Whether it only gives memory another name or shape."""
        moves = self.category[layer] in ("view", "reformat")
        return work.is_free_view(self.nodes[layer]) or (moves and self.times.get(layer) == 0)

    def _prepares_weight(self, layer: int) -> bool:
        """Whether it only works on weights or sizes, which a runtime can do once, ahead of time."""
        if self.nodes[layer].hints.kernel or self.graph.is_schedule:
            return False
        return self.dependence[layer] != Dependence.DATA and self.category[layer] not in work.PRODUCTS

    @cached_property
    def dependence(self) -> list[Dependence]:
        return dependences(self.graph)

    @cached_property
    def handed_back(self) -> set[int]:
        """The layers that fell back to another runtime or device, and the copies that serve them."""
        fallen = {i for i in self.active if self.nodes[i].hints.fallback and not self._computes_sizes(i)}
        if not fallen:
            return fallen
        names = {self.nodes[i].name for i in fallen}
        near = {j for i in fallen for j in (*self.before(i), *self.after(i))}
        return fallen | {
            i
            for i in self.active
            if self.nodes[i].hints.serves in names
            or (self.traits[i].transfer and (i in near or self.graph.is_schedule))
        }

    def _computes_sizes(self, layer: int) -> bool:
        """A runtime keeps such work on the host on purpose."""
        if not self.graph.is_schedule:
            return self.dependence[layer] != Dependence.DATA
        node = self.nodes[layer]
        inputs = self.graph.inputs_of(node) if self.category[layer] != "shape" else ()
        seen = (*inputs, *self.graph.outputs_of(node))
        return bool(seen) and all(
            (element_count(t.shape) or 0) <= _MOST_AXES and t.dtype in _SIZE_TYPES for t in seen
        )

    def source_nodes(self, layer: int) -> list[Node]:
        return [self.source.nodes[i] for i in self.sources[layer]] if self.source else []

    def primitives(self, layer: int) -> set[str]:
        return {primitive for name in self.nodes[layer].operators for primitive in ops.primitives(name)}

    def is_reformat(self, layer: int) -> bool:
        return self.traits[layer].reformat or conversion(self.graph, self.nodes[layer]) == "reformat"

    def copies(self, layer: int) -> str | None:
        """`slice` or `concat`, if the layer is a copy that stands for one."""
        return self.traits[layer].copies or ("concat" if self.nodes[layer].hints.inserted == "copy" else None)

    def reads(self, layer: int) -> list[Tensor]:
        """The layer's inputs other than weights, and what is made from weights alone."""
        return [t for t in self.graph.inputs_of(self.nodes[layer]) if not self.is_constant(t)]

    def is_constant(self, tensor: Tensor) -> bool:
        writers = self.graph.writers.get(tensor.name, ())
        made = bool(writers) and all(self.dependence[i] == Dependence.CONSTANT for i in writers)
        return tensor.role == "weight" or made

    def asked_to_quantize(self, layer: int) -> bool:
        """Whether both operands of its product are dequantised. With one, float arithmetic is meant."""
        node = self.nodes[layer]
        if not node.hints.kernel and _fed_by_dequantize(self.graph, node):
            return True
        products = (n for n in self.source_nodes(layer) if ops.node_category(n) in ops.HEAVY)
        return any(self.source and _fed_by_dequantize(self.source, product) for product in products)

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
        """Whether it is a head, whose width the task sets: it gives an output, or only decoding follows."""
        if self.at_output(layer):
            return True
        seen, front = {layer}, [(layer, False)]
        for at, is_decoded in front:
            for i in set(self.after(at)) - seen:
                seen.add(i)
                # After a softmax, a product with one result for each distribution takes its expectation.
                if self.category[i] in work.PRODUCTS and not (is_decoded and self._has_one_channel(i)):
                    return False
                if not self._picks_boxes(i):
                    front.append((i, is_decoded or {"exp", "sum"} <= self.primitives(i)))
        return True

    def _has_one_channel(self, layer: int) -> bool:
        shape = self.ends(layer)[1].shape or ()
        return len(shape) > 1 and shape[1 if self.category[layer] == "conv" else -1] == 1

    def _picks_boxes(self, layer: int) -> bool:
        """What follows, such as a detector's second stage, reads the boxes and not the head's channels."""
        node = self.nodes[layer]
        is_plugin = self.category[layer] == "other" and "nms" in f"{node.name} {node.attributes}".lower()
        return is_plugin or "nms" in self.primitives(layer)

    def at_binding(self, layer: int) -> bool:
        return self.at_input(layer) or self.at_output(layer)

    def at_input(self, layer: int) -> bool:
        """Whether it reads an input of the model, perhaps through free layers."""
        return not set(self._walk(layer, downstream=False)[1]).isdisjoint(self.graph.inputs)

    def at_output(self, layer: int) -> bool:
        return not set(self._walk(layer, downstream=True)[1]).isdisjoint(self.graph.outputs)

    def conversions(self, layers: Iterable[int]) -> str:
        """' (2 × float32 to float16, linear to HWC8)', or nothing where the file gives no formats."""
        found = []
        for data, result in map(self.ends, layers):
            if data.dtype and result.dtype and data.dtype != result.dtype:
                found.append(f"{data.dtype} to {result.dtype}")
            elif data.layout and result.layout and data.layout != result.layout:
                found.append(f"{data.layout} to {result.layout}")
            elif data.dtype and result.dtype and data.layout != result.layout:
                found.append(f"into {result.layout}" if result.layout else f"out of {data.layout}")
        return f" ({tally(found)})" if found else ""

    def precisions(self, layers: Iterable[int]) -> str:
        return " and ".join(sorted({self.nodes[i].precision or "an unknown type" for i in layers}))

    def weight(self, layer: int) -> float:
        """The layer's time or, without times of the work itself, its estimated work."""
        return self.times.get(layer, 0.0) if self.is_timed else work.cost(self.graph, self.nodes[layer])

    def fraction(self, layers: Iterable[int]) -> float:
        return sum(map(self.weight, layers)) / self.total if self.total else 0.0

    def percent(self, ms: float) -> float | None:
        """Of a whole inference, which the rows of a profile need not be."""
        profile = self.graph.profile
        whole = self.gap.whole_ms if self.gap else profile and profile.total
        return 100 * ms / (whole + self.elsewhere_ms) if whole else None

    @cached_property
    def total(self) -> float:
        """Of `weight`."""
        profile = self.graph.profile
        if profile and self.is_timed:
            return profile.total + self.elsewhere_ms
        return sum(map(self.weight, self.layers))


def tally(items: Iterable[object], most: int = 3) -> str:
    """'8 × float16 to int8, 2 × float32 to int8', commonest first."""
    counts = Counter(map(str, items)).most_common()
    # After "9 × a", a bare "b" would read as if the 9 counted it too.
    shown = [item if counts[0][1] == 1 else f"{count} × {item}" for item, count in counts[:most]]
    return ", ".join(shown) + (f" and {len(counts) - most} more" if len(counts) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _fed_by_dequantize(graph: Graph, node: Node) -> bool:
    return len(node.inputs) > 1 and all(_is_dequantized(graph, name) for name in node.inputs[:2])


def _is_dequantized(graph: Graph, tensor: str) -> bool:
    for _ in range(3):
        writers = graph.writers.get(tensor)
        if not writers:
            return False
        writer = graph.nodes[writers[0]]
        if ops.node_category(writer) != "view" or not writer.inputs:
            return "dequantize" in ops.primitives(writer.op)
        tensor = writer.inputs[0]
    return False

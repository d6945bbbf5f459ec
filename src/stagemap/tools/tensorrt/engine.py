"""Assemble an engine's graph from its list of layers, and find the layer that each inserted one is for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from stagemap.errors import StagemapError
from stagemap.ir.file import File
from stagemap.ir.graph import Graph, Node, Tensor
from stagemap.tools.common import limits
from stagemap.tools.common.names import Namer
from stagemap.tools.tensorrt import flags, grammar, layers, tensors

Layer = dict[str, Any]
_LONGEST_CHAIN = 16  # of inserted layers in a row; a loop's may go round for ever


@dataclass(frozen=True)
class Listing:
    """How a file lists an engine."""

    names_only: bool = False
    closed_regions: bool = False  # a compiled region is one layer, though a profile times its kernels
    typed_bindings: bool = False  # as only the releases without flags for precision write them
    optimization_profiles: int = 1


def listing_of(graph: Graph) -> Listing:
    return graph.details if isinstance(graph.details, Listing) else Listing()


def build(
    entries: Sequence[Layer], bindings: Sequence[Layer], file: File, *, closed_regions: bool = False
) -> Graph:
    """`entries` and `bindings` are as in the inspector's JSON; each has at least a Name."""
    limits.check_nodes(len(entries), file.name)
    if not entries:
        raise StagemapError(f"{file.name} lists no layers. Export it again with {flags.EXPORT_LAYERS}.")
    nodes, names = (list(column) for column in zip(*map(layers.read, entries), strict=True))
    _assign_variants(nodes, names)
    _separate_regions(nodes, names)
    namer = Namer(node.name for node in nodes)
    for node in nodes:
        node.name = namer.unique(node.name or node.op)

    bound = [str(binding["Name"]) for binding in bindings]
    known = tensors.collect(nodes, bound)
    for binding in bindings:
        _describe_binding(known, binding)
    # The copies of the network for further optimisation profiles share the first one's inputs and outputs.
    ends = [name for name in bound or known if name in known and grammar.profile_of(name) is None]
    listing = Listing(
        names_only=not any("LayerType" in entry for entry in entries),
        closed_regions=closed_regions,
        typed_bindings=any("IOMode" in binding for binding in bindings),
        optimization_profiles=len({node.hints.variant for node in nodes}),
    )
    graph = Graph(
        "tensorrt",
        file,
        nodes,
        known,
        inputs=tuple(name for name in ends if known[name].role == "input"),
        outputs=tuple(name for name in ends if known[name].role == "output"),
        level=3,
        details=listing,
    )
    _assign_served(graph, names)
    return graph


def _assign_variants(nodes: list[Node], names: list[grammar.Name]) -> None:
    """Find each layer's optimisation profile. Generated names have no tag, and go by region and order."""
    tags = [next(filter(None, map(grammar.profile_of, (n.name, *n.outputs, *n.inputs))), None) for n in nodes]
    by_region = {
        name.region: tag for name, tag in zip(names, tags, strict=True) if tag and name.region is not None
    }
    variant = 0
    for node, name, tag in zip(nodes, names, tags, strict=True):
        variant = tag or (name.region is not None and by_region.get(name.region)) or variant
        if variant:
            node.hints = replace(node.hints, variant=variant)


def _separate_regions(nodes: list[Node], names: list[grammar.Name]) -> None:
    """Where regions number their own tensors afresh, equal names must not join two regions."""
    namer = Namer(tensor for node in nodes for tensor in (*node.inputs, *node.outputs))
    latest: dict[str, tuple[int, str]] = {}  # the region that last wrote each name, and its name there
    for node, name in zip(nodes, names, strict=True):
        if name.region is None:
            continue
        for tensor in node.output_views or ():
            if tensor.name.startswith("__my") and latest.get(tensor.name, (None,))[0] != name.region:
                latest[tensor.name] = name.region, namer.unique(tensor.name)
        for tensor in (*(node.input_views or ()), *(node.output_views or ())):
            if tensor.name in latest:
                tensor.name = latest[tensor.name][1]
        node.inputs = tuple(tensor.name for tensor in node.input_views or ())
        node.outputs = tuple(tensor.name for tensor in node.output_views or ())


def _describe_binding(known: dict[str, Tensor], binding: Layer) -> None:
    """An `I/O Tensors` entry states what a bare binding's name leaves to be inferred."""
    mode = str(binding.get("IOMode", "")).lower()
    if not mode.endswith(("input", "output")):
        return
    stated = tensors.view(binding, "input" if mode.endswith("input") else "output")
    tensor = known.setdefault(stated.name, stated)
    tensor.role, tensor.dtype = stated.role, stated.dtype or tensor.dtype
    if stated.shape is not None:
        tensor.shape = stated.shape


def _assign_served(graph: Graph, names: list[grammar.Name]) -> None:
    """Set `hints.serves`: to the layer that the name tells, else along the data, else by order."""
    finder = _Finder(graph, names)
    for i, name in enumerate(names):
        if name.helper and (served := finder.served_by(i)) is not None:
            node = graph.nodes[i]
            node.hints = replace(node.hints, serves=graph.nodes[served].name)


class _Finder:
    def __init__(self, graph: Graph, names: list[grammar.Name]) -> None:
        self.graph, self.names = graph, names
        self.by_name: dict[tuple[int, str], int] = {}
        for i, node in enumerate(graph.nodes):
            self.by_name[node.hints.variant, grammar.without_profile(node.name)] = i
        for i, node in enumerate(graph.nodes):
            for part in names[i].parts:
                self.by_name.setdefault((node.hints.variant, part), i)
        order = range(len(names))
        self.nearest = {"after": self._last_worker(order), "before": self._last_worker(order[::-1])}

    def served_by(self, start: int) -> int | None:
        position, seen = start, {start}
        side = None
        while (helper := self.names[position].helper) and len(seen) < _LONGEST_CHAIN:
            side = helper.side if helper.beside or side is None else side
            options = [*self._named(position, helper.beside, side), *self._along_data(position, side)]
            following = next((i for i in options if i not in seen), None)
            if following is None:
                break
            position = following
            seen.add(position)
        return self._by_order(start) if self.names[position].helper else position

    def _named(self, position: int, name: str | None, side: grammar.Side) -> list[int]:
        # Names may repeat, so a neighbour of that name comes before any other layer.
        nodes = self.graph.nodes
        near = [i for i in self._neighbours(position, side) if nodes[i].name.rpartition("#")[0] == name]
        found = self.by_name.get((nodes[position].hints.variant, name or ""))
        return near if found is None else [*near, found]

    def _along_data(self, position: int, side: grammar.Side) -> list[int]:
        other: grammar.Side = "after" if side == "before" else "before"
        return self._neighbours(position, side) or self._neighbours(position, other)

    def _neighbours(self, position: int, side: grammar.Side) -> list[int]:
        graph, node = self.graph, self.graph.nodes[position]
        tensors, users = (node.outputs, graph.readers) if side == "before" else (node.inputs, graph.writers)
        return [i for tensor in tensors for i in users.get(tensor, ())[:_LONGEST_CHAIN]]

    def _by_order(self, position: int) -> int | None:
        name, nodes = self.names[position], self.graph.nodes
        sides = ("after", "before") if name.helper and name.helper.side == "after" else ("before", "after")
        options = [i for side in sides if (i := self.nearest[side][position]) is not None]
        options = [i for i in options if nodes[i].hints.variant == nodes[position].hints.variant]
        in_region = [i for i in options if name.region is not None and self.names[i].region == name.region]
        return next(iter(in_region or options), None)

    def _last_worker(self, order: range) -> dict[int, int | None]:
        """For each layer, the last one before it in `order` that does work of the model."""
        found: dict[int, int | None] = {}
        last = None
        for i in order:
            found[i] = last
            if not self.names[i].helper and self.graph.nodes[i].does != ("Constant",):
                last = i
        return found

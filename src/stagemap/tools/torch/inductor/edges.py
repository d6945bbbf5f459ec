"""What each call reads and writes. The wrapper reuses its buffers, so the lowered graph has to tell."""

from __future__ import annotations

from dataclasses import replace

from stagemap.ir import ops
from stagemap.ir.graph import Node, Tensor
from stagemap.ir.work import PRODUCTS
from stagemap.tools.common.names import Namer
from stagemap.tools.torch.inductor.compiled import Compiled
from stagemap.tools.torch.inductor.fx_text import INPUT, FxGraph, FxNode
from stagemap.tools.torch.inductor.provenance import Work
from stagemap.tools.torch.inductor.wrapper import Call


class Edges:
    """Adds to `tensors` the values of one compiled graph that pass from one call to another."""

    def __init__(self, lowered: FxGraph, traced: FxGraph, tensors: dict[str, Tensor], prefix: str) -> None:
        self._graph, self._tensors, self._prefix = lowered, tensors, prefix
        self._labels = _weight_labels(traced, lowered)
        self._names = Namer()  # a value that is computed again is another tensor
        self._written: dict[str, tuple[Node, str]] = {}  # the last call that computed a value, and its tensor

    def connect(self, nodes: list[Node], compiled: Compiled) -> None:
        for node, call, work in zip(nodes, compiled.calls, compiled.work, strict=True):
            self._read(node, call, work)
            for name in (*work.biases, *work.nodes):
                self._written[name] = node, self._names.unique(self._prefix + name)
            if values := work.nodes or work.biases:
                self._tensor(values[-1])
                node.precision = _precision(self._graph, values)
        for name in map(self._graph.base.__getitem__, self._graph.outputs):
            if name in self._written and (tensor := self._tensor(name)):
                tensor.role = "output"

    def _read(self, node: Node, call: Call, work: Work) -> None:
        graph, own = self._graph, set(work.nodes)
        operands = [x for name in work.nodes for x in _operands(graph.nodes[name])] + work.biases
        if call.is_generated:  # of an embedding's table it reads only a few rows
            tables = {graph.nodes[name].operands[:1] for name in own if graph.nodes[name].op == "embedding"}
            operands = [x for x in operands if (x,) not in tables or not graph.nodes[x].is_leaf]
        outer = (x for x in operands if graph.base[x] not in own)
        read = [(graph.nodes[x], tensor) for x in outer if (tensor := self._tensor(graph.base[x]))]
        if call.is_generated:
            node.inputs = tuple(dict.fromkeys(tensor.name for _, tensor in read))
        else:  # a product's sizes are those of the views that it is given
            node.inputs = tuple(tensor.name for _, tensor in read)
            node.input_views = tuple(replace(t, dtype=view.dtype, shape=view.shape) for view, t in read)

    def _tensor(self, name: str) -> Tensor | None:
        """It is made when it is first needed. None for a value that no call is known to compute."""
        if name not in self._written and name not in self._labels:
            return None
        writer, key = self._written.get(name, (None, self._prefix + name))
        if key not in self._tensors:
            value = _first_result(self._graph, self._graph.nodes[name])
            self._tensors[key] = tensor = Tensor(key, dtype=value.dtype, shape=value.shape)
            if writer:
                writer.outputs += (key,)
            else:
                tensor.role = "input" if self._labels[name] is None else "weight"
                tensor.label = self._labels[name] or None
        return self._tensors[key]


def _operands(node: FxNode) -> tuple[str, ...]:
    """MKL's linear is given its weight twice, the first time packed."""
    return (
        (*node.operands[:1], *node.operands[2:]) if ops.canonical(node.op) == "mkllinear" else node.operands
    )


def _weight_labels(traced: FxGraph, lowered: FxGraph) -> dict[str, str | None]:
    """For each leaf of the lowered graph: a weight's name, "" if that is unknown, and None for an input."""
    labels = {name: node.label for name, node in lowered.nodes.items() if node.is_leaf}
    ours, theirs = ([n for n in graph.nodes.values() if n.op == INPUT] for graph in (lowered, traced))
    if [node.shape for node in ours] == [node.shape for node in theirs]:
        labels |= {node.name: named.label for node, named in zip(ours, theirs, strict=True)}
    return {name: "" if label and label.startswith("_") else label for name, label in labels.items()}


def _first_result(graph: FxGraph, node: FxNode) -> FxNode:
    """The node, or for one with several results the first that is used."""
    if node.shape is not None:
        return node
    return graph.items.get(node.name, node)


def _precision(graph: FxGraph, names: list[str]) -> str | None:
    """The type of a product's operands, or else of the kernel's last floating-point result."""
    nodes = [graph.nodes[name] for name in names]
    operands = [graph.nodes[x] for node in nodes if node.category in PRODUCTS for x in node.operands[:1]]
    dtypes = [dtype for node in (*operands, *nodes[::-1]) if (dtype := _first_result(graph, node).dtype)]
    floats = (dtype for dtype in dtypes if "float" in dtype)
    return None if not dtypes else dtypes[0] if operands else next(floats, dtypes[0])

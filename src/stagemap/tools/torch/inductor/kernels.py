"""Inductor's stage: a node for each call that the wrappers make, with what it reads and writes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from stagemap.ir import ops, stacks
from stagemap.ir.graph import Graph, Hints, Node, Tensor
from stagemap.ir.run import File
from stagemap.ir.work import PRODUCTS
from stagemap.tools.common.scopes import Namer
from stagemap.tools.common.values import with_role
from stagemap.tools.torch.eager import schedule
from stagemap.tools.torch.eager.details import FRAME, Step
from stagemap.tools.torch.eager.names import computed_by, in_vocabulary, only_repacks
from stagemap.tools.torch.eager.order import line_of
from stagemap.tools.torch.inductor.compiled import Compiled
from stagemap.tools.torch.inductor.details import EVENT, PREPARES, SOURCES, Compilation, Traced
from stagemap.tools.torch.inductor.fx_text import INPUT, ITEM, FxGraph, FxNode
from stagemap.tools.torch.inductor.provenance import Work
from stagemap.tools.torch.inductor.wrapper import Call

_MOVES = ("view", "cast", "index", "constant")


class Invocation(NamedTuple):
    """One call of a compiled graph, with the trace's row and step for each of its own calls that has one."""

    compiled: Compiled
    rows: Mapping[int, tuple[str, Step]] = {}


class Interpreted(NamedTuple):
    """A step of the trace that no wrapper lists, such as an operator between two compiled graphs."""

    row: str
    step: Step


def build(
    plan: Iterable[Invocation | Interpreted], several: bool, file: File, compilation: Compilation
) -> Graph:
    """With `several` compiled graphs, whose names start again in each, a name begins with its graph's."""
    builder = _Builder()
    counts: Counter[str] = Counter()
    for part in plan:
        if isinstance(part, Interpreted):
            builder.add_step(part)
            continue
        frame = part.compiled.frame
        counts[frame] += 1
        again = f"#{counts[frame]}" if counts[frame] > 1 else ""
        builder.add_graph(part, f"{frame}{again}:" if several or again else "")
    inputs, outputs = with_role(builder.tensors, "input"), with_role(builder.tensors, "output")
    details = replace(compilation, traced=tuple(builder.traced))
    return Graph("inductor", file, builder.nodes, builder.tensors, inputs, outputs, 3, details=details)


class _Builder:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.tensors: dict[str, Tensor] = {}
        self.traced: list[Traced] = []
        self._names = Namer()

    def add_step(self, part: Interpreted) -> None:
        node = schedule.node_of(self._names.unique(part.row), part.step, self.tensors)
        node.attributes[EVENT] = part.row
        if not (schedule.is_compiled(part.step) or part.step.replayed):
            node.hints, node.attributes[SOURCES] = Hints(fallback=True), [node.name]
            self.traced.append(Traced(node.name, node.operators, tuple(s for s, _ in part.step.operands)))
        self.nodes.append(node)

    def add_graph(self, invocation: Invocation, prefix: str) -> None:
        compiled = invocation.compiled
        names = [self._names.unique(prefix + call.key) for call in compiled.calls]
        nodes = [_node(compiled, k, names, prefix) for k in range(len(names))]
        for k, (row, _) in invocation.rows.items():
            nodes[k].attributes[EVENT] = row
        if compiled.lowered:
            _Edges(compiled.lowered, compiled.traced, self.tensors, prefix).connect(nodes, compiled)
        for k, (node, call) in enumerate(zip(nodes, compiled.calls, strict=True)):
            if not (call.is_generated or node.inputs):
                self._add_operands(node, call, invocation.rows[k][1] if k in invocation.rows else Step(""))
        self.nodes += nodes
        self.traced += _traced_calls(compiled, prefix)

    def _add_operands(self, node: Node, call: Call, step: Step) -> None:
        """Without the lowered graph, the trace or else the wrapper may tell a library call's shapes."""
        if step.operands:
            ran = schedule.node_of(node.name, step, self.tensors)
            node.inputs, node.outputs, node.precision = ran.inputs, ran.outputs, ran.precision
        elif call.weights:
            data = Tensor(f"{node.name}:in")
            operands = [data, *(Tensor(name, "weight", shape=shape) for name, shape in call.weights)]
            self.tensors.update((tensor.name, tensor) for tensor in operands)
            node.inputs = tuple(tensor.name for tensor in operands)


def _node(compiled: Compiled, k: int, names: list[str], prefix: str) -> Node:
    call, work = compiled.calls[k], compiled.sources[k]
    sources = [compiled.traced.nodes[name] for name in work.nodes]
    node = Node(
        names[k], schedule.kind_of(call.name) if call.is_generated else call.op, hints=Hints(kernel=True)
    )
    if cited := [prefix + name for name in (*work.biases, *work.nodes)]:
        node.attributes[SOURCES] = list(dict.fromkeys(cited))
    if prefix:
        node.attributes[FRAME] = compiled.frame
    if not call.is_generated:
        if (known := in_vocabulary(call.op)) != call.op:  # it may cite the activation that it ends with
            node.does = (known, *(op for s in sources if s.category == "activation" for op in _operators(s)))
    elif cited:
        lowered = (
            [compiled.lowered.nodes[name] for name in compiled.work[k].nodes] if compiled.lowered else []
        )
        node.does = _kernel_operators(sources, lowered, "_tem_" in call.name) or ("add",)
        if work.serves is not None:
            node.attributes[PREPARES] = names[work.serves]
    elif _only_copies(compiled, k):
        served = work.serves if work.serves is not None else k + 1 if k + 1 < len(names) else k - 1
        node.does = ("reformat",)
        node.hints = Hints(kernel=True, inserted="reformat", serves=names[served] if served >= 0 else None)
    else:
        node.does = computed_by(call.name)
    own_stacks = compiled.stacks.get(call.key, [])
    if len(set(map(stacks.location, own_stacks))) == 1:
        node.stack = own_stacks[0]
    return node


def _operators(node: FxNode) -> tuple[str, ...]:
    return tuple(map(in_vocabulary, node.does or (node.op,)))


def _kernel_operators(sources: list[FxNode], lowered: list[FxNode], is_template: bool) -> tuple[str, ...]:
    """Of a product, a kernel may do no more than add the bias or make the mask."""
    has_product = is_template or any(node.category in PRODUCTS for node in lowered)
    if any(node.category == "control" for node in sources):  # a block, of which the kernel does a part
        done = lowered
    elif has_product or not any(node.category in PRODUCTS for node in sources):
        done = sources
    else:
        done = lowered or [node for node in sources if node.category not in PRODUCTS]
    return tuple(op for node in done for op in _operators(node))


def _only_copies(compiled: Compiled, k: int) -> bool:
    if compiled.lowered:
        return all(compiled.lowered.nodes[name].category in _MOVES for name in compiled.work[k].nodes)
    return compiled.has_provenance or only_repacks(compiled.calls[k].name)


def _traced_calls(compiled: Compiled, prefix: str) -> list[Traced]:
    graph = compiled.traced
    lines: dict[str, list[str]] = {}  # a package gives lines for each call, and not for each node
    for call, work in zip(compiled.calls, compiled.sources, strict=True):
        for name in work.nodes:
            lines.setdefault(name, []).extend(line_of(s[-1]) for s in compiled.stacks.get(call.key, ()) if s)
    return [
        Traced(
            prefix + name,
            node.does or (node.op,),
            tuple(shape for x in node.operands if (shape := graph.nodes[x].shape)),
            node.shape,
            (line_of(node.frame),) if node.frame else tuple(dict.fromkeys(lines.get(name, ()))),
        )
        for name, node in graph.nodes.items()
        if not node.is_leaf and node.op != ITEM
    ]


# What each call reads and writes. The wrapper reuses its buffers, so the lowered graph has to tell.


class _Edges:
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
    return graph.items.get(node.name, node) if node.shape is None else node


def _precision(graph: FxGraph, names: list[str]) -> str | None:
    """The type of a product's operands, or else of the kernel's last floating-point result."""
    nodes = [graph.nodes[name] for name in names]
    operands = [graph.nodes[x] for node in nodes if node.category in PRODUCTS for x in node.operands[:1]]
    dtypes = [dtype for node in (*operands, *nodes[::-1]) if (dtype := _first_result(graph, node).dtype)]
    floats = (dtype for dtype in dtypes if "float" in dtype)
    return None if not dtypes else dtypes[0] if operands else next(floats, dtypes[0])

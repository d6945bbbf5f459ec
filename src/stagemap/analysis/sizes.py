"""A graph's dynamic shapes made definite, and the table of each node's work and rates at those sizes."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from stagemap._helpers.dataframes import table
from stagemap.analysis.timings import last_timed
from stagemap.document.lineage import Lineage
from stagemap.document.stage import module_label
from stagemap.errors import StagemapError, suggestion, warn
from stagemap.ir import ops, work
from stagemap.ir.graph import Dim, Graph, Node, Shape, Tensor, element_count
from stagemap.mapping.relation.differences import shapes_differ

if TYPE_CHECKING:
    import pandas as pd

Given = Mapping[str, "int | Sequence[int]"]  # a size for a symbol, or a shape for an input
Shapes = dict[str, Shape]

_OPERATIONS: dict[object, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.FloorDiv: operator.floordiv,
    ast.Div: operator.truediv, ast.Mod: operator.mod, ast.USub: operator.neg,
    "max": max, "min": min, "floor": math.floor, "ceiling": math.ceil, "mod": operator.mod,
}  # fmt: skip
_KEEP_SHAPE = frozenset({"activation", "elementwise", "norm", "quantize", "cast", "reformat"})
_COLUMNS = {
    "node": "text",
    "op": "text",
    "category": "text",
    "module": "text",
    "precision": "text",
    "flops": "float",
    "bytes": "float",
    "flops_per_byte": "float",
    "time_ms": "float",
    "tflops_per_s": "float",
    "gb_per_s": "float",
}


def as_timed(lineage: Lineage, stage: str) -> Graph:
    """The stage's graph with the sizes of its own profile or, without one, those that all others agree on."""
    graph = _with_results_of_sources(lineage, stage)
    if all(element_count(t.shape) is not None for t in _all_tensors(graph)):
        return graph
    timed = [graph] if graph.profile else [g for g in lineage.graphs.values() if g.profile]
    shapes = Shapes()
    for other in timed:
        for name, shape in (_recorded(graph, other) | _timed_inputs(other, graph)).items():
            if shapes.setdefault(name, shape) != shape:
                return graph
    return _resized(graph, shapes, {}) if shapes else graph


def with_sizes(graph: Graph, given: Given) -> Graph:
    if not isinstance(given, Mapping):
        raise StagemapError(
            f"sizes is {given!r}. Give a dict, such as {{'batch': 8}} or {{'x': (8, 3, 64)}}."
        )
    dims = {dim for t in _all_tensors(graph) for dim in t.shape or () if isinstance(dim, str)}
    names = {word for dim in dims for word in re.findall(r"[A-Za-z_]\w*(?![\w(])", dim)}
    shapes, symbols = Shapes(), dict[str, int]()
    for key, value in given.items():
        if key in graph.inputs and not _is_size(value):
            shapes[key] = _checked_shape(graph.tensors[key], value)
        elif key not in dims | names:
            known = ", ".join(f"{name} {graph.tensors[name].shape}" for name in graph.inputs) or "not listed"
            raise StagemapError(
                f"{graph.file.name} has no size called {key!r}.{suggestion(str(key), names)} "
                f"Give a size for a symbol, or a whole shape for an input. The inputs are {known}."
            )
        elif not _is_size(value):
            raise StagemapError(f"sizes gives {value!r} for {key!r}. Give a whole number, 0 or more.")
        else:
            symbols[key] = operator.index(value)  # type: ignore[arg-type]
    return _resized(graph, shapes, symbols)


def differ(a: Graph, b: Graph) -> bool:
    """Whether two sizings of one graph contradict each other."""
    pairs = zip(_all_tensors(a), _all_tensors(b), strict=True)
    return any(x.shape and y.shape and shapes_differ(x.shape, y.shape) for x, y in pairs)


def _is_size(value: Any) -> bool:
    scalar = hasattr(value, "__index__") and not isinstance(value, bool) and not getattr(value, "ndim", 0)
    return scalar and 0 <= value < 1 << 63


def _checked_shape(tensor: Tensor, value: Any) -> Shape:
    sound = hasattr(value, "__iter__") and all(map(_is_size, value))
    if not sound or shapes_differ(tensor.shape, shape := tuple(map(operator.index, value))):
        raise StagemapError(
            f"sizes gives {value!r} for the input {tensor.name!r}, whose shape is {tensor.shape}. "
            "Give a whole number for each axis, and keep those that are fixed."
        )
    return shape


def _all_tensors(graph: Graph) -> list[Tensor]:
    views = (t for node in graph.nodes for t in (*(node.input_views or ()), *(node.output_views or ())))
    return [*graph.tensors.values(), *views]


def _timed_inputs(timed: Graph, graph: Graph) -> Shapes:
    """The shapes that `timed` was fed, for the inputs of `graph` that have the same names."""
    stated = re.findall(r"(?:^|, )(.+?): (\d+(?:x\d+)*)(?=, |$)", timed.run.shapes or "")
    shapes = _recorded(timed, timed) | {name: tuple(map(int, dims.split("x"))) for name, dims in stated}
    known = (name for name in graph.inputs if name in shapes)
    return {n: shapes[n] for n in known if not shapes_differ(graph.tensors[n].shape, shapes[n])}


def _recorded(graph: Graph, timed: Graph) -> Shapes:
    """The shapes that the profile of `timed` gives for the nodes that `graph` has too."""
    by_node = timed.profile.node_shapes if timed.profile else {}
    found = Shapes()
    for node in graph.nodes:
        if node.name not in timed.index or timed.nodes[timed.index[node.name]].op != node.op:
            continue
        for names, shapes in zip((node.inputs, node.outputs), by_node.get(node.name, ()), strict=False):
            # A profile may leave out the weights that a kernel has packed. Then only the first is certain.
            for name, shape in zip(names if len(names) == len(shapes) else names[:1], shapes, strict=False):
                if all(map(_is_size, shape)) and not shapes_differ(graph.tensors[name].shape, tuple(shape)):
                    found[name] = tuple(shape)
    return found


def _resized(graph: Graph, shapes: Shapes, symbols: dict[str, int]) -> Graph:
    for name, shape in shapes.items():
        pairs = zip(graph.tensors[name].shape or (), shape, strict=False)
        implied = {dim: size for dim, size in pairs if isinstance(dim, str) and isinstance(size, int)}
        symbols = implied | symbols
    evaluate = cache(lambda dim: _evaluate(dim, symbols) if isinstance(dim, str) else dim)

    def sized(tensor: Tensor) -> Tensor:
        shape = tensor.shape and tuple(map(evaluate, tensor.shape))
        known = shapes.get(tensor.name)
        return replace(tensor, shape=known if known and not shapes_differ(shape, known) else shape)

    def views(tensors: tuple[Tensor, ...] | None) -> tuple[Tensor, ...] | None:
        return tensors and tuple(map(sized, tensors))

    nodes = [
        replace(n, input_views=views(n.input_views), output_views=views(n.output_views)) for n in graph.nodes
    ]
    resized = replace(graph, nodes=nodes, tensors={name: sized(t) for name, t in graph.tensors.items()})
    _propagate(resized)
    return resized


def _evaluate(dim: str, symbols: Mapping[str, int]) -> Dim:
    """A symbol or an expression such as `(s0 - 1)//2 + 1`. It is parsed, never executed."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return symbols[name]
            case ast.Constant(int(number)):
                return number
            case ast.BinOp(left, op, right):
                return _OPERATIONS[type(op)](value(left), value(right))
            case ast.UnaryOp(op, operand):
                return _OPERATIONS[type(op)](value(operand))
            case ast.Call(ast.Name(function), arguments):
                return _OPERATIONS[function.lower()](*map(value, arguments))
        raise ValueError

    try:
        size = symbols[dim] if dim in symbols else value(ast.parse(dim, mode="eval").body)
        return int(size) if size == int(size) and 0 <= size < 1 << 63 else dim
    except (ArithmeticError, KeyError, MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
        return dim


def _propagate(graph: Graph) -> None:
    """Fill in the sizes that have no symbol, where they follow from a node's input. An engine's have none."""
    written = {name: graph.tensors[name].shape for name in graph.inputs}
    for node in graph.nodes:
        inputs = graph.inputs_of(node)
        for tensor in inputs:
            _give_count(tensor, element_count(written.get(tensor.name)))
        for tensor in graph.outputs_of(node):
            if element_count(tensor.shape) is None:
                _infer(node, inputs, tensor)
            if len(graph.writers.get(tensor.name, ())) == 1:
                written[tensor.name] = tensor.shape


def _infer(node: Node, inputs: Sequence[Tensor], result: Tensor) -> None:
    data = [t.shape for t in inputs if t.role != "weight"]
    if not data or not data[0] or not result.shape:
        return
    first, shape = data[0], result.shape
    kinds = (
        {"reformat"} if node.hints.inserted == "reformat" else {ops.category((op,)) for op in node.operators}
    )
    steps = {step for op in node.operators if ops.category((op,)) == "view" for step in ops.primitives(op)}
    if kinds <= _KEEP_SHAPE | {"view"} and steps <= {"reshape", "transpose", "identity"}:
        counts = [element_count(each) for each in data]
        if "view" not in kinds and all(each == first for each in data) and not shapes_differ(shape, first):
            result.shape = tuple(a if isinstance(a, int) else b for a, b in zip(shape, first, strict=True))
        elif None not in counts and ("elementwise" not in kinds or len(set(data)) == 1):
            _give_count(result, counts[0])
    elif len(shape) == len(first) and not isinstance(shape[0], int) and "view" not in kinds:
        keeps_batch = kinds & {"conv", "pool"} or ("matmul" in kinds and len(data) == 1)
        result.shape = (first[0], *shape[1:]) if keeps_batch else shape


def _give_count(tensor: Tensor, count: int | None) -> None:
    """Work out a tensor's one open size from its number of elements."""
    fixed = [dim for dim in tensor.shape or () if isinstance(dim, int)]
    if count and tensor.shape and len(fixed) == len(tensor.shape) - 1 and 0 not in fixed:
        size, rest = divmod(count, math.prod(fixed))
        if not rest:
            tensor.shape = tuple(dim if isinstance(dim, int) else size for dim in tensor.shape)


def work_table(lineage: Lineage, stage: str | None, given: Given | None = None) -> pd.DataFrame:
    """One row a node. Without a stage, the last that has a profile, or else the last."""
    if not lineage.names:
        return table(_COLUMNS, ())
    stage = stage or last_timed(lineage) or lineage.names[-1]
    graph, origins = as_timed(lineage, stage), lineage.origins(stage)
    times = graph.times
    if given is not None:
        timed, graph = graph, with_sizes(lineage.graphs[stage], given)
        if times and differ(timed, graph):
            warn(f"{stage!r} was timed with other sizes than these, so its times and rates are left out.")
            times = {}
    rows = []
    for i, node in enumerate(graph.nodes):
        flops, moved, time_ms = work.flops(graph, node), work.bytes_moved(graph, node), times.get(i)
        about = node.name, node.op, ops.node_category(node), module_label(origins[i].module), node.precision
        rates = _ratio(flops, time_ms, 1e-9), _ratio(moved, time_ms, 1e-6)
        rows.append((*about, flops, moved, _ratio(flops, moved), time_ms, *rates))
    return table(_COLUMNS, rows)


def _with_results_of_sources(lineage: Lineage, stage: str) -> Graph:
    """A trace records only operands. A source node that does the same to the same operands has the result."""
    graph, parent = lineage.graphs[stage], lineage.parents[stage]
    if parent is None or not graph.is_schedule or not graph.tensors:
        return graph
    source, nodes = lineage.graphs[parent], list(graph.nodes)
    for j, rows in lineage.relation(parent, stage).by_target.items():
        node, twin = nodes[j], None if rows[1:] or rows[0].source is None else source.nodes[rows[0].source]
        if (
            twin
            and node.inputs
            and not graph.outputs_of(node)
            and ops.canonical(twin.op) == ops.canonical(node.op)
        ):
            ours, theirs = (
                [(t.shape, t.dtype) for t in read if t.shape]
                for read in (graph.inputs_of(node), source.inputs_of(twin))
            )
            if ours == theirs:
                nodes[j] = replace(node, output_views=source.outputs_of(twin))
    return replace(graph, nodes=nodes)


def _ratio(amount: float | None, per: float | None, scale: float = 1.0) -> float | None:
    return amount / per * scale if amount is not None and per else None

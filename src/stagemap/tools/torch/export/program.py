"""From a .pt2 archive or a live ExportedProgram to graphs."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from stagemap.errors import StagemapError
from stagemap.ir import stacks
from stagemap.ir.graph import About, Graph, Hints, Node, Tensor
from stagemap.ir.run import File
from stagemap.tools.common import limits, weights
from stagemap.tools.common.files import Content
from stagemap.tools.common.scopes import Namer
from stagemap.tools.common.values import bare_op, precision_of
from stagemap.tools.common.weights import Buffer, Handle, source_of
from stagemap.tools.tool import Reading
from stagemap.tools.torch.export import schema
from stagemap.tools.torch.export.archive import Archive

_WEIGHT_NAMES = {
    "parameter": "parameter_name",
    "buffer": "buffer_name",
    "tensor_constant": "tensor_constant_name",
}


def build(program: dict[str, Any], file: File) -> Graph:
    module = program["graph_module"]
    builder = _Builder(file)
    scope = _Scope(module["graph"])
    inputs = builder.values(scope, module["graph"]["inputs"])
    builder.add_nodes(scope)
    outputs = builder.values(scope, module["graph"]["outputs"])

    signature, tensors = module["signature"], builder.tensors
    side_effects = _mutations(signature)
    outputs = [name for name in outputs if name not in side_effects]
    for name in outputs:
        tensors[name].role = "output"
    labels = _weight_labels(signature, builder.nodes)
    for name in inputs:
        tensors[name].role = "weight" if name in labels else "input"
        tensors[name].label = labels.get(name)
    for node in builder.nodes:
        node.precision = precision_of(node, tensors)

    about = About(f"torch {program.get('torch_version') or ''}".strip(), example_sizes=builder.examples)
    user_inputs = tuple(name for name in inputs if name not in labels)
    return Graph("pytorch", file, builder.nodes, tensors, user_inputs, tuple(outputs), level=0, about=about)


@dataclass
class _Scope:
    """One graph of the program. Its names are unique only within it."""

    graph: dict[str, Any]
    prefix: str = ""
    owner: Node | None = None
    depth: int = 0
    tensors: dict[str, str] = field(default_factory=dict)  # local name -> key of Graph.tensors


class _Builder:
    def __init__(self, file: File) -> None:
        self.nodes: list[Node] = []
        self.tensors: dict[str, Tensor] = {}
        self.examples: dict[str, int] = {}
        self._file = file
        self._node_names, self._tensor_names = Namer(), Namer()

    def add_nodes(self, scope: _Scope) -> None:
        records = scope.graph["nodes"]
        limits.check_nesting(scope.depth, self._file.name)
        limits.check_nodes(len(self.nodes) + len(records), self._file.name)
        for record, name in zip(records, _node_names(records), strict=True):
            self._add_node(scope, record, name)

    def values(self, scope: _Scope, args: list[dict[str, Any]]) -> list[str]:
        return [self._tensor(scope, *edge) for edge in schema.edges_of(args)]

    def _add_node(self, scope: _Scope, record: dict[str, Any], name: str) -> None:
        op, metadata = bare_op(schema.text(record["target"])), record.get("metadata") or {}
        node = Node(self._node_names.unique(scope.prefix + name), op)
        node.module, node.module_class = schema.innermost_module(
            schema.text(metadata.get("nn_module_stack", ""))
        )
        node.stack = stacks.parse(schema.text(metadata.get("stack_trace", "")))
        node.hints = Hints(call=name, call_op=op, cites=schema.original_node(metadata.get("from_node", "")))
        if owner := scope.owner:
            node.owner, node.stack = owner.name, node.stack or owner.stack
            if node.module is None:
                node.module, node.module_class = owner.module, owner.module_class

        edges: list[tuple[str, str]] = []
        subgraphs = []
        for position, item in enumerate(record["inputs"]):
            if subgraph := item["arg"].get("as_graph"):
                subgraphs.append((subgraph, len(edges)))
            elif (value := schema.argument(item["arg"], edges)) is not None:
                node.attributes[schema.text(item["name"]) or f"arg{position}"] = value
        operands = [self._tensor(scope, *edge) for edge in edges]
        results = [
            result
            for subgraph, before in subgraphs
            for result in self._add_subgraph(scope, node, subgraph, operands[before:])
        ]
        # A wrapper (no_grad, autocast) only hands its operands on: reading them would fake a shortcut.
        node.inputs = tuple(results if op.startswith("wrap_with_") else operands + results)
        node.outputs = tuple(self.values(scope, record["outputs"]))
        self.nodes.append(node)

    def _add_subgraph(
        self, outer: _Scope, owner: Node, subgraph: dict[str, Any], operands: list[str]
    ) -> list[str]:
        prefix = f"{outer.prefix[:-1]}." if outer.prefix else ""  # as torch names nested graph modules
        scope = _Scope(subgraph["graph"], f"{prefix}{schema.text(subgraph['name'])}/", owner, outer.depth + 1)
        parameters = schema.edges_of(scope.graph["inputs"])
        if len(parameters) == len(operands):
            scope.tensors = {name: operand for (name, _), operand in zip(parameters, operands, strict=True)}
        self.add_nodes(scope)
        return self.values(scope, scope.graph["outputs"])

    def _tensor(self, scope: _Scope, name: str, kind: str) -> str:
        if name not in scope.tensors:
            tensor = Tensor(self._tensor_names.unique(scope.prefix + name))
            if kind in schema.SYMBOLIC_DTYPES:
                tensor.dtype, tensor.shape = schema.SYMBOLIC_DTYPES[kind], ()
            elif meta := scope.graph["tensor_values"].get(name):
                meta = meta.get("meta", meta)  # schema 1
                tensor.dtype = schema.DTYPES.get(meta["dtype"])
                tensor.shape = tuple([schema.dimension(size, self.examples) for size in meta["sizes"]])
            scope.tensors[name] = tensor.name
            self.tensors[tensor.name] = tensor
        return scope.tensors[name]


def _node_names(records: list[dict[str, Any]]) -> list[str]:
    """The nodes' names. Files up to torch 2.8 have none: there, the outputs tell them or FX's rule does."""
    names = [schema.text(record.get("name") or _name_from_outputs(record["outputs"])) for record in records]
    taken, counts = set(names), dict[str, int]()
    for i, record in enumerate(records):
        while not names[i]:
            op = bare_op(schema.text(record["target"])) or "node"
            count = counts[op] = counts.get(op, -1) + 1
            if (name := f"{op}_{count}" if count else op) not in taken:
                names[i] = name
                taken.add(name)
    return names


def _name_from_outputs(outputs: list[dict[str, Any]]) -> str:
    edges = schema.edges_of(outputs)
    for name, _ in edges:
        if "_unused_" in name:
            return name.rpartition("_unused_")[0]
    return edges[0][0] if len(edges) == 1 and not edges[0][0].startswith("getitem") else ""


def _weight_labels(signature: dict[str, Any], nodes: list[Node]) -> dict[str, str]:
    """The qualified name of each graph input that is a weight."""
    if "input_specs" in signature:
        specs = (schema.union(spec) for spec in signature["input_specs"])
        return {
            spec["arg"]["name"]: schema.text(spec[_WEIGHT_NAMES[kind]])
            for kind, spec in specs
            if kind in _WEIGHT_NAMES
        }
    # Schema 1 writes block.0.weight as L__self___block_0.weight. The nodes' modules tell which is meant.
    modules = {node.module.replace(".", "_"): node.module for node in nodes if node.module}
    labels = {}
    for name, mangled in (signature["inputs_to_parameters"] | signature["inputs_to_buffers"]).items():
        module, dot, attribute = re.sub(r"^(getattr_)*L__self___", "", schema.text(mangled)).rpartition(".")
        labels[name] = modules.get(re.sub("_+", "_", module).strip("_"), module) + dot + attribute
    return labels


def _mutations(signature: dict[str, Any]) -> set[str]:
    """Graph outputs that only write back to a buffer or an input."""
    if "output_specs" not in signature:
        return set(signature.get("buffers_to_mutate", ()))
    specs = [schema.union(spec) for spec in signature["output_specs"]]
    returned = schema.edges_of(spec["arg"] for kind, spec in specs if kind == "user_output")
    written = {spec["arg"]["name"] for kind, spec in specs if kind.endswith("_mutation")}
    return written - {name for name, _ in returned}


def read(data: Buffer, file: File) -> list[Reading]:
    with Content(data, file).open() as stream:
        return list(_programs(Archive(stream, data, file), data, file))


def _programs(archive: Archive, data: Buffer, file: File) -> Iterator[Reading]:
    programs, source, nodes = archive.programs(), source_of(data, file), 0
    try:
        for program in programs:
            graph = build(archive.json(program[0]), file)
            limits.check_nodes(nodes := nodes + len(graph.nodes), file.name)
            graph.handle = Handle(model=source, program=program[2])
            archive.attach_weights(graph, program)
            yield Reading(graph, name=program[2] if programs[1:] else None)
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise StagemapError(
            f"{file.name} is a .pt2 archive, but its graph is damaged or of an unknown schema "
            f"({type(error).__name__}: {error}). Save it again with torch.export.save."
        ) from error


def from_object(program: Any) -> Graph:
    """The graph of a live ExportedProgram: the same as that of its saved file."""
    graph = build(_serialise(program), File("<ExportedProgram>"))
    graph.handle = Handle(live=program)
    _attach_weights(graph, program)
    return graph


# A live ExportedProgram, read through torch's own serialiser so that it equals its saved file.


def _serialise(program: Any) -> dict[str, Any]:
    """The JSON that `torch.export.save` would write, without its copy of every weight."""
    import torch

    try:
        from torch._export.serde import serialize

        # Without the call graph, whose input and output containers need not be serialisable.
        serialiser = serialize.GraphModuleSerializer(program.graph_signature, [])
        module = serialize._dataclass_to_dict(serialiser.serialize(program.graph_module))
        module = json.loads(json.dumps(module, cls=serialize.EnumEncoder))
    except MemoryError:
        raise
    except Exception as error:
        raise StagemapError(
            f"torch {torch.__version__} cannot serialise this ExportedProgram ({type(error).__name__}: "
            f"{error}). Save it with torch.export.save and pass the file, or pass its ONNX export."
        ) from error
    return {"graph_module": module, "torch_version": torch.__version__}


def _attach_weights(graph: Graph, program: Any) -> None:
    import torch

    values = {**program.state_dict, **getattr(program, "constants", {})}
    for tensor in graph.tensors.values():
        value = values.get(tensor.label) if tensor.role == "weight" else None
        # Fake, sparse, quantised and subclassed tensors have no plain storage to read.
        if value is None or type(value) not in (torch.Tensor, torch.nn.Parameter) or tensor.dtype is None:
            continue
        if value.is_meta or value.is_quantized or value.layout != torch.strided:
            continue
        shape, size = tuple(value.shape), value.numel() * value.element_size()
        graph.handle.weights[tensor.name] = weights.Stored(
            tensor.dtype, shape, partial(_bytes, value), 0, size
        )
        block = weights.leading_block(shape)
        if block is not None and weights.itemsize(tensor.dtype):
            corner = value.detach()[tuple(slice(side) for side in block)]
            weights.describe_values(tensor, value.numel(), corner.flatten().tolist())


def _bytes(value: Any) -> bytes:
    import torch

    return bytes(value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().tobytes())

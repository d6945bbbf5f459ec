"""A serialised ExportedProgram as a Graph."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from stagemap.ir import stacks
from stagemap.ir.file import File
from stagemap.ir.graph import About, Graph, Hints, Node, Tensor
from stagemap.tools.common import limits
from stagemap.tools.common.names import Namer
from stagemap.tools.common.values import bare_op, precision_of
from stagemap.tools.torch.export import schema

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

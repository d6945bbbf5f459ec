"""Rewriting a model so that ONNX Runtime computes what it says, whichever CPU this is.

Every tensor keeps its name, its type and its meaning. The new nodes stand between them.
"""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from onnx import helper, inliner

from stagemap.errors import held_warnings
from stagemap.ir import ops
from stagemap.ir.graph import Graph, Node
from stagemap.tools.onnx import from_object
from stagemap.tools.onnx.functions import subgraphs
from stagemap.tools.onnx.quantised import forms, unsigned
from stagemap.tools.onnx.quantised.program import Proto

_COMPUTE_NO_FLOATS = ("view", "shape", "constant")
_NOT_TENSORS = ("Sequence", "Optional", "ZipMap")  # in an operator's name


def has_fp16(graph: Graph) -> bool:
    casts = (node.attributes.get("to") for node in graph.nodes)
    return any(tensor.dtype == "float16" for tensor in graph.tensors.values()) or "float16" in casts


def as_written(model: Any, whole: Graph) -> Any:
    """`model` is `whole` or a part of it. It is not changed, and is returned if it needs nothing."""
    fp16 = has_fp16(whole)
    if not (fp16 or any(forms.integer_product(node.op) for node in whole.nodes)):
        return model
    # Each call of a function may have other types.
    model = inliner.inline_local_functions(model) if model.functions else copy.deepcopy(model)
    with held_warnings():  # the user has had them
        graph = from_object(model)
    owned: dict[str | None, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        owned[node.owner].append(node)

    def rewrite(body: Any, described: Iterator[Node]) -> None:
        protos = []
        for proto, node in zip(body.node, described, strict=False):
            inner = iter(owned[node.name])
            for each in (each for attribute in proto.attribute for each in subgraphs(attribute)):
                rewrite(each, inner)
            if owned[node.name]:  # its results come from a subgraph
                protos.append(proto)
                continue
            after = list(_rounded(proto, node, graph)) if fp16 else []
            protos += [*unsigned.product(proto, node, graph), *after]
        if len(protos) > len(body.node):
            del body.node[:]
            body.node.extend(protos)

    rewrite(model.graph, iter(owned[None]))
    return model


def _rounded(proto: Proto, node: Node, graph: Graph) -> Iterator[Proto]:
    """The nodes that round its FP16 results. It then writes to those.

    The runtime computes most FP16 operators in float32, and drops the casts between two of them. Identity has
    a real FP16 kernel, but a lone one between two such operators is turned into float32 too. A pair is not.
    """
    if (
        ops.node_category(node) in _COMPUTE_NO_FLOATS
        or node.op in forms.QUANTISE
        or node.attributes.get("to", "float16") != "float16"
        or any(word in node.op for word in _NOT_TENSORS)
    ):
        return
    results = [(position, name) for position, name in enumerate(proto.output) if name]
    for (position, name), key in zip(results, node.outputs, strict=True):
        if graph.tensors[key].dtype in ("float16", None):  # to another type, the pair does nothing
            proto.output[position] = f"{name} (unrounded)"
            yield helper.make_node("Identity", [f"{name} (unrounded)"], [f"{name} (rounded)"])
            yield helper.make_node("Identity", [f"{name} (rounded)"], [name])

"""Integer products with unsigned operands, for which ONNX Runtime's kernels are exact on every CPU.

On x86 without VNNI, its kernel for uint8 times int8 adds each pair of products in 16 bits, and saturates.
Adding 128 to an operand and to its zero point changes no result. The runtime's `session.x64quantprecision`
does so only in an optimised graph, and only for some operators' constant weights.
"""

from __future__ import annotations

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from stagemap.ir.graph import Graph, Node
from stagemap.tools.common.running import Array
from stagemap.tools.onnx.quantised import forms
from stagemap.tools.onnx.quantised.program import Proto


def product(proto: Proto, node: Node, graph: Graph) -> list[Proto]:
    """The node, which this changes, between those that convert its int8 operands and result."""
    form = forms.integer_product(node.op)
    if form is None or not proto.output:
        return [proto]
    keys = dict(zip(filter(None, proto.input), node.inputs, strict=True))
    result, before, after = proto.output[0], [], []

    def is_signed(*positions: int) -> bool:
        dtypes = (_dtype(graph, keys[name]) for at in positions if (name := forms.input_at(proto, at)))
        return next(filter(None, dtypes), None) == "int8"

    def convert(position: int, shift: int = 128) -> None:
        proto.input.extend([""] * (position + 1 - len(proto.input)))
        old, new = proto.input[position], f"{result} (unsigned operand {position})"
        if old:
            before.extend(_shifted(old, shift, TensorProto.UINT8, new))
        else:  # a zero point that is left out
            before.append(_constant(np.array(shift, np.uint8), new))
        proto.input[position] = new

    for tensor, _, zero_point in form.operands.values():
        if is_signed(zero_point, tensor):
            convert(tensor)
            convert(zero_point)
    for _, _, zero_point in form.operands.values() if before else ():
        if not forms.input_at(proto, zero_point):  # a gap among them crashes an old runtime's ConvInteger
            convert(zero_point, 0)
    if form.result and is_signed(form.result[1]):
        convert(form.result[1])
        proto.output[0] = f"{result} (unsigned)"
        after = _shifted(proto.output[0], -128, TensorProto.INT8, result)
    return [*before, proto, *after]


def _dtype(graph: Graph, name: str) -> str | None:
    """The graph lacks the types of what a loop computes."""
    seen = set()  # a damaged model may have a cycle
    while graph.tensors[name].dtype is None and name in graph.writers and name not in seen:
        seen.add(name)
        node = graph.nodes[graph.writers[name][-1]]
        if node.op == "QuantizeLinear" and len(node.inputs) > 2:
            name = node.inputs[2]
        elif node.op in forms.MOVES and node.inputs:
            name = node.inputs[0]
        else:
            return node.attributes.get("to") or node.attributes.get("output_dtype")
    return graph.tensors[name].dtype


def _shifted(source: str, by: int, to: int, result: str) -> list[Proto]:
    """By nodes, so that it works alike for activations and for weights, wherever those are stored."""
    wide, offset, total = (f"{result} ({step})" for step in ("wide", "offset", "sum"))
    return [
        helper.make_node("Cast", [source], [wide], to=TensorProto.INT32),
        _constant(np.array(by, np.int32), offset),
        helper.make_node("Add", [wide, offset], [total]),
        helper.make_node("Cast", [total], [result], to=to),
    ]


def _constant(value: Array, name: str) -> Proto:
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(value))

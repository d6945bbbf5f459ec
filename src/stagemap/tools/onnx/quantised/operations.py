"""The operations that a model quantises, and which roundings each one answers for.

One rounded tensor lies between the node that writes it and the nodes that read it. It is charged to those of
them that are convolutions or matmuls, since they are what a model is quantised for. If there is none, it is
charged to the others.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from onnx import helper

from stagemap.tools.common.quantised import Operation, Range, Rounding
from stagemap.tools.common.running import Array, Run
from stagemap.tools.onnx.quantised import forms, weights
from stagemap.tools.onnx.quantised.forms import Integers
from stagemap.tools.onnx.quantised.program import Model, Proto

_READS_SHAPE = ("Shape", "Size")
_REQUANTISED = frozenset({"Conv", "ConvTranspose", "Gemm"})
_CONVERSIONS = (*forms.QUANTISE, forms.DEQUANTISE)
# The runtime copies a Q/DQ pair across these, so a rounding beyond them counts too.
_CROSSED = (*_CONVERSIONS, "MaxPool", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Slice")
_FLOATS, _INTEGERS, _ROUNDED = "(floats)", "(integers)", "(rounded)"
Roundings = dict[str, Rounding | None]  # by the name of the integer tensor


@dataclass(eq=False)
class _Layer:
    """A node with all the roundings that it borders."""

    operation: Operation
    quantised: bool = True  # False for a float node that merely stands next to a quantiser
    integers: dict[int, str] = field(default_factory=dict)  # the tensor behind each rounded operand

    @property
    def claim(self) -> tuple[bool, bool, bool]:
        """A rounding is charged to the layers with the greatest claim."""
        op = self.operation.op
        return op in forms.PRODUCTS and self.quantised, op not in forms.MOVES, self.quantised


def operations(model: Model) -> list[Operation]:
    """In order of execution, with the nested ones last."""
    roundings = roundings_of(model)
    layers = [layer for node in model.steps if (layer := _layer(model, node, roundings))]
    borders: dict[Rounding, list[_Layer]] = defaultdict(list)
    for layer in layers:
        for rounding in {*layer.operation.operands.values(), *layer.operation.results.values()}:
            borders[rounding].append(layer)
    quantised = {layer.operation.node for layer in layers if layer.quantised}
    products = {layer.operation.node for layer in layers if layer.operation.op in forms.PRODUCTS}
    found = []
    for layer in layers:
        operation = layer.operation
        if operation.op in _REQUANTISED and 0 in operation.operands and operation.results:
            operation.companions = _companions(model, operation.node, quantised, products)
        for side in (operation.operands, operation.results):
            for position, rounding in list(side.items()):
                if layer.claim < max(other.claim for other in borders[rounding]):
                    del side[position]
        charged = [*operation.operands.values(), *operation.results.values()]
        operation.shared = {
            position
            for position, rounding in operation.operands.items()
            if _is_shared(model, layer.integers.get(position, ""), layer, borders[rounding])
        }
        operation.neighbours = sorted({
            other.operation.node
            for rounding in charged
            for other in borders[rounding]
            if other is not layer and other.quantised and not rounding.dynamic
        })  # fmt: skip
        if layer.quantised or charged:
            found.append(operation)
    return [*found, *_nested(model)]


def _layer(model: Model, node: int, roundings: Roundings) -> _Layer | None:
    proto = model.protos[node]
    op = proto.op_type
    if op in (*_CONVERSIONS, *_READS_SHAPE):
        return None
    if op in forms.PACKED:
        op, position = forms.PACKED[op]
        return _Layer(Operation(node, op, {position: weights.packed(model, node)}))
    if form := forms.form_of(proto):
        return _in_operator_form(model, node, form, roundings)
    if op == "Gather" and proto.input[0] in model.fixed and (table := weights.table(model, node)):
        return _Layer(Operation(node, op, {0: table}))
    if op in forms.MOVES and roundings.get(proto.input[0]):
        return _Layer(Operation(node, op))  # it moves integers
    return _between_quantisers(model, node, roundings)


def _in_operator_form(model: Model, node: int, form: forms.Form, roundings: Roundings) -> _Layer:
    proto = model.protos[node]
    layer = _Layer(operation := Operation(node, form.op))
    operands = forms.integer_operands(proto)
    for position, integers in operands.items():
        if integers.tensor in model.fixed:
            operation.weights[position] = weights.of_operator(model, node, integers)
        elif rounding := roundings.get(integers.tensor):
            operation.operands[position], layer.integers[position] = rounding, integers.tensor
    if form.rounds_input:
        operation.operands[0] = dynamic_rounding()
    if (bias := forms.input_at(proto, form.bias)) in model.fixed:
        operation.weights[2] = weights.bias(model, bias, [operands[0].scale, operands[1].scale])
    if rounding := roundings.get(proto.output[0]):
        operation.results[0] = rounding
    if proto.name.endswith("_MatMul_quant"):  # quantize_dynamic first turns a Gemm into a MatMul and an Add
        operation.renamed = "_MatMul"
    return layer


def _between_quantisers(model: Model, node: int, roundings: Roundings) -> _Layer | None:
    """A float node, with whatever Q/DQ nodes stand around it."""
    proto = model.protos[node]
    layer = _Layer(operation := Operation(node, proto.op_type))
    reads_floats = False
    for position, name in enumerate(proto.input):
        if name in model.fixed:
            if weight := weights.dequantised(model, name):
                operation.weights[position] = weight
        elif integers := _dequantised_from(model, name):
            if rounding := roundings.get(integers):
                operation.operands[position], layer.integers[position] = rounding, integers
        elif name:
            reads_floats |= "float" in (model.graph.tensors[name].dtype or "float")
    for position, name in enumerate(proto.output):
        quantiser = _only_quantiser(model, name)
        rounding = roundings.get(model.protos[quantiser].output[0]) if quantiser is not None else None
        if rounding and not rounding.dynamic:
            operation.results[position] = rounding
    reads_integers = bool(layer.integers) and not reads_floats
    is_product = proto.op_type in forms.PRODUCTS
    has_float_weight = is_product and proto.input[1] in model.fixed and 1 not in operation.weights
    layer.quantised = bool(operation.weights) or (
        reads_integers and not has_float_weight and (is_product or bool(operation.results))
    )
    return layer if layer.quantised or operation.operands or operation.results else None


def _dequantised_from(model: Model, name: str) -> str | None:
    writer = model.writer_of(name)
    if writer is not None and writer.op_type == "Cast":  # from the scale's type to the model's
        return _dequantised_from(model, writer.input[0])
    return writer.input[0] if writer is not None and writer.op_type == forms.DEQUANTISE else None


def _only_quantiser(model: Model, name: str) -> int | None:
    """The quantiser of a tensor that nothing reads unrounded."""
    readers = [i for i in model.readers.get(name, ()) if model.protos[i].op_type not in _READS_SHAPE]
    if len(readers) != 1 or name in model.graph.outputs:
        return None
    return readers[0] if model.protos[readers[0]].op_type in forms.QUANTISE else None


def _is_shared(model: Model, integers: str, layer: _Layer, bordering: list[_Layer]) -> bool:
    """Whether the layer also answers for what other nodes read, as a residual Add beside a convolution."""
    writer = model.writer_of(integers)
    if writer is None or (
        writer.op_type in forms.QUANTISE and _only_quantiser(model, writer.input[0]) is None
    ):
        return False
    return any(other.claim < layer.claim and integers in other.integers.values() for other in bordering)


def _nested(model: Model) -> Iterator[Operation]:
    graph = model.graph
    for i, node in enumerate(graph.nodes):
        if node.owner is not None:
            sources = (graph.nodes[j].op for name in node.inputs for j in graph.writers.get(name, ()))
            if forms.is_quantised_form(node.op) or (
                node.op in forms.PRODUCTS and forms.DEQUANTISE in sources
            ):
                yield Operation(i, node.op, nested=True)


def _companions(model: Model, node: int, quantised: set[int], products: set[int]) -> list[int]:
    """The quantised neighbours on the side that takes the fewest products out of integers.

    ONNX Runtime's optimiser WeightBiasQuantization rounds the float weights of a convolution or Gemm that
    reads a dequantiser and writes to a quantiser, directly or through ReLUs. The layer's neighbours keep
    those two in place. So the layer only stays in float if all neighbours on one side are excluded with it.
    """
    proto = model.protos[node]
    after = _readers(model, proto.output[0], (*_CROSSED, "Relu", "Clip"))
    sides = [quantised.intersection(side) - {node} for side in (after, _before(model, proto.input[0]))]
    return sorted(min(sides, key=lambda side: (len(side & products), len(side))))


def _before(model: Model, name: str) -> Iterator[int]:
    """The nodes that write or read this tensor, or one that it is a copy of."""
    yield from _readers(model, name, _CONVERSIONS)
    if (writer := model.writer.get(name)) is not None:
        yield writer
        if (proto := model.protos[writer]).op_type in _CROSSED:
            yield from _before(model, proto.input[0])


def _readers(model: Model, name: str, through: Collection[str]) -> Iterator[int]:
    for reader in model.readers.get(name, ()):
        yield reader
        if (proto := model.protos[reader]).op_type in through:
            yield from _readers(model, proto.output[0], through)


# The rounding that made each integer activation of a quantised model.


def roundings_of(model: Model) -> Roundings:
    """Tensors that hold the same rounded values, reshaped or pooled, have one and the same `Rounding`."""
    found: Roundings = {}
    for node in model.steps:
        proto = model.protos[node]
        form = forms.form_of(proto)
        if proto.op_type == "DynamicQuantizeLinear":
            found[proto.output[0]] = dynamic_rounding()
        elif proto.op_type == "QuantizeLinear":
            found[proto.output[0]] = _of_quantiser(model, proto, found)
        elif form and form.result and forms.input_at(proto, form.result[0]):
            scale, zero_point = (forms.input_at(proto, position) for position in form.result)
            quantiser = helper.make_node("QuantizeLinear", [_FLOATS, scale, zero_point], [_INTEGERS])
            found[proto.output[0]] = _static(model, quantiser, proto.output[0])
        elif proto.op_type in forms.MOVES and proto.input[0] in found:
            moved = proto.output if proto.op_type == "Split" else proto.output[:1]
            found.update(dict.fromkeys(moved, found[proto.input[0]]))
    return found


def dynamic_rounding() -> Rounding:
    return Rounding(_by_own_range, dynamic=True)


def _of_quantiser(model: Model, quantiser: Proto, earlier: Roundings) -> Rounding | None:
    before = _moved_from(model, quantiser.input[0])
    scale, zero_point = quantiser.input[1], forms.input_at(quantiser, 2)
    if before and _same(model, before.scale, scale) and _same(model, before.zero_point, zero_point):
        return earlier.get(before.tensor)  # None for rows of a table, which is rounded as a weight
    return _static(model, quantiser, quantiser.output[0])


def _moved_from(model: Model, name: str) -> Integers | None:
    """The integers that this tensor is a dequantised copy of, apart from its shape."""
    while name in model.writer:
        proto, node = model.protos[model.writer[name]], model.graph.nodes[model.writer[name]]
        if proto.op_type == forms.DEQUANTISE:
            return forms.integer_operands(proto)[0]
        interpolates = proto.op_type == "Resize" and node.attributes.get("mode", "nearest") != "nearest"
        if proto.op_type not in forms.MOVES or interpolates:
            break
        name = proto.input[0]
    return None


def _same(model: Model, one: str, other: str) -> bool:
    x, y = model.constant(one), model.constant(other)
    return one == other or (x is not None and y is not None and np.array_equal(x, y))


def _static(model: Model, quantiser: Proto, integers: str) -> Rounding:
    """The model's own pair of nodes does the rounding, so every type, axis and block size works."""
    # A dequantiser whose scale is not the quantiser's does harm too.
    reader = next((model.protos[i] for i in model.readers.get(integers, ())), None)
    if reader is None or reader.op_type != forms.DEQUANTISE:
        reader = helper.make_node(forms.DEQUANTISE, ["", *quantiser.input[1:]], [], domain=quantiser.domain)
        reader.attribute.extend(a for a in quantiser.attribute if a.name in ("axis", "block_size"))
    source, dtype = quantiser.input[0], model.graph.tensors[quantiser.input[1]].dtype or "float32"
    pair = [_rewired(quantiser, source, _INTEGERS), _rewired(reader, _INTEGERS, _ROUNDED)]

    @cache
    def function() -> Callable[[Run], Run]:
        return model.function(pair, {source: np.zeros(0, dtype)}, [_ROUNDED])

    def apply(x: Array) -> Array:
        return function()({source: x.astype(dtype, copy=False)})[_ROUNDED].astype(x.dtype, copy=False)

    scale, zero_point = (model.constant(forms.input_at(quantiser, position)) for position in (1, 2))
    return Rounding(apply, dynamic=scale is None, range=_range(scale, zero_point))


def _rewired(proto: Proto, source: str, result: str) -> Proto:
    copy = helper.make_node(proto.op_type, [source, *proto.input[1:]], [result], domain=proto.domain)
    copy.attribute.extend(proto.attribute)
    return copy


def _range(scale: Array | None, zero_point: Array | None) -> Range | None:
    if scale is None or zero_point is None or scale.size != 1 or zero_point.dtype.kind not in "iu":
        return None
    limits, step, zero = np.iinfo(zero_point.dtype), float(scale.item()), int(zero_point.item())
    return Range((limits.min - zero) * step, (limits.max - zero) * step, limits.max - limits.min + 1)


def _by_own_range(x: Array) -> Array:
    """DynamicQuantizeLinear, and back."""
    low, high = x.min(initial=0), x.max(initial=0)
    scale = (high - low) / x.dtype.type(255) or x.dtype.type(1)
    zero = np.rint(-low / scale)
    rounded: Array = np.asarray(np.clip(np.rint(x / scale), -zero, 255 - zero) * scale, x.dtype)
    return rounded

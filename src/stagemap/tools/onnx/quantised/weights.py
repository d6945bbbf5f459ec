"""A quantised model's weights, as the floats that they stand for."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

import numpy as np
from onnx import helper

from stagemap.ir.graph import element_count
from stagemap.tools.common.quantised import Weight
from stagemap.tools.common.running import Array
from stagemap.tools.onnx.quantised import forms
from stagemap.tools.onnx.quantised.forms import Integers
from stagemap.tools.onnx.quantised.program import Model


def dequantised(model: Model, name: str) -> Weight | None:
    """A constant that comes out of a DequantizeLinear, perhaps through a transposition or a cast."""
    source = name
    while (proto := model.writer_of(source)) is not None:
        if proto.op_type == forms.DEQUANTISE:
            scales = element_count(model.graph.tensors[proto.input[1]].shape)
            return Weight(partial(model.value, name), _bits(model, proto.input[0]), scales == 1)
        source = forms.input_at(proto, 0)
    return None


def of_operator(model: Model, node: int, integers: Integers) -> Weight:
    """An operand of a node in the operator form."""
    described = model.graph.nodes[node]
    scale = model.value(integers.scale) if integers.scale else _scale_after(model, node, integers)

    def along_channels(vector: Array, rank: int) -> Array:
        if vector.size == 1:
            return vector.reshape(())
        if "LSTM" in described.op:  # for each direction, one scale or one for each column
            return vector.reshape(len(vector), 1, -1)
        leading = described.op in ("QLinearConv", "ConvInteger") or described.attributes.get("transB")
        return vector.reshape(-1, *[1] * (rank - 1)) if leading else vector

    def values() -> Array:
        stored = model.value(integers.tensor).astype(np.float32)
        if integers.zero_point:
            stored -= along_channels(model.value(integers.zero_point), stored.ndim)
        result: Array = stored * along_channels(scale, stored.ndim)
        return result

    return Weight(values, _bits(model, integers.tensor), scale.size == 1)


def bias(model: Model, name: str, scales: list[str]) -> Weight:
    return Weight(lambda: model.value(name) * model.value(scales[0]) * model.value(scales[1]), 32, False)


def table(model: Model, node: int) -> Weight | None:
    """The integer table of a Gather. Its scale stands wherever the rows are next used."""
    stored, *_ = model.protos[node].input
    pending = list(model.protos[node].output) if _bits(model, stored) == 8 else []
    while pending:
        name = pending.pop()
        for reader in (model.protos[i] for i in model.readers.get(name, ())):
            for integers in forms.integer_operands(reader).values():
                if integers.tensor == name and integers.scale in model.fixed:
                    return of_operator(model, node, integers._replace(tensor=stored))
            pending += reader.output if reader.op_type in forms.MOVES and reader.input[0] == name else []
    return None


def packed(model: Model, node: int) -> Weight:
    """Weights in blocks. The operator itself unpacks them: times the identity, or every row gathered."""
    proto, attributes = model.protos[node], model.graph.nodes[node].attributes
    kept = [attribute for attribute in proto.attribute if attribute.name != "accuracy_level"]

    def run(inputs: list[str], probe: Callable[[], Array]) -> Array:
        copy = helper.make_node(proto.op_type, inputs, ["(weight)"], domain=proto.domain)
        copy.attribute.extend(kept)
        given = {"(probe)": probe()}
        return model.function([copy], given, ["(weight)"], threads=0)(given)["(weight)"]

    if proto.op_type == "GatherBlockQuantized":
        shape = model.graph.tensors[proto.input[0]].shape or ()
        rows = partial(np.arange, shape[attributes.get("gather_axis", 0)], dtype=np.int64)
        inputs = [proto.input[0], "(probe)", *proto.input[2:]]
        return Weight(partial(run, inputs, rows), attributes.get("bits", 4), False)
    identity = partial(np.eye, attributes["K"], dtype=model.graph.tensors[proto.input[2]].dtype)
    without_bias = ["(probe)", *proto.input[1:5]]
    return Weight(partial(run, without_bias, identity), attributes.get("bits", 4), False)


def _scale_after(model: Model, node: int, weight: Integers) -> Array:
    """MatMulInteger and ConvInteger take no scales: their sums are cast, and multiplied by both of them."""
    scales = {name: _scale_of_quantiser(model, name) for name in model.protos[node].input[:2]}
    if scales[weight.tensor]:  # the model quantises this weight itself
        return model.value(scales[weight.tensor])
    other = next(scale for name, scale in scales.items() if name != weight.tensor)
    name = model.protos[node].output[0]
    while len(readers := model.readers.get(name, [])) == 1:
        reader = model.protos[readers[0]]
        if reader.op_type == "Mul":
            factor = next(each for each in reader.input if each != name)
            if factor in model.fixed:  # both scales in one, unless the other is dynamic and comes apart
                return model.value(factor) / (model.value(other) if other in model.fixed else 1)
            product = model.writer_of(factor)
            if product is not None and (fixed := [each for each in product.input if each in model.fixed]):
                return model.value(fixed[0])
        name = reader.output[0]
    raise LookupError(f"the scale of {weight.tensor!r} cannot be found")


def _scale_of_quantiser(model: Model, integers: str) -> str:
    writer = model.writer_of(integers)
    if writer is None or writer.op_type not in forms.QUANTISE:
        return ""
    return str(writer.output[1] if writer.op_type == "DynamicQuantizeLinear" else writer.input[1])


def _bits(model: Model, name: str) -> int | None:
    match = re.fullmatch(r"u?int(\d+)", model.graph.tensors[name].dtype or "")
    return int(match[1]) if match else None

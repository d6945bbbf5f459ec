"""The rounding that made each integer activation of a quantised model."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np
from onnx import helper

from stagemap.tools.common.quantised import Range, Rounding
from stagemap.tools.common.running import Array, Run
from stagemap.tools.onnx.quantised import forms
from stagemap.tools.onnx.quantised.forms import Integers
from stagemap.tools.onnx.quantised.program import Model, Proto

_FLOATS, _INTEGERS, _ROUNDED = "(floats)", "(integers)", "(rounded)"
Roundings = dict[str, Rounding | None]  # by the name of the integer tensor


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

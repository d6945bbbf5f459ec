"""What else to exclude, so that ONNX Runtime does not quantise an excluded layer as it loads the model.

Its optimiser WeightBiasQuantization rounds the float weights of a convolution or Gemm that reads a
dequantiser and writes to a quantiser, directly or through ReLUs. The layer's neighbours keep those two in
place. So the layer only stays in float if all its neighbours on one side are excluded with it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from stagemap.tools.onnx.quantised import forms
from stagemap.tools.onnx.quantised.program import Model

REQUANTISED = frozenset({"Conv", "ConvTranspose", "Gemm"})
_CONVERSIONS = (*forms.QUANTISE, forms.DEQUANTISE)
# The runtime copies a Q/DQ pair across these, so a rounding beyond them counts too.
_CROSSED = (*_CONVERSIONS, "MaxPool", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Slice")


def companions(model: Model, node: int, quantised: set[int], products: set[int]) -> list[int]:
    """The quantised neighbours on the side that takes the fewest products out of integers."""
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

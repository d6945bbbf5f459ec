"""The type that a layer computes in."""

from __future__ import annotations

import re

from stagemap.formats.tensorrt import operators, tensors
from stagemap.ir.graph import Node

_TACTIC_TYPES = {
    "bf16": "bfloat16",
    "e4m3": "float8_e4m3fn",
    "i8": "int8",
    "int8": "int8",
    "f16": "float16",
    "h16816": "float16",
    "h1688": "float16",
    "h884": "float16",
    "f32": "float32",
}
_TACTIC_TYPE = re.compile(f"_({'|'.join(_TACTIC_TYPES)})")


def precision_of(node: Node) -> str | None:
    """The type that the layer computes in. No file records it, so it is read off the data."""
    inputs, outputs = node.input_views or (), node.output_views or ()
    converts = node.hints.inserted or "reformat" in node.op.lower()
    types = [t.dtype for t in ((*outputs, *inputs) if converts else (*inputs, *outputs)) if t.dtype]
    weights = node.attributes.get("Weights") or node.attributes.get("weights")
    if isinstance(weights, dict) and (dtype := tensors.dtype_of(str(weights.get("Type")))):
        types.append(dtype)
    if not types and (match := _TACTIC_TYPE.search(str(node.attributes.get("TacticName")))):
        types.append(_TACTIC_TYPES[match[1]])
    # Indices and masks say nothing about the arithmetic.
    arithmetic = [dtype for dtype in types if "float" in dtype or dtype in operators.QUANTIZED]
    return next(iter(arithmetic or types), None)

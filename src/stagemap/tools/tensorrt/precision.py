"""The type that a layer computes in. No file records it, so it is read off the kernel's name and the data."""

from __future__ import annotations

import re

from stagemap.ir import ops, work
from stagemap.ir.graph import Node, element_count
from stagemap.tools.tensorrt import tensors

_TYPES = {
    "bf16": "bfloat16",
    "e4m3": "float8_e4m3fn",
    "e2m1": "float4_e2m1fn",
    "i8": "int8",
    "f16": "float16",
    "tf32": "float32",
    "f32": "float32",
}
_TYPE = "|".join(_TYPES)
# In `gemm_i8f32_i8i32_f32`, the first pair is what is read and written, and the second is what is
# multiplied and summed.
_MULTIPLIED = re.compile(rf"_(?:{_TYPE})+_({_TYPE})(?:i32|f32|f16)_")
_READ = re.compile(rf"_({_TYPE})")
# Older kernels are named after their instruction, and before it after the type that they write.
_INSTRUCTIONS = {
    "int8": re.compile(r"_(?:i8816|i16832|icudnn|int8)"),
    "float16": re.compile(r"_h(?:884|1688|16816)"),
}
_HALF = ("float16", "bfloat16")
_DELICATE = {"sum", "exp", "sqrt", "erf", "tanh"}  # what a model casts up for


def precision_of(node: Node) -> str | None:
    """For a convolution or product, the type that it multiplies: sums are often wider."""
    stated = _in_tactic(str(node.attributes.get("TacticName")))
    if ops.node_category(node) in work.PRODUCTS:
        first = _narrow_operands(node) or _in_data(node)
        # A float that is listed first may be a bias or a scale. Then the kernel's name tells.
        plausible = work.is_quantized(stated) or any(t.dtype == stated for t in node.input_views or ())
        if stated and plausible and not work.is_quantized(first):
            return stated
        return first or stated or _read_by_tactic(node)
    return "float32" if _widens(node) else _in_data(node) or stated or _read_by_tactic(node)


def _in_tactic(tactic: str) -> str | None:
    if match := _MULTIPLIED.search(tactic):
        return _TYPES[match[1]]
    return next((dtype for dtype, pattern in _INSTRUCTIONS.items() if pattern.search(tactic)), None)


def _read_by_tactic(node: Node) -> str | None:
    match = _READ.search(str(node.attributes.get("TacticName")))
    return _TYPES[match[1]] if match else None


def _narrow_operands(node: Node) -> str | None:
    """Two 8-bit operands, wherever they are listed. With one, the weight alone is quantised."""
    narrow = [t.dtype for t in node.input_views or () if work.is_quantized(t.dtype)]
    activations = [t for t in node.input_views or () if work.is_quantized(t.dtype) and t.role != "weight"]
    return narrow[0] if len(narrow) > 1 and activations else None


def _widens(node: Node) -> bool:
    """Whether a generated kernel reads only 16-bit floats, and casts them before its statistics."""
    reads = [t for t in node.input_views or () if t.role != "weight" and element_count(t.shape) != 1]
    if not reads or any(t.dtype not in _HALF for t in reads) or "Cast" not in node.does:
        return False
    after = node.does[node.does.index("Cast") + 1 :]
    return any(_DELICATE.intersection(ops.primitives(op)) for op in after)


def _in_data(node: Node) -> str | None:
    inputs, outputs = node.input_views or (), node.output_views or ()
    converts = node.hints.inserted or "reformat" in node.op.lower()
    types = [t.dtype for t in ((*outputs, *inputs) if converts else (*inputs, *outputs)) if t.dtype]
    weights = node.attributes.get("Weights") or node.attributes.get("weights")
    if isinstance(weights, dict) and (dtype := tensors.dtype_of(str(weights.get("Type")))):
        types.append(dtype)
    # Indices and masks say nothing about the arithmetic.
    arithmetic = [dtype for dtype in types if "float" in dtype or work.is_quantized(dtype)]
    return next(iter(arithmetic or types), None)

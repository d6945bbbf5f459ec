"""What ONNX Runtime's fused operators do, in standard operators."""

from __future__ import annotations

from collections.abc import Sequence

from stagemap.formats.onnx.origins import NCHWC
from stagemap.ir.graph import Node

_FIXED = {
    "BiasGelu": ("Add", "Gelu"),
    "BiasSoftmax": ("Add", "Softmax"),
    "BiasDropout": ("Add", "Dropout"),
    "SkipSimplifiedLayerNormalization": ("Add", "RMSNormalization"),
    "SkipGroupNorm": ("Add", "GroupNormalization"),
    "EmbedLayerNormalization": ("Gather", "Gather", "Add", "LayerNormalization"),
    "Attention": ("Gemm", "Attention"),  # with its projection to Q, K and V, unlike the standard one
    "QAttention": ("Gemm", "Attention"),
    "GemmFastGelu": ("Gemm", "Gelu"),
}


def operators(node: Node, domain: str, operands: Sequence[str]) -> tuple[str, ...]:
    """The value of `Node.does`. In `operands`, an omitted input is ""."""
    if not domain.startswith("com.microsoft"):
        return ()

    def given(position: int, op: str) -> tuple[str, ...]:
        return (op,) if any(operands[position : position + 1]) else ()

    named = node.attributes.get("activation")
    activation = (named,) if named and isinstance(named, str) else ()
    if node.op in ("FusedConv", "NhwcFusedConv") or (node.op, domain) == ("Conv", NCHWC):
        return ("Conv", *given(3, "Add"), *activation)
    if node.op.startswith("Reorder") and node.attributes.get("channels_last"):
        return ("Transpose",)  # it has absorbed the model's own
    if node.op == "FusedGemm":
        return ("Gemm", *activation)
    if node.op in ("FusedMatMul", "TransposeMatMul", "FusedMatMulActivation"):
        transposed = any(value for key, value in node.attributes.items() if key.startswith("trans"))
        scaled = node.attributes.get("alpha", 1) != 1
        return (*["Transpose"] * transposed, "MatMul", *["Mul"] * scaled, *activation)
    if node.op == "FastGelu":
        return (*given(1, "Add"), "Gelu")
    if node.op == "QuickGelu":
        return (*["Mul"] * (node.attributes.get("alpha") != 1), "Sigmoid", "Mul")
    if node.op == "SkipLayerNormalization":
        return (*given(4, "Add"), "Add", "LayerNormalization")
    return _FIXED.get(node.op, ())

"""What ONNX Runtime's fused operators do, in standard operators."""

from __future__ import annotations

import re
from collections.abc import Sequence

from stagemap.ir.graph import Graph, Node
from stagemap.mapping.dataflow.roles import Steps, describe
from stagemap.tools.onnx.origins import NCHWC

_FIXED = {
    "BiasGelu": ("BiasAdd", "Gelu"),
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
        # To stay in the blocked layout, a BatchNorm or a scale is run as a depthwise convolution.
        stands_for = re.search(r"_(bn|mul)_nchwc(_token_\d+)?$", node.name)
        main = {"bn": "BatchNormalization", "mul": "Mul"}[stands_for[1]] if stands_for else "Conv"
        return (main, *given(3, "Add"), *activation)
    if node.op.startswith("Reorder") and node.attributes.get("channels_last"):
        return ("Transpose",)  # it has absorbed the model's own
    if node.op == "FusedGemm":
        return ("Gemm", *activation)
    if node.op in ("FusedMatMul", "TransposeMatMul", "FusedMatMulActivation"):
        transposed = any(value for key, value in node.attributes.items() if key.startswith("trans"))
        scaled = node.attributes.get("alpha", 1) != 1
        return (*["Transpose"] * transposed, "MatMul", *["Mul"] * scaled, *activation)
    if node.op == "FastGelu":
        return (*given(1, "BiasAdd"), "Gelu")
    if node.op == "QuickGelu":
        return (*["Mul"] * (node.attributes.get("alpha") != 1), "Sigmoid", "Mul")
    if node.op == "SkipLayerNormalization":
        return (*given(4, "BiasAdd"), "Add", "LayerNormalization")
    return _FIXED.get(node.op, ())


def steps(graph: Graph, node: Node) -> Steps | None:
    """An Attention with weights of its own does three projections, where `does` has them as one."""
    if node.does != _FIXED["Attention"]:
        return None
    return describe((*("MatMul", "BiasAdd") * 3, "Attention"))


def weight_count(node: Node) -> int | None:
    """A weight of four bits is packed, so its tensor does not tell its size."""
    rows, columns = node.attributes.get("K"), node.attributes.get("N")
    return rows * columns if isinstance(rows, int) and isinstance(columns, int) else None

"""What TensorRT's layers mean."""

from __future__ import annotations

from stagemap.ir import ops
from stagemap.ir.graph import Node
from stagemap.mapping.dialect import Dialect
from stagemap.tools.tensorrt import grammar, kernels, layers, operators, rules

# The clipped words are those of kernel names, which a version 1 bundle holds as they stood.
_OPERATORS = {
    "attention": {f"matmul {ops.SOFTMAX} matmul": "trtattention"},
    "conv": {"conv": "correlation corr"},
    "matmul": {"matmul": "matrixmultiply"},
    "norm": {
        f"{ops.NORMALIZE} mul add": "gnor",
        ops.NORMALIZE: "inor",
    },
    "resize": {"resize": "resi"},
    "reduce": {"max": "maxr minr"},
    "activation": {"sigmoid": "sigm"},
    "index": {
        "gather": "gath",
        "scatter": "scat",
        "concat": "conc",
    },
    "elementwise": {
        "select": "sele",
        "compare": "eql gtr",
        "isnan": "isna",
        "round": "roun",
    },
    "quantize": {
        "quantize": """trtfp8quantizelinear trtint4quantizelinear trtfp4dynamicquantize
            trtmxfp8dynamicquantize""",
        "dequantize": "trtfp8dequantizelinear trtint4dequantizelinear trtmxfp8dequantizelinear",
        "quantize dequantize": "trtfp4qdq",
    },
    "view": {
        "reshape": "resh",
        "transpose": "tran",
        "slice": "slic",
        "expand": "repl",
    },
    "reformat": {"identity": "myelinreformat"},
    "bookkeeping": {"check": "signal wait signalandwait shapecall trainstation devicetoshapehost"},
}


def _weight_count(node: Node) -> int | None:
    listed = node.attributes.get("Weights")
    count = listed.get("Count") if isinstance(listed, dict) else None
    return count if isinstance(count, int) else None


DIALECT = Dialect(
    operators=_OPERATORS,
    provenance="complete",
    order="depth-first",
    rules={
        "seed": (rules.reserve_rescaling,),
        "search": (rules.unlisted_operators, rules.restore_order, rules.rescaling_kernel),
        "finish": (rules.inlined_tables, rules.padding_kernels),
    },
    steps=kernels.steps,
    weight_count=_weight_count,
    cited=lambda name: (operators.named_by(name), layers.module_named_by(name)),
    is_generated=grammar.is_generated,
)

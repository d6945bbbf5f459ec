"""ONNX's own spellings of operators."""

from __future__ import annotations

from stagemap.ir import ops
from stagemap.mapping.dialect import Dialect
from stagemap.tools.onnxruntime import fused

_OPERATORS = {
    "conv": {"conv": "qlinearconv convinteger"},
    "matmul": {"matmul": "qlinearmatmul matmulinteger"},
    "norm": {
        "affine": "batchnormalization",
        f"{ops.NORMALIZE} mul add": "layernormalization groupnormalization",
        ops.NORMALIZE: "instancenormalization",
        ops.RMS: "rmsnormalization",
        "mul sum sqrt mul": "lpnormalization",
    },
    "pool": {
        "maxpool": "globalmaxpool",
        "sum": "globalaveragepool",
    },
    "reduce": {"abs sum": "reducel1", "exp sum log": "reducelogsumexp", "mul sum": "reducesumsquare"},
    "index": {
        "gather": "gathernd gatherelements",
        "scatter": "scatternd scatterelements",
        "concat": "concatfromsequence",
    },
    "elementwise": {"triangle": "trilu"},
    "quantize": {
        "quantize": "quantizelinear dynamicquantizelinear",
        "dequantize": "dequantizelinear",
    },
    "view": {"slice": "splittosequence sequenceat"},
    "cast": {"cast": "castlike"},
    "shape": {"fill": "constantofshape"},
}

# ONNX Runtime's quantisers and its transformer optimiser write its operators into ordinary files.
DIALECT = Dialect(operators=_OPERATORS, steps=fused.steps, weight_count=fused.weight_count)

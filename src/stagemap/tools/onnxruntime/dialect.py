"""ONNX Runtime's own operators. `fused.py` says what those with optional parts do."""

from __future__ import annotations

from stagemap.ir import ops
from stagemap.mapping.dialect import Dialect
from stagemap.tools.onnxruntime import fused

_OPERATORS = {
    "attention": {
        f"matmul {ops.SOFTMAX} matmul": """multiheadattention groupqueryattention qattention packedattention
            packedmultiheadattention decodermaskedmultiheadattention decodermaskedselfattention
            pagedattention""",
    },
    "conv": {"conv": "fusedconv nhwcconv nhwcfusedconv"},
    "matmul": {
        "matmul": """fusedgemm fusedmatmul qgemm matmulintegertofloat dynamicquantizematmul matmulnbits
            matmulbnb4 matmulfpq4 gemmfloat8""",
    },
    "norm": {
        f"add {ops.NORMALIZE} mul add": "skiplayernormalization",
        f"gather gather add {ops.NORMALIZE} mul add": "embedlayernormalization",
        ops.RMS: "simplifiedlayernormalization",
        f"add {ops.RMS}": "skipsimplifiedlayernormalization",
    },
    "pool": {"sum": "qlinearglobalaveragepool qlinearaveragepool", "maxpool": "nhwcmaxpool"},
    "reduce": {"sum": "qlinearreducemean"},
    "activation": {
        "leaky": "qlinearleakyrelu",
        "sigmoid": "qlinearsigmoid",
        "sigmoid mul": "quickgelu",
        f"bias {ops.GELU}": "biasgelu",
        ops.GELU_TANH: "fastgelu",
        ops.SOFTMAX: "qlinearsoftmax",
    },
    "index": {"concat": "qlinearconcat", "gather": "gatherblockquantized"},
    "elementwise": {
        "add": "qlinearadd",
        "mul": "qlinearmul",
        "select": "qlinearwhere",
    },
    "control": {"recurrent": "dynamicquantizelstm"},
    "reformat": {"identity": "reorderinput reorderoutput memcpyfromhost memcpytohost"},
}

DIALECT = Dialect(
    operators=_OPERATORS, order="depth-first", steps=fused.steps, weight_count=fused.weight_count
)

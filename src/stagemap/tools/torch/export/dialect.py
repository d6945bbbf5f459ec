"""ATen's operators, as `torch.export` writes them."""

from __future__ import annotations

from stagemap.ir import ops
from stagemap.mapping.dialect import Dialect

_OPERATORS = {
    "attention": {
        f"matmul {ops.SOFTMAX} matmul": """scaleddotproductflashattention scaleddotproductflashattentionforcpu
            scaleddotproductefficientattention scaleddotproductcudnnattention flexattention""",
    },
    "matmul": {
        "matmul": "mm bmm intmm scaledmm mv linalgmatmul",
        "matmul bias": "addmm baddbmm addbmm addmv",
    },
    "norm": {
        "affine": "batchnormlegit batchnormlegitnotraining batchnormlegitfunctional cudnnbatchnorm",
        ops.RMS: "fusedrmsnorm",
    },
    "pool": {
        "maxpool": "maxpoolwithindices adaptivemaxpool",
        "sum": "adaptiveavgpool",
    },
    "resize": {
        "resize": """upsamplenearest upsamplebilinear upsamplebicubic upsamplelinear upsampletrilinear
            upsamplenearestexact upsamplebilinearaa upsamplebicubicaa""",
        "sample": "gridsampler",
    },
    "reduce": {
        "max": "amax amin",
        "mul sum sqrt": "linalgvectornorm",
        "sum add mul sum": "varmean",
    },
    "activation": {
        "clip": "clampmin clampmax hardtanh",
        ops.SOFTMAX: "safesoftmax",
    },
    "index": {
        "gather": "indexselect takealongdim unsafeindex",
        "scatter": "scatteradd indexput indexcopy indexadd slicescatter selectscatter maskedscatter",
        "pad": "constantpadnd reflectionpad replicationpad",
    },
    "elementwise": {
        "add": "rsub",
        "mul": "truediv truedivide floordivide",
        "mul add": "addcmul",
        "select": "maskedfill",
    },
    "quantize": {
        "quantize": "quantizepertensor quantizeperchannel",
        "dequantize": "dequantizepertensor dequantizeperchannel",
        "quantize dequantize": "fakequantizepertensoraffine fakequantizeperchannelaffine",
    },
    "control": {
        "loop": "whileloop mapimpl",
        "recurrent": "rnntanh rnnrelu",
        "wrapper": "wrapwithsetgradenabled wrapwithautocast",
    },
    "view": {
        "reshape": "unsafeview viewas reshapeas",
        "transpose": "t mt numpyt movedim swapaxes",
        "slice": "narrow splitwithsizes chunk unbind tensorsplit asstrided",
        "expand": "expandas repeatinterleave broadcasttensors",
        "identity": "featuredropout clone contiguous alias detach liftfresh",
    },
    "cast": {"cast": "to typeas convertelementtype"},
    "shape": {
        "shape": "symsize symnumel symstride",
        "fill": "zeroslike oneslike fulllike emptylike newzeros newones newfull newempty",
    },
    "constant": {"constant": "scalartensor"},
    "bookkeeping": {
        "check": "asserttensormetadata assertscalar assertasync symconstrainrange symconstrainrangeforsize",
    },
}

# Hugging Face's `kernels` package wraps a model's own functions.
DIALECT = Dialect(operators=_OPERATORS, own_code="torch|(site|dist)-packages/kernels")

"""The operator vocabulary: what each operator of any dialect is, and the primitives it is made of.

Primitives are coarse on purpose (a division is a `mul`, a mean is a `sum`), because exporters and
compilers swap such operators freely. Two nodes can be counterparts when they share a primitive.
"""

from __future__ import annotations

import re
from functools import lru_cache

from stagemap.ir.graph import Node

# In order of precedence: a fused node has the first category among those of its operators.
CATEGORIES = (
    "attention", "conv", "matmul", "norm", "pool", "resize", "reduce", "activation", "index",
    "elementwise", "quantize", "control", "other", "view", "cast", "reformat", "shape", "constant",
    "bookkeeping",
)  # fmt: skip

HEAVY = frozenset({"conv", "matmul"})
# Primitives that move or retype values without computing new ones.
VIEWS = frozenset({"reshape", "transpose", "slice", "expand", "cast", "identity"})
QUANTIZING = frozenset({"quantize", "dequantize"})

_SOFTMAX = "max add exp sum mul"
_NORMALIZE = "sum add mul sum add sqrt mul"
_RMS = "mul sum add sqrt mul mul mul"
_GELU = "mul erf add mul mul"
_GELU_TANH = "mul mul add mul tanh add mul mul"

# category -> primitives -> operator names, as `canonical` spells them.
_VOCABULARY: dict[str, dict[str, str]] = {
    "attention": {
        f"matmul {_SOFTMAX} matmul": """attention scaleddotproductattention multiheadattention
            groupqueryattention scaleddotproductflashattention scaleddotproductflashattentionforcpu
            scaleddotproductefficientattention scaleddotproductcudnnattention flexattention
            flashattention nomaskflashattentioncpu maskedflashattentioncpu maskedflashattentiongpu""",
    },
    "conv": {
        "conv": """conv convolution convtranspose deconvolution fusedconv qlinearconv convinteger
            nhwcconv nhwcfusedconv correlation corr deformconv""",
    },
    "matmul": {
        "matmul": """matmul mm bmm linear gemm fusedgemm fusedmatmul fc einsum batchmatmul qgemm
            qlinearmatmul matmulinteger matmulintegertofloat dynamicquantizematmul matmulnbits intmm
            scaledmm mv dot matrixmultiply fullyconnected tensordot""",
        "matmul bias": "addmm baddbmm",
    },
    "norm": {
        "affine": """batchnorm batchnormalization batchnormlegit batchnormlegitnotraining
            batchnormlegitfunctional cudnnbatchnorm scale""",
        f"{_NORMALIZE} mul add": """layernorm layernormalization groupnorm groupnormalization gnor
            normalization""",
        _NORMALIZE: "instancenorm instancenormalization inor",
        f"add {_NORMALIZE} mul add": "skiplayernormalization",
        f"gather gather add {_NORMALIZE} mul add": "embedlayernormalization",
        _RMS: "rmsnorm rmsnormalization simplifiedlayernormalization fusedrmsnorm",
        f"add {_RMS}": "skipsimplifiedlayernormalization",
        "mul sum sqrt mul": "lpnormalization",
        "lrn": "lrn",
    },
    "pool": {
        "maxpool": "maxpool maxpoolwithindices adaptivemaxpool globalmaxpool maxpoolceilmodetrue",
        "sum": """avgpool averagepool adaptiveavgpool globalaveragepool qlinearglobalaveragepool
            qlinearaveragepool avgpoolceilmodetrue""",
    },
    "resize": {
        "resize": """resize resi upsample upsamplenearest upsamplebilinear upsamplebicubic upsamplelinear
            upsampletrilinear upsamplenearestexact upsamplebilinearaa upsamplebicubicaa interpolate""",
        "sample": "gridsample gridsampler roialign",
    },
    "reduce": {
        "sum": "sum mean reducesum reducemean reduceadd",
        "max": "maxr minr amax amin reducemax reducemin argmax argmin topk sort",
        "mul sum sqrt": "reducel2 linalgvectornorm norm",
        "sum add mul sum": "var varmean",
        "scan": "cumsum cumprod",
        "any": "any all",
        "prod": "prod reduceprod",
    },
    "activation": {
        "clip": "relu relu6 clip clamp clampmin clampmax hardtanh",
        "leaky": "leakyrelu prelu",
        "elu": "elu selu celu",
        "sigmoid": "sigmoid sigm qlinearsigmoid",
        "sigmoid mul": "silu swish quickgelu glu",
        "hardsigmoid": "hardsigmoid",
        "hardsigmoid mul": "hardswish",
        "tanh": "tanh",
        "softplus": "softplus",
        "softplus tanh mul": "mish",
        _GELU: "gelu geluerf",
        f"bias {_GELU}": "biasgelu",
        _GELU_TANH: "fastgelu gelutanh",
        _SOFTMAX: "softmax safesoftmax reducesoftmax qlinearsoftmax",
        f"{_SOFTMAX} log": "logsoftmax reducelogsoftmax",
    },
    "index": {
        "gather": """gather gath gathernd gatherelements embedding index indexselect takealongdim
            unsafeindex""",
        "scatter": """scatter scat scatternd scatterelements scatteradd indexput indexcopy indexadd
            slicescatter selectscatter maskedscatter""",
        "concat": "concat conc cat concatenation stack concatfromsequence qlinearconcat",
        "pad": "pad constantpadnd reflectionpad replicationpad padconstant",
        "concat slice": "roll",
        "flip": "flip",
        "nonzero": "nonzero",
        "nms": "nonmaxsuppression nms",
        "onehot": "onehot",
    },
    "elementwise": {
        "add": "add sub rsub qlinearadd",
        "mul": "mul div truediv truedivide pow square reciprocal recip floordiv floordivide qlinearmul",
        "mul add": "addcmul",
        "mul mul add": "rotaryembedding",
        "sqrt": "sqrt",
        "sqrt mul": "rsqrt",
        "clip": "max min maximum minimum",
        "select": "where sele maskedfill",
        "compare": """equal eql eq ne notequal greater gtr gt ge greaterorequal greaterequal less lt le
            lessorequal""",
        "logic": """and or xor not logicaland logicalor logicalxor logicalnot bitwiseand bitwiseor
            bitwisexor bitwisenot invert""",
        "isnan": "isnan isna isinf",
        "round": "round roun floor ceil trunc",
        "mod": "mod remainder fmod",
        "neg": "neg negative",
        "triangle": "tril triu trilu",
        **{name: name for name in ("asin", "acos", "atan", "sinh", "cosh")},
        **{name: name for name in ("exp", "erf", "log", "abs", "sign", "sin", "cos", "tan")},
    },
    "quantize": {
        "quantize": """quantizelinear quantize dynamicquantizelinear dynamicquantize quantizepertensor
            quantizeperchannel trtfp8quantizelinear trtfp4dynamicquantize""",
        "dequantize": """dequantizelinear dequantize dequantizepertensor dequantizeperchannel
            trtfp8dequantizelinear""",
        "quantize dequantize": "fakequantizepertensoraffine fakequantizeperchannelaffine",
    },
    "control": {
        "branch": "if cond",
        "loop": "loop whileloop scan mapimpl",
        "recurrent": "lstm gru rnn rnntanh rnnrelu",
        "wrapper": "call wrapwithsetgradenabled wrapwithautocast",
    },
    "view": {
        "reshape": """reshape resh view unsafeview viewas reshapeas flatten unflatten squeeze unsqueeze
            staticreshape squeezeshape unsqueezeshape""",
        "transpose": "transpose tran permute t mt numpyt movedim swapaxes layouttransform",
        "reshape transpose": "shuffle pixelshuffle pixelunshuffle depthtospace spacetodepth",
        "slice": """slice slic select narrow split splitwithsizes chunk unbind splittosequence sequenceat
            tensorsplit asstrided""",
        "expand": """expand expandas broadcastto staticbroadcastto repl repeat tile repeatinterleave
            broadcasttensors""",
        "identity": """identity dropout featuredropout clone contiguous alias detach copy move noop
            liftfresh rebind rebindtensorshape transfer""",
    },
    "cast": {"cast": "cast castlike to typeas convertelementtype"},
    "reformat": {
        "identity": "reformat myelinreformat reorderinput reorderoutput memcpyfromhost memcpytohost",
    },
    "shape": {
        "shape": "shape size symsize symnumel symstride shapeof",
        "fill": """constantofshape zeroslike oneslike fulllike emptylike newzeros newones newfull
            newempty""",
    },
    "constant": {
        "constant": "constant constantexternal constantscalar scalartensor",
        "fill": "zeros ones full empty eye",
        "range": "range arange iota linspace",
    },
    "bookkeeping": {
        "check": """asserttensormetadata assertscalar assertasync symconstrainrange
            symconstrainrangeforsize signal wait shapecall trainstation devicetoshapehost chaincreate""",
    },
}  # fmt: skip

_ENTRIES = {
    name: (category, tuple(primitives.split()))
    for category, groups in _VOCABULARY.items()
    for primitives, names in groups.items()
    for name in names.split()
}


@lru_cache(maxsize=4096)
def canonical(name: str) -> str:
    """An operator's name without what dialects add: `max_pool2d` and `MaxPool` are both `maxpool`."""
    plain = re.sub(r"^_?native_|(?<!index)_copy$|[123]d(?=_|$)|[^a-z0-9]", "", name.lower())
    return plain or name


def known(name: str) -> bool:
    return canonical(name) in _ENTRIES


def primitives(name: str) -> tuple[str, ...]:
    """What an operator is made of. An unknown one is its own single primitive."""
    key = canonical(name)
    return _ENTRIES[key][1] if key in _ENTRIES else (f"?{key}",)


@lru_cache(maxsize=4096)
def category(operators: tuple[str, ...]) -> str:
    found = {_ENTRIES[key][0] for key in map(canonical, operators) if key in _ENTRIES}
    return next((name for name in CATEGORIES if name in found), "other")


def node_category(node: Node) -> str:
    if node.hints.inserted:
        return "bookkeeping" if node.hints.inserted == "bookkeeping" else "reformat"
    return category(node.operators)

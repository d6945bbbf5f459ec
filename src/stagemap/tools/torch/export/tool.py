"""PyTorch: ATen's operators, and its sources, which are a .pt2 archive or a live ExportedProgram."""

from __future__ import annotations

from stagemap.errors import StagemapError
from stagemap.ir import ops
from stagemap.ir.run import File
from stagemap.mapping.dialect import Dialect
from stagemap.tools.common.files import Content
from stagemap.tools.tool import Readers, Reading, Readings, Refusal, Tool, class_names
from stagemap.tools.torch.export.work import METER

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

_EXPORT = "torch.export.save(torch.export.export(model, example_inputs), 'model.pt2')"
_WEIGHTS = f"holds weights but no graph. Load them into your model and run {_EXPORT}."
_REFUSED = (
    Refusal(
        rb"\x80[\x02-\x05]",
        "a torch.save checkpoint or another pickle, which holds no graph and is never unpickled here. "
        f"Load it into your model and run {_EXPORT}.",
    ),
    Refusal(rb'.{4}\0{4}\{"', f"a safetensors file, which {_WEIGHTS}"),
    Refusal(rb"GGUF", f"a GGUF file, which {_WEIGHTS}"),
)


def _read_content(content: Content) -> Readings:
    if content.head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        from stagemap.tools.torch.export import program

        yield from program.read(content.data, content.file)


def _read_live(source: object, file: File) -> Readings:
    kinds = class_names(source)
    if "ExportedProgram" in kinds:
        from stagemap.tools.torch.export import program

        yield Reading(program.from_object(source))
    elif "Module" in kinds and hasattr(source, "named_parameters"):
        raise StagemapError(
            f"A {type(source).__name__} module has no graph until it is exported. Pass "
            "torch.export.export(model, example_inputs), or call stagemap.profile(model, example_inputs)."
        )


PYTORCH = Tool(
    "pytorch",
    "PyTorch",
    Readers("torch.export's .pt2", content=_read_content, live=_read_live, refused=_REFUSED),
    dialect=DIALECT,
    meter=METER,
    running="stagemap.tools.torch.export.running:RUNNING",
)

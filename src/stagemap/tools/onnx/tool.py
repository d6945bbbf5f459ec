"""ONNX: its spellings of operators, and its sources, which are a file, a ModelProto or an ONNXProgram."""

from __future__ import annotations

from stagemap.ir import ops
from stagemap.ir.run import File
from stagemap.mapping.dialect import Dialect
from stagemap.tools import onnx
from stagemap.tools.common import text
from stagemap.tools.common.files import Content
from stagemap.tools.onnx.work import METER
from stagemap.tools.onnxruntime import fused
from stagemap.tools.tool import Readers, Reading, Readings, Tool, class_names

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


def _read_content(content: Content) -> Readings:
    # A protobuf has no signature, but unlike text it always holds control bytes.
    if text.control_share(content.head) and onnx.recognise(content.data):
        yield Reading(onnx.read(content.data, content.file))


def _read_live(source: object, file: File) -> Readings:
    if class_names(source) & {"ONNXProgram", "ModelProto"}:
        yield Reading(onnx.from_object(source))


ONNX = Tool(
    "onnx",
    "ONNX",
    Readers("ONNX", content=_read_content, live=_read_live),
    dialect=DIALECT,
    meter=METER,
    running="stagemap.tools.onnx.running:RUNNING",
    quantised="stagemap.tools.onnx.quantised",
)

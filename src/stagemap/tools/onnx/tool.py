"""ONNX's sources: a model file, a ModelProto, or torch's ONNXProgram."""

from __future__ import annotations

from stagemap.ir.file import File
from stagemap.tools import onnx
from stagemap.tools.common import text
from stagemap.tools.common.files import Content
from stagemap.tools.onnx.dialect import DIALECT
from stagemap.tools.onnx.work import METER
from stagemap.tools.tool import (
    Readers,
    Reading,
    Readings,
    Tool,
    class_names,
)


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

"""ONNX's sources: a model file, a ModelProto, or torch's ONNXProgram."""

from __future__ import annotations

from stagemap.formats import onnx, text
from stagemap.formats.files import Content
from stagemap.formats.format import Format, class_names
from stagemap.formats.reading import Reading
from stagemap.ir.file import File


class Onnx(Format):
    title = "ONNX"
    reads = "ONNX"

    def read_bytes(self, content: Content) -> Reading | None:
        # A protobuf has no signature, but unlike text it always holds control bytes.
        if text.control_share(content.head) and onnx.recognise(content.data):
            return Reading(onnx.read(content.data, content.file))
        return None

    def read_object(self, source: object, file: File) -> Reading | None:
        if class_names(source) & {"ONNXProgram", "ModelProto"}:
            return Reading(onnx.from_object(source))
        return None


FORMAT = Onnx()

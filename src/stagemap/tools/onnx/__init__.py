"""ONNX models from any exporter, read without their weights."""

from __future__ import annotations

from typing import Any

from stagemap.errors import StagemapError
from stagemap.ir.graph import Graph
from stagemap.ir.run import File
from stagemap.tools.common.weights import Buffer
from stagemap.tools.onnx import wire
from stagemap.tools.onnx.wire import recognise

__all__ = ["from_object", "read", "recognise"]


def read(data: Buffer, file: File) -> Graph:
    from google.protobuf.message import DecodeError

    from stagemap.tools.onnx import messages
    from stagemap.tools.onnx.model import build

    try:
        model = messages.Model.FromString(wire.without_weights(data, file.name))
    except (DecodeError, ValueError, IndexError) as error:
        raise _damaged(file, "it ends inside a field" if isinstance(error, IndexError) else error) from error
    if not (model.graph.node or model.graph.output):
        raise StagemapError(f"{file.name} is an ONNX model without a graph. Copy or export it again.")
    try:
        return build(model, data, file)
    except DecodeError as error:  # attributes, types and metadata are decoded as they are needed
        raise _damaged(file, error) from error


def _damaged(file: File, detail: object) -> StagemapError:
    return StagemapError(
        f"{file.name} starts like an ONNX model, but is cut off, damaged or nested too deeply "
        f"({detail}). Copy or export it again."
    )


def from_object(model: Any) -> Graph:
    """The graph of a ModelProto or of torch's ONNXProgram, as it is now: later edits do not reach it."""
    file = File(f"<{type(model).__name__}>")
    return read(_serialise(getattr(model, "model_proto", model)), file)


def _serialise(model: Any) -> bytes:
    """As `SerializeToString`, but one weight at a time, because protobuf refuses a message over 2 GB."""

    def without(message: Any, left_out: str) -> bytes:
        kept = {field.name: value for field, value in message.ListFields() if field.name != left_out}
        return bytes(type(message)(**kept).SerializeToString())

    initializers = [wire.field(5, tensor.SerializeToString()) for tensor in model.graph.initializer]
    return without(model, "graph") + wire.field(7, without(model.graph, "initializer"), *initializers)

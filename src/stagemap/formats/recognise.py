"""Tell a source's format from its content, and hand it to that format's reader."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from stagemap.errors import StagemapError, StagemapWarning
from stagemap.formats import files, limits, refusals, text
from stagemap.formats import max as max_graphs
from stagemap.formats.profiles import documents as profile_documents
from stagemap.formats.profiles import tables
from stagemap.formats.profiles.join import attach
from stagemap.formats.reading import Reading, Upload
from stagemap.formats.tensorrt import inspector, log
from stagemap.ir.file import File

_HEAD_BYTES = 8192
_BINARY_SHARE = 0.02  # of control bytes; a log may hold a few, from progress bars


def read_one(source: Any) -> Reading:
    """Read a path, a file's content or a live object."""
    if isinstance(source, str) and _is_content(source):
        with _guard("<text>"):
            return _read_text(text.normalise(source), File("<text>"))
    if isinstance(source, (str, os.PathLike)):
        data, file = files.open_file(source)
    elif isinstance(source, Upload):
        data, file = bytes(source.data), File(source.name)
    elif isinstance(source, (bytes, bytearray, memoryview)):
        data, file = bytes(source), File("<bytes>")
    elif isinstance(source, io.IOBase):
        name = os.path.basename(str(getattr(source, "name", "<stream>")))
        with _guard(name):
            content = source.read()
        data, file = content.encode() if isinstance(content, str) else content, File(name)
    else:
        file = File(f"<{type(source).__name__}>")
        with _guard(file.name):
            return _read_object(source, file)
    with _guard(file.name):
        return _read_bytes(files.gunzip(data, file.name) if data[:3] == b"\x1f\x8b\x08" else data, file)


@contextmanager
def _guard(name: str) -> Iterator[None]:
    """Damage can take any form, so whatever a reader trips over is reported as bad input."""
    try:
        yield
    except (StagemapError, StagemapWarning):
        raise
    except Exception as error:
        raise StagemapError(
            f"{name} is damaged, cut off, or in a form that stagemap does not know "
            f"({type(error).__name__}: {str(error)[:200]}). Copy or export it again."
        ) from error


def _is_content(source: str) -> bool:
    return (not source or "\n" in source or text.is_json(source)) and not os.path.exists(source)


def _read_bytes(data: files.Data, file: File) -> Reading:
    head = data[:_HEAD_BYTES]
    refusals.check_start(head if head.strip() else data[:].strip()[:_HEAD_BYTES], file.name)
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        from stagemap.formats import pytorch

        return Reading(pytorch.read(data, file))
    control = text.control_share(head)
    if control:
        from stagemap.formats import onnx

        if onnx.recognise(data):
            return Reading(onnx.read(data, file))
    if control > _BINARY_SHARE:
        raise refusals.unknown_binary(file.name)
    limits.check_size(len(data), file.name)
    return _read_text(text.decode(data[:]), file)


def _read_text(content: str, file: File) -> Reading:
    if not content.strip():
        raise refusals.empty(file.name)
    if max_graphs.is_mlir(content):
        return Reading(max_graphs.read_mlir(content, file))
    if text.is_json(content):
        document = text.parse_json(content, file.name)
        if isinstance(document, str):  # json.dump of the inspector's string encodes it twice
            document = text.parse_json(document, file.name)
        return _read_document(document, file)
    if reading := log.read(content, file):
        return reading
    if profile := tables.read_csv(content, file) or profile_documents.read_printed(content, file):
        return Reading(profile=profile)
    if file.name.lower().endswith((".engine", ".plan")):
        raise refusals.unknown_binary(file.name)
    raise refusals.unknown_text(file.name, content)


def _read_document(document: Any, file: File) -> Reading:
    text.check_depth([document], file.name)
    if max_graphs.is_maxviz(document):
        return Reading(max_graphs.read_maxviz(document, file))
    graph = inspector.read(document, file)
    profile = profile_documents.read(document, file, beside_layers=graph is not None)
    if graph:
        return Reading(attach(graph, profile) if profile else graph)
    if profile:
        return Reading(profile=profile)
    keys = (
        f" (its keys: {', '.join(map(repr, list(document)[:6]))[:200]})" if isinstance(document, dict) else ""
    )
    raise StagemapError(
        f"{file.name} is JSON with neither layers nor per-layer timings{keys if document else ''}. "
        f"trtexec writes them with {refusals.EXPORT_LAYERS} {refusals.EXPORT_PROFILE}."
    )


def _read_object(source: Any, file: File) -> Reading:
    if isinstance(source, (dict, list)):
        return _read_document(source, file)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(source, (pandas.DataFrame, pandas.Series)):
        return Reading(profile=tables.read_frame(source, file))
    # Known by name, so that telling them apart imports neither torch nor onnx.
    kinds = {kind.__name__ for kind in type(source).__mro__}
    if "ExportedProgram" in kinds:
        from stagemap.formats import pytorch

        return Reading(pytorch.from_object(source))
    if kinds & {"ONNXProgram", "ModelProto"}:
        from stagemap.formats import onnx

        return Reading(onnx.from_object(source))
    if kinds & {"Graph", "Module"} and type(source).__module__.startswith("max."):
        return _read_text(str(source), file)
    raise refusals.unknown_object(source)

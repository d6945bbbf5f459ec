"""Offer a source to each tool in turn. Its content tells the format, never its name."""

from __future__ import annotations

import io
import os
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from stagemap.errors import StagemapError, StagemapWarning, held_warnings
from stagemap.ir.file import File
from stagemap.ir.graph import Graph
from stagemap.loading import refusals
from stagemap.loading.entries import Entry
from stagemap.tools.common import files, limits, text
from stagemap.tools.common.files import Content, Upload
from stagemap.tools.registry import TOOLS
from stagemap.tools.tables import documents, tables
from stagemap.tools.tool import Reading, Readings

_SIGNATURE_BYTES = 8192
_BINARY_SHARE = 0.02  # of control bytes; a log may hold a few, from progress bars


def read(source: object, runs: int | None = None) -> list[Entry]:
    """An entry for each build in a path, a file's content or a live object. `runs` is as for `summarise`."""
    if isinstance(source, Graph):
        return [Entry(source.file, source, is_loaded=True)]
    content = _content_of(source)
    file = content.file if content else File(f"<{type(source).__name__}>")
    with guard(file.name):
        with held_warnings() as messages:
            readings = _read_bytes(content) if content else _read_object(source, file)
        for reading in readings:
            if reading.graph:
                limits.check_edges(reading.graph, file.name)
        return [Entry.of(reading, messages, runs) for reading in readings]


@contextmanager
def guard(name: str) -> Iterator[None]:
    """Damage can take any form, so whatever a reader trips over is reported as bad input."""
    try:
        yield
    except (StagemapError, StagemapWarning):
        raise
    except MemoryError as error:
        traceback.clear_frames(error.__traceback__)  # or the error would keep all that was read alive
        raise limits.out_of_memory(name) from error
    except Exception as error:
        raise StagemapError(
            f"{name} is damaged, cut off, or in a form that stagemap does not know "
            f"({type(error).__name__}: {str(error)[:200]}). Copy or export it again."
        ) from error


def _content_of(source: object) -> Content | None:
    if isinstance(source, str) and _is_text(source):
        return Content(source.encode(errors="replace"), File("<text>"))
    if isinstance(source, str | os.PathLike):
        return files.open_file(source)
    if isinstance(source, Upload):
        return Content(bytes(source.data), File(source.name))
    if isinstance(source, bytes | bytearray | memoryview):
        return Content(bytes(source), File("<bytes>"))
    if isinstance(source, io.IOBase):
        name = os.path.basename(str(getattr(source, "name", "<stream>")))
        with guard(name):
            data = source.read()
            return Content(data.encode() if isinstance(data, str) else data, File(name))
    return None


def _is_text(source: str) -> bool:
    """Whether a string is a file's content and not its path."""
    return (not source or "\n" in source or text.is_json(source)) and not os.path.exists(source)


def _read_bytes(content: Content) -> list[Reading]:
    file, signature = content.file, content.head[:_SIGNATURE_BYTES]
    if not signature:
        raise refusals.empty(file.name)
    refusals.check_start(signature, file.name)
    if readings := _first(tool.readers.content(content) for tool in TOOLS):
        return readings
    if text.control_share(signature) > _BINARY_SHARE:
        raise refusals.unknown_file(file, None)
    return _read_text(content.text(), file)


def _read_text(content: str, file: File) -> list[Reading]:
    if not content or content.isspace():
        raise refusals.empty(file.name)
    if text.is_json(content):
        limits.check_parsed_size(limits.parsed_size(content), file.name)
        document = text.parse_json(content, file.name)
        if isinstance(document, str):  # json.dump of a string that held JSON encodes it twice
            document = text.parse_json(document, file.name)
        return _read_json(document, file)
    limits.check_lines(content.count("\n"), file.name)
    if readings := _first(tool.readers.text(content, file) for tool in TOOLS):
        return readings
    if recording := tables.read_csv(content, file) or documents.read_printed(content, file):
        return [Reading(recording=recording)]
    raise refusals.unknown_file(file, content)


def _read_json(document: Any, file: File) -> list[Reading]:
    text.check_depth([document], file.name)
    if readings := _first(tool.readers.json(document, file) for tool in TOOLS):
        return readings
    if recording := documents.read(document, file, beside_layers=False):
        return [Reading(recording=recording)]
    raise refusals.unknown_document(document, file.name)


def _read_object(source: object, file: File) -> list[Reading]:
    if isinstance(source, dict | list):
        return _read_json(source, file)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(source, pandas.DataFrame | pandas.Series):
        return [Reading(recording=tables.read_frame(source, file))]
    if readings := _first(tool.readers.live(source, file) for tool in TOOLS):
        return readings
    raise refusals.unknown_object(source)


def _first(answers: Iterable[Readings]) -> list[Reading]:
    return next(filter(None, map(list, answers)), [])

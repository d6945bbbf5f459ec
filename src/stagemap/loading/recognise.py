"""Offer a source to each tool in turn. Its content tells the format, never its name."""

from __future__ import annotations

import io
import os
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from stagemap.errors import StagemapError, StagemapWarning, held_warnings
from stagemap.ir.graph import Graph
from stagemap.ir.run import File
from stagemap.loading.entries import Entry
from stagemap.tools.common import files, limits, text
from stagemap.tools.common.files import Content, Upload
from stagemap.tools.registry import TOOLS
from stagemap.tools.tables import documents, tables
from stagemap.tools.tool import NotOursError, Reading, Readings, Refusal

_SIGNATURE_BYTES = 8192
_BINARY_SHARE = 0.02  # of control bytes; a log may hold a few, from progress bars
_LFS_POINTER = re.compile(rb"(?:\xef\xbb\xbf)?version https://(?:git-lfs|hawser)")
_OF_NO_TOOL = (
    Refusal(
        rb"PK\x03\x04.{26}stagemap\.json",
        "a saved workspace, not one stage. Open it with stagemap.open.",
    ),
    Refusal(rb"PK\x03\x04.*xl/work", "a spreadsheet. Save it as CSV, or pass pandas.read_excel(path)."),
    Refusal(
        rb"\s*<(?i:!doctype html|html)",
        "a web page. If it was downloaded from a repository's site, fetch the raw file instead.",
    ),
)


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
        raise empty(file.name)
    check_start(signature, file.name)
    if readings := _first(tool.readers.content(content) for tool in TOOLS):
        return readings
    if text.control_share(signature) > _BINARY_SHARE:
        raise unknown_file(file, None)
    return _read_text(content.text(), file)


def _read_text(content: str, file: File) -> list[Reading]:
    if not content or content.isspace():
        raise empty(file.name)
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
    raise unknown_file(file, content)


def _read_json(document: Any, file: File) -> list[Reading]:
    text.check_depth([document], file.name)
    if readings := _first(tool.readers.json(document, file) for tool in TOOLS):
        return readings
    if recording := documents.read(document, file, beside_layers=False):
        return [Reading(recording=recording)]
    raise unknown_document(document, file.name)


def _read_object(source: object, file: File) -> list[Reading]:
    if isinstance(source, dict | list):
        return _read_json(source, file)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(source, pandas.DataFrame | pandas.Series):
        return [Reading(recording=tables.read_frame(source, file))]
    if readings := _first(tool.readers.live(source, file) for tool in TOOLS):
        return readings
    raise unknown_object(source)


def _first(answers: Iterable[Readings]) -> list[Reading]:
    return next(filter(None, map(list, answers)), [])


# Sources that no tool reads, each with what to do instead.


def check_start(head: bytes, name: str) -> None:
    """Refuse a file whose first bytes show it to be one that people bring by mistake."""
    if _LFS_POINTER.match(head):  # it stands for a file that may well be ours, so a folder warns of it
        raise StagemapError(
            f"{name} is a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository."
        )
    for start, what in (*_OF_NO_TOOL, *(refusal for tool in TOOLS for refusal in tool.readers.refused)):
        if re.match(start, head, re.S):
            raise _is(name, what)


def empty(name: str) -> StagemapError:
    return _is(name, "empty. Export or copy it again, and check that the command that wrote it succeeded.")


def unknown_file(file: File, text: str | None) -> StagemapError:
    """`text` is None for a binary file."""
    for tool in TOOLS:
        if what := tool.readers.explain(file, text):
            return _is(file.name, what)
    if text is None:
        return _is(file.name, f"a binary file of no known format, or a damaged one. {_supported()}")
    return _is(file.name, f"text of no known format; it begins {text.strip()[:60]!r}. {_supported()}")


def unknown_document(document: Any, name: str) -> StagemapError:
    keys = ", ".join(map(repr, list(document)[:6]))[:200] if isinstance(document, dict) else ""
    listed = f" (its keys: {keys})" if keys else ""
    return _is(name, f"JSON with neither layers nor per-layer timings{listed}. {_supported()}")


def unknown_object(source: object) -> StagemapError:
    return StagemapError(
        f"Cannot read an object of type {type(source).__name__}. Pass a path, an ExportedProgram, an "
        "ONNXProgram, a ModelProto, parsed JSON, a DataFrame of times, or a (graph, profile) tuple."
    )


def _supported() -> str:
    kinds = "".join(f"{tool.readers.what}, " for tool in TOOLS if tool.readers.what)
    return f"stagemap reads {kinds}and per-layer timings (JSON, a log or CSV)."


def _is(name: str, what: str) -> StagemapError:
    return NotOursError(f"{name} is {what.replace('{name}', name)}")

"""Sources that no tool reads, each with what to do instead."""

from __future__ import annotations

import re
from typing import Any

from stagemap.errors import StagemapError
from stagemap.ir.file import File
from stagemap.tools.registry import TOOLS
from stagemap.tools.tool import NotOursError, Refusal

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

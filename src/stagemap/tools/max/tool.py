"""MAX's sources: MLIR text, a .maxviz file, or a live Graph or Module, which prints as MLIR."""

from __future__ import annotations

import re
from typing import Any

from stagemap.ir.file import File
from stagemap.tools.common.text import normalise
from stagemap.tools.max.dialect import DIALECT
from stagemap.tools.tool import Readers, Readings, Tool, class_names

_MLIR_START = re.compile(r"\s*(//|[#!][\w.$]+ = |module\b|mo\.graph\b)")


def _read_text(text: str, file: File) -> Readings:
    if _MLIR_START.match(text) and ("mo.graph " in text or "mgp.model " in text):
        from stagemap.tools.max import mlir

        yield from mlir.read(text.encode(errors="replace"), file)


def _read_json(document: Any, file: File) -> Readings:
    if isinstance(document, dict) and document.get("signature") == "netron:modular":
        from stagemap.tools.max import maxviz

        yield from maxviz.read(document, file)


def _read_live(source: object, file: File) -> Readings:
    if class_names(source) & {"Graph", "Module"} and type(source).__module__.startswith("max."):
        yield from _read_text(normalise(str(source)), file)


MAX = Tool(
    "max", "MAX", Readers("MAX graphs", text=_read_text, json=_read_json, live=_read_live), dialect=DIALECT
)

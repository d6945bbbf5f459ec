"""MAX's sources: MLIR text, a .maxviz file, or a live Graph or Module, which prints as MLIR."""

from __future__ import annotations

import re
from typing import Any

from stagemap.formats.format import Format, class_names
from stagemap.formats.reading import Reading
from stagemap.formats.text import normalise
from stagemap.ir.file import File

_MLIR_START = re.compile(r"\s*(//|[#!][\w.$]+ = |module\b|mo\.graph\b)")


class Max(Format):
    title = "MAX"
    reads = "MAX graphs"

    def read_text(self, text: str, file: File) -> Reading | None:
        if not (_MLIR_START.match(text) and ("mo.graph " in text or "mgp.model " in text)):
            return None
        from stagemap.formats.max import mlir

        return Reading(mlir.read(text.encode(errors="replace"), file))

    def read_json(self, document: Any, file: File) -> Reading | None:
        if not (isinstance(document, dict) and document.get("signature") == "netron:modular"):
            return None
        from stagemap.formats.max import maxviz

        return Reading(maxviz.read(document, file))

    def read_object(self, source: object, file: File) -> Reading | None:
        if class_names(source) & {"Graph", "Module"} and type(source).__module__.startswith("max."):
            return self.read_text(normalise(str(source)), file)
        return None


FORMAT = Max()

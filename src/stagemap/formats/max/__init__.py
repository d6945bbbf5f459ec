"""Modular MAX graphs: MO-dialect MLIR text and .maxviz JSON."""

from __future__ import annotations

import re
from typing import Any

from stagemap.ir.file import File
from stagemap.ir.graph import Graph

_MLIR_START = re.compile(r"\s*(//|[#!][\w.$]+ = |module\b|mo\.graph\b)")


def is_mlir(content: str) -> bool:
    return _MLIR_START.match(content) is not None and ("mo.graph " in content or "mgp.model " in content)


def is_maxviz(document: Any) -> bool:
    return isinstance(document, dict) and document.get("signature") == "netron:modular"


def read_mlir(content: str, file: File) -> Graph:
    from stagemap.formats.max import mlir

    return mlir.read(content.encode(errors="replace"), file)


def read_maxviz(document: dict[str, Any], file: File) -> Graph:
    from stagemap.formats.max import maxviz

    return maxviz.read(document, file)

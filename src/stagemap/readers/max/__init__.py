"""Modular MAX graphs: MO-dialect MLIR text and .maxviz JSON."""

from __future__ import annotations

import re

from stagemap.graph import File, Graph
from stagemap.readers.weights import Buffer

_MAXVIZ = re.compile(rb'\s*\{.{0,200}?"signature"\s*:\s*"netron:modular"', re.DOTALL)
_MLIR_START = re.compile(rb"\s*(//|[#!][\w.$]+ = |module\b|mo\.graph\b)")


def recognise(data: Buffer) -> bool:
    head = _head(data)
    if _MLIR_START.match(head):
        return data.find(b"mo.graph ") >= 0 or data.find(b"mgp.model ") >= 0
    return _MAXVIZ.match(head) is not None


def read(data: Buffer, file: File) -> Graph:
    from stagemap.readers.max import maxviz, mlir

    return maxviz.read(data, file) if _MAXVIZ.match(_head(data)) else mlir.read(data, file)


def _head(data: Buffer) -> bytes:
    return data[:4096].removeprefix(b"\xef\xbb\xbf")

"""MAX: its operators, and its sources, which are MLIR text, a .maxviz file or a live Graph."""

from __future__ import annotations

import re
from typing import Any

from stagemap.ir import ops
from stagemap.ir.run import File
from stagemap.mapping.dialect import Dialect
from stagemap.tools.common.text import normalise
from stagemap.tools.tool import Readers, Readings, Tool, class_names

_OPERATORS = {
    "attention": {
        f"matmul {ops.SOFTMAX} matmul": """nomaskflashattentioncpu maskedflashattentioncpu
            maskedflashattentiongpu""",
    },
    "pool": {
        "maxpool": "maxpoolceilmodetrue",
        "sum": "avgpoolceilmodetrue",
    },
    "reduce": {"sum": "reduceadd"},
    "activation": {
        ops.SOFTMAX: "reducesoftmax",
        f"{ops.SOFTMAX} log": "reducelogsoftmax",
    },
    "index": {"pad": "padconstant"},
    "view": {
        "reshape": "staticreshape squeezeshape unsqueezeshape",
        "transpose": "layouttransform",
        "expand": "staticbroadcastto",
        "identity": "rebind rebindtensorshape transfer",
    },
    "constant": {"constant": "constantexternal constantscalar"},
    "bookkeeping": {"check": "chaincreate"},
}

DIALECT = Dialect(operators=_OPERATORS, own_code="(site|dist)-packages/max|max/(graph|nn|experimental)")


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

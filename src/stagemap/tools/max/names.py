"""MAX's spelling of operators and element types."""

from __future__ import annotations

import re

from stagemap.ir import ops

_DIALECT = re.compile(r"^(?:(?:rmo|mo|monnx|mtorch|torch|aten|onnx)(?:\.|::))+")
_NUMBER = re.compile(r"(si|ui|i|f|bf)(\d+)(e\dm\d\w*)?", re.IGNORECASE)
_KINDS = {"si": "int", "i": "int", "ui": "uint", "f": "float", "bf": "bfloat"}


def operator(spelt: str) -> tuple[str, tuple[str, ...]]:
    """`Node.op` and `.does`: `rmo.mo.reduce.layer_norm` is a `reduce.layer_norm` and does `layer_norm`."""
    op = _DIALECT.sub("", spelt)
    known = (name for name in (op, *reversed(op.split("."))) if ops.known(name))
    does = next(known, op)
    return op, () if does == op else (does,)


def dtype(spelt: str) -> str:
    match = _NUMBER.fullmatch(spelt.lower())
    if match is None:
        return spelt
    return "bool" if match[0] == "i1" else _KINDS[match[1]] + match[2] + (f"_{match[3]}" if match[3] else "")

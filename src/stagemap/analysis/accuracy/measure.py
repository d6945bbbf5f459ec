"""How far one tensor is from another, and how far it may be."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from stagemap.analysis.accuracy.values import Array
from stagemap.ir.graph import Graph

_TOLERANCES = {"bfloat16": 5e-2, "float16": 1e-2}
_DEFAULT_TOLERANCE = 1e-3
_MASKED = -6e4  # attention masks hold minus infinity, or the lowest number of whichever type


class Error(NamedTuple):
    max_abs: float | None
    max_rel: float | None
    cosine: float | None
    ok: bool


INCOMPARABLE = Error(None, None, None, ok=False)


def tolerance(*graphs: Graph) -> float:
    """The `max_rel` that is still ok: set by the coarsest float that either graph computes in."""
    precisions = {node.precision or "" for graph in graphs for node in graph.nodes}
    return max([_DEFAULT_TOLERANCE, *(_TOLERANCES.get(precision, 0.0) for precision in precisions)])


def measure(reference: Array, value: Array, limit: float) -> Error:
    """`max_rel` is relative to the reference's largest magnitude: element by element, zeros would rule it."""
    if reference.dtype.kind == "c" or value.dtype.kind == "c":
        reference, value = (np.stack([array.real, array.imag]) for array in (reference, value))
    x, y = reference.astype(np.float64).ravel(), value.astype(np.float64).ravel()
    exact = reference.dtype.kind != "f" and value.dtype.kind != "f"
    with np.errstate(all="ignore"):
        masked = (x < _MASKED) & (y < _MASKED) & ((x == y) | _is_lowest(x) & _is_lowest(y))
        agreed = masked | (np.isnan(x) & np.isnan(y)) | (np.isinf(x) & (x == y))
        if agreed.any():
            x, y = x[~agreed], y[~agreed]
        gap = float(np.abs(x - y).max(initial=0))
        if not math.isfinite(gap):
            return Error(math.inf, math.inf, None, ok=False)
        relative = gap and gap / float(np.abs(x).max() or np.abs(y).max())
        norms = float(np.linalg.norm(x) * np.linalg.norm(y))
        cosine = min(1.0, float(x @ y) / norms) if 0 < norms < math.inf else None if gap else 1.0
    return Error(gap, relative, cosine, ok=gap == 0 if exact and value.itemsize > 1 else relative <= limit)


def _is_lowest(x: Array) -> Array:
    lowest: Array = (x < -1e30) | ((x >= -65600) & (x <= -65400))
    return lowest

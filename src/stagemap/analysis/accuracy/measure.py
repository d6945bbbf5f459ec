"""How far one tensor is from another, how far it may be, and whether it holds a NaN that matters."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from stagemap.ir import ops
from stagemap.ir.graph import Graph, Node
from stagemap.tools.common.running import Array, Values

_TOLERANCES = {"bfloat16": 5e-2, "float16": 1e-2}
_DEFAULT_TOLERANCE = 1e-3
_LEAST_SNR_DB = 15.0  # after a quantiser; it is a cosine of about 0.984
_QUANTISED = ("int8", "uint8", "int4", "uint4", "float8", "float4", "fp8", "fp4")
_MASKED = -6e4  # attention masks hold minus infinity, or the lowest number of whichever type
# These can leave a NaN out on purpose. ArgMax or Relu would merely hide it.
_SELECTING = {"where", "maskedfill", "nantonum", "isnan", "isinf", "isfinite", "tril", "triu", "trilu"}
_SELECTING_CATEGORIES = ("view", "index", "shape", "control", "bookkeeping")


class Error(NamedTuple):
    max_abs: float | None
    max_rel: float | None
    cosine: float | None
    ok: bool
    snr_db: float | None


class Limit(NamedTuple):
    """What is still ok: a `max_rel` up to `relative`, or after a quantiser a good signal-to-noise ratio."""

    relative: float
    quantised: bool = False


INCOMPARABLE = Error(None, None, None, ok=False, snr_db=None)


def tolerance(*graphs: Graph) -> float:
    """The `max_rel` that is still ok: set by the coarsest float that either graph computes in."""
    precisions = {node.precision or "" for graph in graphs for node in graph.nodes}
    return max([_DEFAULT_TOLERANCE, *(_TOLERANCES.get(precision, 0.0) for precision in precisions)])


def after_quantisers(graph: Graph) -> set[str]:
    """The tensors that carry the rounding noise of a quantiser or of a quantised weight."""
    noisy: set[str] = set()
    for node in graph.nodes:
        category = ops.node_category(node)
        if (
            category == "quantize"
            or not noisy.isdisjoint(node.inputs)
            or (
                category in (*ops.HEAVY, "attention", "index", "control", "other")
                and any(t.role == "weight" and is_narrow(t.dtype) for t in graph.inputs_of(node))
            )
        ):
            noisy.update(node.outputs)
    return noisy


def is_quantised(graph: Graph) -> bool:
    """Also for an engine, whose layers may tell nothing but their precision."""
    products = (node for node in graph.nodes if ops.node_category(node) in ops.HEAVY)
    return any(is_narrow(node.precision) for node in products) or bool(after_quantisers(graph))


def is_narrow(dtype: str | None) -> bool:
    return (dtype or "").startswith(_QUANTISED)


def worst(one: Error, other: Error) -> Error:
    """Each measure from whichever of two samples is worse in it."""
    if one.max_abs is None or other.max_abs is None:
        measured = other if one.max_abs is None else one
        return INCOMPARABLE if measured.ok else measured
    return Error(
        max(one.max_abs, other.max_abs),
        max(one.max_rel or 0.0, other.max_rel or 0.0),
        _least(one.cosine, other.cosine),
        one.ok and other.ok,
        _least(one.snr_db, other.snr_db),
    )


def _least(one: float | None, other: float | None) -> float | None:
    return None if one is None or other is None else min(one, other)


def measure(reference: Array, value: Array, limit: Limit) -> Error:
    """`max_rel` is relative to the reference's largest magnitude, since single elements may be zero.

    Elements that are masked, NaN or infinite on both sides are left out.
    """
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
            return Error(math.inf, math.inf, None, ok=False, snr_db=-math.inf)
        relative = gap and gap / float(np.abs(x).max() or np.abs(y).max())
        norms = float(np.linalg.norm(x) * np.linalg.norm(y))
        cosine = min(1.0, float(x @ y) / norms) if 0 < norms < math.inf else None if gap else 1.0
        snr = float(20 * np.log10(np.linalg.norm(x) / np.linalg.norm(x - y))) if gap else math.inf
    if exact and value.itemsize > 1:
        ok = gap == 0
    else:
        ok = relative <= limit.relative or (limit.quantised and snr >= _LEAST_SNR_DB)
    return Error(gap, relative, cosine, ok, snr)


def _is_lowest(x: Array) -> Array:
    lowest: Array = (x < -1e30) | ((x >= -65600) & (x <= -65400))
    return lowest


# Which tensors hold a NaN or a plus infinity that matters. Minus infinity is how masks are written.


def broken_tensors(graph: Graph, values: Values) -> set[str]:
    """Those that are all NaN, and those whose NaN or infinity the model does not discard.

    `where(x > 0, log(x), 0)` discards its NaN, and `min` or a division discards an infinity.
    """
    tensors = values.tensors
    peaks = {name: _peak(value) for name, value in tensors.items()}
    suspects = {name for name, peak in peaks.items() if not peak < np.inf}
    if not suspects:
        return set()

    def may_hold(name: str) -> bool:  # saved outputs may lack a tensor
        return name in suspects or name not in tensors

    kept = set(filter(may_hold, graph.outputs))
    for node in reversed(graph.nodes):
        if not kept.isdisjoint(node.outputs) and ops.node_category(node) != "shape":
            kept.update(filter(may_hold, node.inputs))
        elif not (_selects(node) or suspects.intersection(node.outputs)):
            kept.update(name for name in node.inputs if np.isnan(peaks.get(name, 0.0)))
    return {name for name in suspects if name in kept or np.isnan(tensors[name]).all()}


def _peak(value: Array) -> float:
    """NaN if any element is."""
    if value.dtype.kind not in "fc":
        return 0.0
    with np.errstate(all="ignore"):
        return float((np.abs(value) if value.dtype.kind == "c" else value).max(initial=0))


def _selects(node: Node) -> bool:
    return ops.canonical(node.op) in _SELECTING or ops.node_category(node) in _SELECTING_CATEGORIES

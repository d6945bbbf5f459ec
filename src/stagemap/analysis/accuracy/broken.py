"""Which tensors hold a NaN or a plus infinity that matters. Minus infinity is how masks are written."""

from __future__ import annotations

import numpy as np

from stagemap.ir import ops
from stagemap.ir.graph import Graph, Node
from stagemap.tools.common.running import Array, Values

# These can leave a NaN out on purpose. ArgMax or Relu would merely hide it.
_SELECTING = {"where", "maskedfill", "nantonum", "isnan", "isinf", "isfinite", "tril", "triu", "trilu"}
_SELECTING_CATEGORIES = ("view", "index", "shape", "control", "bookkeeping")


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

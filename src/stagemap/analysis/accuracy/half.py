"""Which tensors FP16 cannot hold: its largest number is 65504, and below 3e-8 it rounds to zero."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stagemap._helpers.dataframes import table
from stagemap.analysis.accuracy import feeds, runners
from stagemap.document.lineage import Lineage
from stagemap.document.stage import module_label
from stagemap.ir import ops, stacks
from stagemap.ir.graph import Graph
from stagemap.tools.common.running import Array, Values
from stagemap.tools.common.weights import read_weight

if TYPE_CHECKING:
    import pandas as pd


_INFINITE_FROM, _ZERO_UP_TO, _SMALLEST_NORMAL = 65520.0, 2.0**-25, 2.0**-14
_MOST_LOST = 0.1  # of a tensor's norm, when it is rounded to FP16
# The operators that turn a zero into infinity or NaN, and the operand that must not be zero.
_NONZERO_OPERAND = {"div": 1, "truediv": 1, "truedivide": 1, "reciprocal": 0, "rsqrt": 0, "log": 0}
_ORDER = ("overflow", "underflow", "mask")  # the worst first
_COLUMNS = {
    "node": "text", "tensor": "text", "risk": "text", "magnitude": "float", "share": "float",
    "module": "text", "location": "text",
}  # fmt: skip


class Risk(NamedTuple):
    kind: str
    magnitude: float  # the largest element that overflows, or the smallest that vanishes
    share: float  # of the elements


def fp16_risks(lineage: Lineage, stage: str, inputs: Any, trust: bool) -> pd.DataFrame:
    graph, origins = lineage.graphs[stage], lineage.origins(stage)
    runners.check(stage, graph, trust)
    fed = feeds.samples(inputs, graph, graph, [0])
    run, found = runners.load(graph), Risks(graph)
    for sample, _ in fed:
        found.add(Values(sample))
        found.add(run(sample))
    for name, tensor in graph.tensors.items():
        if tensor.role == "weight" and (weight := read_weight(graph, name)) is not None:
            found.add(Values({name: weight}))
    rows = []
    for node, origin in zip(graph.nodes, origins, strict=True):
        # An input or a weight is listed at the first node that reads it.
        for name in (*(name for name in node.inputs if name not in graph.writers), *node.outputs):
            if risk := found.by_tensor.pop(name, None):
                rows.append(
                    (node.name, name, *risk, module_label(origin.module), stacks.location(origin.stack))
                )
    return table(_COLUMNS, rows)


class Risks:
    """The worst risk of each tensor of a graph, over the runs that are added."""

    def __init__(self, graph: Graph) -> None:
        self.by_tensor: dict[str, Risk] = {}
        self._divisors = _divisors(graph)

    def add(self, values: Values) -> None:
        for name, value in values.tensors.items():
            risks = [_risk(step, False) for step in values.steps.get(name, ())]
            risks += [_risk(value, name in self._divisors), self.by_tensor.get(name)]
            if worst := min(filter(None, risks), key=_severity, default=None):
                self.by_tensor[name] = worst


def _severity(risk: Risk) -> tuple[int, float]:
    return _ORDER.index(risk.kind), risk.magnitude if risk.kind == "underflow" else -risk.magnitude


def _risk(value: Array, is_divisor: bool) -> Risk | None:
    if value.dtype.kind != "f" or value.itemsize <= 2:
        return None
    finite = value[np.isfinite(value)]
    sizes = np.abs(finite)
    peak = float(sizes.max(initial=0))
    if peak >= _INFINITE_FROM:
        large = finite[sizes >= _INFINITE_FROM]
        # An attention mask is one huge negative number, or the sum of two such masks.
        is_mask = large.max() <= -0.99e9 and peak <= -2.01 * float(large.max())
        return Risk("mask" if is_mask else "overflow", peak, large.size / value.size)
    if not (is_divisor or 0 < peak < _SMALLEST_NORMAL):
        return None
    vanishing = sizes[(sizes > 0) & (sizes <= _ZERO_UP_TO)]
    exact = sizes.astype(np.float64)
    lost = np.linalg.norm(exact - sizes.astype(np.float16)) > _MOST_LOST * np.linalg.norm(exact)
    if lost or (is_divisor and vanishing.size):
        return Risk("underflow", float(sizes[sizes > 0].min()), vanishing.size / value.size)
    return None


def _divisors(graph: Graph) -> set[str]:
    """The tensors in which a single element that vanishes gives infinity or NaN."""
    found: set[str] = set()
    for node in reversed(graph.nodes):
        op = ops.canonical(node.op)
        if op in _NONZERO_OPERAND:
            found.update(node.inputs[_NONZERO_OPERAND[op] :][:1])
        elif (op == "sqrt" or ops.node_category(node) in ("view", "cast")) and found & set(node.outputs):
            found.update(node.inputs[:1])
    return found

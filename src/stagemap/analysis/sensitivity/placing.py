"""Where in the float model each quantised operation belongs, and what it costs to keep it in float."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np

from stagemap.analysis import builds, totals
from stagemap.analysis.accuracy.measure import is_quantised
from stagemap.analysis.compare import comparison
from stagemap.analysis.sensitivity.trials import Trial
from stagemap.document.lineage import Lineage
from stagemap.errors import warn
from stagemap.ir import ops, work
from stagemap.ir.graph import Graph
from stagemap.mapping.links import Relation
from stagemap.tools.common.quantised import Operation, Program, Rounding, Weight
from stagemap.tools.common.running import Array


@dataclass
class Placed:
    """An operation's quantisation, in terms of the float model."""

    program: Program
    node: int
    weights: dict[int, Weight] = field(default_factory=dict)
    operands: dict[int, Rounding] = field(default_factory=dict)
    tensors: dict[str, Rounding] = field(default_factory=dict)
    folded: Array | None = None  # what a BatchNorm, folded into the quantised weight, multiplied it by

    def trial(self) -> Trial:
        return Trial(
            {(self.node, operand): self._in_place(operand) for operand in self.weights},
            {(self.node, operand): rounding.apply for operand, rounding in self.operands.items()},
            {name: rounding.apply for name, rounding in self.tensors.items()},
        )

    def original(self, operand: int) -> Array:
        value = self.program.constant(self.program.operands(self.node)[operand])
        assert value is not None
        return value

    def _in_place(self, operand: int) -> Array:
        """The dequantised weight in the float one's layout. A quantiser may have transposed it."""
        original, values = self.original(operand), self.weights[operand].values()
        layouts = [values, *([values.swapaxes(-1, -2)] if values.ndim > 1 else [])]
        fitting = [layout for layout in layouts if layout.shape == original.shape]
        if not fitting and values.size > original.size:  # the last block of packed weights is padded
            fitting = [values[tuple(map(slice, original.shape))]]
        fitting = fitting or [values.reshape(original.shape)]
        if self.folded is not None:
            factor = self.folded.reshape(-1, *[1] * (original.ndim - 1))
            fitting = [np.divide(x, factor, out=original.copy(), where=factor != 0) for x in fitting]
        best = min(fitting, key=lambda x: np.abs(x - original).sum()) if len(fitting) > 1 else fitting[0]
        return np.array(best, original.dtype, order="C")


def source_of(operation: Operation, a: Graph, b: Graph, relation: Relation) -> int | None:
    """The one node of `a` that the operation was made from."""
    linked = [row.source for row in relation.by_target[operation.node] if row.source is not None]
    # The mapping leaves out constants, such as a lookup of fixed positions. The name may still tell.
    name = b.nodes[operation.node].name
    linked = linked or [a.index[each] for each in (name, name.rpartition("_")[0]) if each in a.index][:1]
    category = ops.category((operation.op,))
    alike = [i for i in linked if a.nodes[i].op == operation.op]
    alike = alike or [i for i in linked if ops.node_category(a.nodes[i]) == category]
    if len(alike) > 1:  # the quantiser keeps a node's name, and at most appends to it
        alike = [i for i in alike if b.nodes[operation.node].name.startswith(a.nodes[i].name)] or alike
    return alike[0] if len(alike) == 1 or (alike and category not in ops.HEAVY) else None


def place(operation: Operation, node: int, program: Program, b: Graph, relation: Relation) -> Placed | None:
    """None if the two nodes do not take the same operands."""
    if operation.nested or node not in program.steps:
        return None
    graph, names = program.graph, program.operands(node)
    placed = Placed(program, node)
    fused = _fused_after(operation, node, graph, b, relation)
    for operand, weight in operation.weights.items():
        is_bias = operand == 2 and ops.node_category(graph.nodes[node]) in ops.HEAVY
        if is_bias and (operand >= len(names) or any(not _is_clip(graph, i) for i in fused)):
            continue  # it stands for more than this node's bias, and 32 bits lose next to nothing
        if operand >= len(names) or not program.is_constant(names[operand]):
            return None
        placed.weights[operand] = weight
    for operand, rounding in operation.operands.items():
        if operand >= len(names) or program.is_constant(names[operand]):
            return None
        if operand in operation.shared:
            placed.tensors[names[operand]] = rounding
        else:
            placed.operands[operand] = rounding
    results = graph.nodes[fused[-1] if fused else node].outputs
    placed.tensors |= {results[i]: how for i, how in operation.results.items() if i < len(results)}
    if fused and ops.primitives(graph.nodes[fused[0]].op) == ("affine",):
        placed.folded = _batch_norm_factor(program, fused[0])
    return placed


def _fused_after(operation: Operation, node: int, a: Graph, b: Graph, relation: Relation) -> list[int]:
    """The nodes after this one that the operation includes. A quantiser's range can stand in for a ReLU."""
    fused: list[int] = []
    while len(results := a.nodes[node].outputs) == 1 and results[0] not in a.outputs:
        readers = [i for i in a.readers.get(results[0], ()) if ops.node_category(a.nodes[i]) != "shape"]
        if len(readers) != 1:
            break
        node = readers[0]
        targets = [row.target for row in relation.by_source[node] if row.target is not None]
        is_dropped = _is_clip(a, node) and not any(_is_clip(b, target) for target in targets)
        if not (operation.node in targets or (is_dropped and operation.results)):
            break
        fused.append(node)
    return fused


def _is_clip(graph: Graph, node: int) -> bool:
    described = graph.nodes[node]
    return ops.primitives(described.op) == ("clip",) and ops.node_category(described) == "activation"


def _batch_norm_factor(program: Program, node: int) -> Array | None:
    names = program.operands(node)
    scale, variance = program.constant(names[1]), program.constant(names[4])
    if scale is None or variance is None:
        return None
    factor: Array = scale / np.sqrt(variance + program.graph.nodes[node].attributes.get("epsilon", 1e-5))
    return factor


class Cost(NamedTuple):
    ms: float | None = None
    estimated: bool | None = None  # it shares its layers with other operations, and the time is divided


def timed_builds(lineage: Lineage, a: str, b: str) -> tuple[str, str] | None:
    """A timed stage of each model. Of several: those of one runtime, then the nearest, then the last."""
    graphs = lineage.graphs
    chains = {name: lineage.ancestors(name) for name in lineage.names if graphs[name].times}
    quantised = [name for name, chain in chains.items() if b in chain]
    floats = [
        name
        for name, chain in chains.items()
        if a in chain
        and not any(stage == b or is_quantised(graphs[stage]) for stage in chain[: chain.index(a)])
    ]
    if not (floats and quantised):
        if floats or quantised:
            warn(f"cost_ms needs a profile of each build, and {a if quantised else b!r} has none. Add one.")
        return None

    def fit(pair: tuple[str, str]) -> tuple[bool, int]:
        x, y = pair
        return graphs[x].dialect == graphs[y].dialect, -chains[x].index(a) - chains[y].index(b)

    pair = max(reversed([*product(floats, quantised)]), key=fit)
    for doubt in totals.doubts(*builds.pair(lineage, *pair, a)):
        warn(f"cost_ms: {doubt}")
    return pair


def costs(lineage: Lineage, a: str, timed: tuple[str, str], nodes: Collection[int]) -> dict[int, Cost]:
    """By node of `a`. A region holds whole layers of both builds, so its times are measured sums."""
    graph, found = lineage.graphs[a], {}
    for region in comparison(lineage, *timed, by="region", on=a):
        inside = [node for node in region.sources if node in nodes]
        if region.time_ms_a is None or region.time_ms_b is None:
            continue
        # Where a fused layer holds a convolution and its Add, it is the convolution that decides.
        heavy = [node for node in inside if ops.node_category(graph.nodes[node]) in work.PRODUCTS] or inside
        efforts = {node: work.cost(graph, graph.nodes[node]) or 1.0 for node in heavy}
        for node in inside:
            share = efforts.get(node, 0.0) / sum(efforts.values())
            found[node] = Cost((region.time_ms_a - region.time_ms_b) * share + 0.0, share < 1)
    return found

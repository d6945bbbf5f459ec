"""Which tensors of two runs correspond, and how far apart they are.

Linked nodes form groups, and only a whole group computes the same thing on both sides. So the tensors that
leave a group are *firm* pairs. A tensor inside a group may have no equal on the other side: it is compared
with the nearest candidate, and a disagreement counts only if the firm pairs after it disagree too. The same
goes for the result of a group without a convolution or matmul, whose border may be one node off.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from stagemap.analysis.accuracy.measure import INCOMPARABLE, Error, Limit, broken_tensors, is_narrow, measure
from stagemap.analysis.diff.entry import pair_ends
from stagemap.ir import ops
from stagemap.ir.graph import Graph, element_count
from stagemap.mapping.links import Relation, Row
from stagemap.tools.common.running import Array, Values
from stagemap.tools.common.values import BLOCKED

_ALIKE = 0.9  # the cosine from which two tensors are taken for one quantity


class Pair(NamedTuple):
    source: int
    source_tensor: str | None  # None for a step inside the source's operation
    target: int
    tensor: str
    error: Error
    firm: bool
    certain: bool  # a disagreement here counts, whatever follows


Limits = Callable[[str | None, str], Limit]  # by the names of the two tensors


def compare_tensors(
    a: Graph, x: Values, b: Graph, y: Values, relation: Relation, limits: Limits
) -> list[Pair]:
    """At most one pair for each tensor of `b`, in its order of execution."""
    to_b = {i: _categories(b, (row.target for row in rows)) for i, rows in relation.by_source.items()}
    to_a = {i: _categories(a, (row.source for row in rows)) for i, rows in relation.by_target.items()}
    first, second = _Side(a, x, relation.by_source, to_b), _Side(b, y, relation.by_target, to_a)
    ends = {name: source for source, name in pair_ends(a, a.outputs, b, b.outputs).items()}
    pairs, broken = [], broken_tensors(b, y)
    for target, node in enumerate(b.nodes):
        for name in node.outputs:
            if (value := second.value(name)) is None:
                continue
            end = ends.get(name, "")
            if end in a.writers and (reference := first.value(end)) is not None:
                limit = limits(end, name)
                error = measure(reference, value, limit) if reference.size == value.size else INCOMPARABLE
                pair: Pair | None = Pair(
                    a.writers[end][-1], end, target, name, error, firm=True, certain=True
                )
            else:
                pair = _best_pair(first, second, target, name, value, limits)
            if pair and pair.error.ok and name in broken:  # so it is NaN or infinite on both sides
                pair = pair._replace(error=INCOMPARABLE, certain=True)
            if pair:
                pairs.append(pair)
    return _without_false_alarms(b, pairs)


def _categories(graph: Graph, nodes: Iterable[int | None]) -> set[str]:
    return {ops.node_category(graph.nodes[node]) for node in nodes if node is not None}


class _Side:
    def __init__(self, graph: Graph, values: Values, rows: dict[int, list[Row]], linked: dict[int, set[str]]):
        self.graph, self.values, self.rows = graph, values, rows
        self.categories = [ops.node_category(node) for node in graph.nodes]
        # Quantisers and reformats that the other side lacks. They pass a value on in another form.
        self.carriers = {
            i
            for i, category in enumerate(self.categories)
            if category in ("quantize", "reformat") and category not in linked[i] and graph.nodes[i].inputs
        }
        self.origins: dict[str, str] = {}  # a carrier's result -> the tensor that it began as
        self.forms: dict[str, list[str]] = {}  # a tensor -> what carriers made of it
        self.unscaled = _unscaled_tensors(graph, self.categories)
        self.data = _data_tensors(graph, self.categories)
        for i, node in enumerate(graph.nodes):
            if i in self.carriers and node.outputs:
                origin = self.origins[node.outputs[0]] = self.origins.get(node.inputs[0], node.inputs[0])
                self.forms.setdefault(origin, []).append(node.outputs[0])

    def value(self, name: str) -> Array | None:
        tensor, value = self.graph.tensors[name], self.values.tensors.get(name)
        is_comparable = tensor.role != "weight" and tensor.layout != BLOCKED
        return value if is_comparable and value is not None and value.dtype.kind in "biufc" else None

    def is_result(self, name: str, group: int) -> bool:
        """Whether the tensor leaves its group, and in its final form."""
        readers = [
            i for i in self.graph.readers.get(name, ()) if self.categories[i] not in ("shape", "bookkeeping")
        ]
        leaves = any(i not in self.carriers and self.rows[i][0].group != group for i in readers)
        return name in self.data and (leaves or self.graph.tensors[name].role == "output")


def _unscaled_tensors(graph: Graph, categories: list[str]) -> set[str]:
    """The integer sums of a quantised product, also as floats, until they are multiplied by their scale."""
    unscaled: set[str] = set()
    for node, category in zip(graph.nodes, categories, strict=True):
        if category in ops.HEAVY:
            is_sum = all(tensor.dtype == "int32" for tensor in graph.outputs_of(node))
            is_sum &= any(is_narrow(tensor.dtype) for tensor in graph.inputs_of(node))
        else:
            keeps_scale = category in ("cast", "view") or ops.primitives(node.op) == ("add",)
            is_sum = keeps_scale and not unscaled.isdisjoint(node.inputs)
        if is_sum:
            unscaled.update(node.outputs)
    return unscaled


def _data_tensors(graph: Graph, categories: list[str]) -> set[str]:
    """What depends on the inputs' values, or is computed from a stored table, as rotary angles are."""
    data = set(graph.inputs)
    fixed = {name for name, tensor in graph.tensors.items() if tensor.role == "weight"}
    for node, category in zip(graph.nodes, categories, strict=True):
        if fixed.issuperset(node.inputs):
            fixed.update(node.outputs)
            continue
        reads_table = category in ("elementwise", "matmul", "index") and any(
            t.name in fixed and "float" in (t.dtype or "") and (element_count(t.shape) or 0) > 1
            for t in graph.inputs_of(node)
        )
        if reads_table or (category != "shape" and not data.isdisjoint(node.inputs)):
            data.update(node.outputs)
    return data


def _best_pair(
    first: _Side, second: _Side, target: int, name: str, value: Array, limits: Limits
) -> Pair | None:
    origin = second.origins.get(name, name)
    if origin not in second.graph.writers:
        return None
    writer = second.graph.writers[origin][-1]
    rows, written = second.rows[writer], second.graph.nodes[writer].outputs
    is_result = second.is_result(name, rows[0].group)
    pairs = []
    for source, candidate, reference, leaves in _candidates(first, second, rows, origin):
        if (
            reference.size == value.size
            and _is_quantised(reference) == _is_quantised(value)
            and (candidate in first.unscaled) == (name in second.unscaled)
        ):
            twins = _one_to_one(rows) and len(first.graph.nodes[source].outputs) == len(written)
            firm = leaves and is_result and reference.shape == value.shape
            certain = firm and (twins or first.categories[source] in ops.HEAVY)
            error = measure(reference, value, limits(candidate, name))
            pairs.append(Pair(source, candidate, target, name, error, firm, certain))
    return min(pairs, key=_preference, default=None)


def _candidates(
    first: _Side, second: _Side, rows: list[Row], origin: str
) -> Iterator[tuple[int, str | None, Array, bool]]:
    """What `origin` may equal: a source node, a tensor's name and value, and whether it leaves its group."""
    for row in rows:
        if row.source is None or row.target is None:
            continue
        node, written = first.graph.nodes[row.source], second.graph.nodes[row.target].outputs
        outputs = node.outputs
        if _one_to_one(rows) and len(outputs) == len(written):
            outputs = (outputs[written.index(origin)],)
        for output in outputs:
            for name in (output, *first.forms.get(output, ())):
                if (value := first.value(name)) is not None:
                    yield first.graph.writers[name][-1], name, value, first.is_result(name, row.group)
            yield from ((row.source, None, step, False) for step in first.values.steps.get(output, ()))
        if second.categories[row.target] in ("view", "cast") and not _one_to_one(rows):
            for name in node.inputs:  # a reshape on the way into an operation still holds its operand
                if (value := first.value(name)) is not None:
                    yield row.source, name, value, False


def _one_to_one(rows: list[Row]) -> bool:
    return rows[0].kind in ("same", "changed")


def _is_quantised(value: Array) -> bool:
    return value.dtype.kind in "iu" and value.itemsize == 1


def _preference(pair: Pair) -> tuple[bool, float]:
    # A firm pair wins, unless another is 100 times closer: then the mapping has the group's border wrong.
    relative = math.inf if pair.error.max_rel is None else pair.error.max_rel
    return not (pair.firm and pair.error.ok), relative if pair.firm else relative * 100


def _without_false_alarms(graph: Graph, pairs: list[Pair]) -> list[Pair]:
    """Drop an uncertain disagreement if a next firm pair agrees, or if it is plainly another quantity."""
    firm = {pair.tensor: pair.error.ok for pair in pairs if pair.firm}
    harmless: set[str] = set()
    for node in reversed(graph.nodes):
        if any(firm.get(name, name in harmless) for name in node.outputs):
            harmless.update(node.inputs)

    def stands(pair: Pair) -> bool:
        if pair.certain or pair.error.ok:
            return True
        heavy = ops.node_category(graph.nodes[pair.target]) in ops.HEAVY
        return pair.tensor not in harmless and (pair.firm or heavy or (pair.error.cosine or 0) > _ALIKE)

    return list(filter(stands, pairs))

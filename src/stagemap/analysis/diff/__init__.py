"""Two models side by side: their inputs, weights, nodes and outputs, and what changed in each."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stagemap._helpers.dataframes import table
from stagemap.analysis.diff.entry import COLUMNS, Entry, compared, end_rows, pair_ends
from stagemap.analysis.diff.weights import NOT_COMPARED, pair_weights, weight_changes, weight_rows
from stagemap.document.lineage import Lineage
from stagemap.ir import ops
from stagemap.ir.graph import Graph, Node
from stagemap.mapping.links import Relation, Row
from stagemap.mapping.pipeline import align
from stagemap.mapping.relation.classify import classify, estimate
from stagemap.mapping.relation.differences import differences
from stagemap.tools.registry import dialect_of

if TYPE_CHECKING:
    import pandas as pd

_COMMUTATIVE = {"add", "mul", "sum", "max", "min", "and", "or", "equal"}


def diff(lineage: Lineage, a: str, b: str) -> pd.DataFrame:
    first, second, relation = lineage.graphs[a], lineage.graphs[b], _relation(lineage, a, b)
    weights = pair_weights(first, second, relation)
    rows = [
        *end_rows("input", first, first.inputs, second, second.inputs),
        *weight_rows(first, second, relation, weights),
        *node_rows(first, second, relation, weights),
        *end_rows("output", first, first.outputs, second, second.outputs),
    ]
    return table(COLUMNS, rows)


def _relation(lineage: Lineage, a: str, b: str) -> Relation:
    """Siblings of one format are aligned directly: by way of their source, what both have added is lost."""
    first, second = lineage.graphs[a], lineage.graphs[b]
    if first.format == second.format and lineage.common_source(a, b) not in (a, b):
        direct = align(first, second, dialect_of)
        if direct.links:
            return classify(direct, first, second, estimate(direct.links, first, second))
    return lineage.relation(a, b)


# The nodes of two graphs in one order, with what changed between those that correspond one to one.


def node_rows(a: Graph, b: Graph, relation: Relation, weights: dict[str, str]) -> list[Entry]:
    comparison = _Comparison(a, b, relation, weights)
    groups: dict[int, tuple[dict[int, str], dict[int, str]]] = {}
    for row in relation.rows:
        if row.source is not None and row.target is not None:
            sources, targets = groups.setdefault(row.group, ({}, {}))
            sources[row.source], targets[row.target] = a.nodes[row.source].op, b.nodes[row.target].op
    summaries = {group: " -> ".join(map(_spell, sides)) for group, sides in groups.items()}

    entries = []
    for row in _in_order(relation):
        x = None if row.source is None else a.nodes[row.source]
        y = None if row.target is None else b.nodes[row.target]
        if x and y and row.kind in ("same", "changed"):
            entry = comparison.entry(x, y)
        elif x and y:
            edits = _edits_in_fusion(a, x, b, y) if a.format == b.format else []
            entry = Entry("node", x.name, y.name, row.kind, "; ".join([summaries[row.group], *edits]))
        else:
            entry = Entry("node", x.name if x else None, y.name if y else None, row.kind, row.evidence)
        entries.append(entry._replace(op_a=x.op if x else None, op_b=y.op if y else None, group=row.group))
    return entries


def _edits_in_fusion(a: Graph, x: Node, b: Graph, y: Node) -> list[str]:
    """The settings of a convolution that changed while it was fused or split."""
    if not ops.node_category(x) == ops.node_category(y) == "conv" or max(a.level, b.level) >= 3:
        return []
    shared = [key for key in x.attributes if y.attributes.get(key, x.attributes[key]) != x.attributes[key]]
    return [f"{key}: {x.attributes[key]} -> {y.attributes[key]}" for key in shared]


def _spell(operators: dict[int, str]) -> str:
    listed = [op for _, op in sorted(operators.items())]
    return " + ".join(listed if len(listed) <= 8 else [*listed[:6], f"{len(listed) - 6} more"])


def _in_order(relation: Relation) -> list[Row]:
    """In the first graph's order. A node that only the second has follows the one before it there."""
    places, before = {}, -1
    for target, rows in sorted(relation.by_target.items()):
        before = max((row.source for row in rows if row.source is not None), default=before)
        places[target] = before

    def place(row: Row) -> tuple[int, bool, int]:
        target = -1 if row.target is None else row.target
        return places[target] if row.source is None else row.source, row.source is None, target

    return sorted(relation.rows, key=place)


class _Comparison:
    """Compares one-to-one nodes, which must come in the first graph's order."""

    def __init__(self, a: Graph, b: Graph, relation: Relation, weights: dict[str, str]) -> None:
        self._a, self._b = a, b
        # Tensors of `a` whose new shape or type an edited node already explains.
        self._reshaped: set[str] = set()
        self._retyped: set[str] = set()
        self._tensors = pair_ends(a, a.inputs, b, b.inputs) | weights
        for row in relation.rows:
            if row.source is not None and row.target is not None and row.kind in ("same", "changed"):
                written = zip(a.nodes[row.source].outputs, b.nodes[row.target].outputs, strict=False)
                self._tensors.update(written)
        self._partners = set(self._tensors.values())

    def entry(self, x: Node, y: Node) -> Entry:
        found = self._without_consequences(x, differences(self._a, x, self._b, y))
        if x.op == y.op and self._a.format == self._b.format and self._a.level < 3:
            found += self._rewired(x, y)
        if found or not (x.outputs and y.outputs):
            return compared("node", x.name, y.name, found)
        first, second = self._a.tensors[x.outputs[0]], self._b.tensors[y.outputs[0]]
        if not first.role == second.role == "weight" or first.label or second.label:
            return compared("node", x.name, y.name, [])
        found, complete = weight_changes(self._a, first, self._b, second)
        entry = compared("node", x.name, y.name, found)
        return entry if complete or found else entry._replace(changes=NOT_COMPARED)

    def _without_consequences(self, x: Node, found: list[str]) -> list[str]:
        """One edit is one difference, however far the shape or the type that it changes travels."""
        edits = [change for change in found if not change.startswith(("shape:", "precision:"))]
        holds_sizes = not x.inputs and x.precision == "int64"
        for prefix, explained in (("shape:", self._reshaped), ("precision:", self._retyped)):
            effects = [change for change in found if change.startswith(prefix)]
            carried = not explained.isdisjoint(x.inputs)
            if carried:
                found = [change for change in found if change not in effects]
            # A Shape node passes a new shape on as values, and so does all that computes with them.
            as_values = prefix == "shape:" and x.precision in ("int64", "bool")
            if (carried and (effects or as_values)) or (edits and (effects or (as_values and holds_sizes))):
                explained.update(x.outputs)
        return found

    def _rewired(self, x: Node, y: Node) -> list[str]:
        """Operands that both graphs have, but that are not the ones this node read before."""
        if len(x.inputs) != len(y.inputs):
            return []
        expected = [self._tensors.get(name) for name in x.inputs]
        any_order = ops.canonical(x.op) in _COMMUTATIVE
        found = []
        for position, (old, wanted, new) in enumerate(zip(x.inputs, expected, y.inputs, strict=True)):
            if wanted == new or (any_order and wanted in y.inputs and new in expected):
                continue
            first, second = self._a.tensors[old], self._b.tensors[new]
            if first.role == second.role == "weight":  # exporters merge equal constants as they please
                changed = bool(weight_changes(self._a, first, self._b, second)[0])
            else:
                changed = wanted is not None and new in self._partners
            if changed:
                found.append(f"input {position}: {old} -> {new}")
        return found

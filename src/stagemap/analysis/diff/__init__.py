"""Two models side by side: their inputs, weights, nodes and outputs, and what changed in each."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stagemap.analysis.diff.ends import end_rows
from stagemap.analysis.diff.entry import COLUMNS
from stagemap.analysis.diff.nodes import node_rows
from stagemap.analysis.diff.weights import pair_weights, weight_rows
from stagemap.lineage import Lineage
from stagemap.tables import table

if TYPE_CHECKING:
    import pandas as pd


def diff(lineage: Lineage, a: str, b: str) -> pd.DataFrame:
    first, second, relation = lineage.graphs[a], lineage.graphs[b], lineage.relation(a, b)
    weights = pair_weights(first, second, relation)
    rows = [
        *end_rows("input", first, first.inputs, second, second.inputs),
        *weight_rows(first, second, relation, weights),
        *node_rows(first, second, relation, weights),
        *end_rows("output", first, first.outputs, second, second.outputs),
    ]
    return table(COLUMNS, rows)

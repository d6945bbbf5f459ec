"""Two models side by side: their inputs, weights, nodes and outputs, and what changed in each."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stagemap._helpers.dataframes import table
from stagemap.analysis.diff.entry import COLUMNS, end_rows
from stagemap.analysis.diff.nodes import node_rows
from stagemap.analysis.diff.weights import pair_weights, weight_rows
from stagemap.document.lineage import Lineage
from stagemap.mapping.links import Relation
from stagemap.mapping.pipeline import align
from stagemap.mapping.relation.classify import classify
from stagemap.mapping.relation.shares import estimate
from stagemap.tools.registry import dialect_of

if TYPE_CHECKING:
    import pandas as pd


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

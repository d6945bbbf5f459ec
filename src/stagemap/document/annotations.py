"""Checking the values that a user puts on a stage's nodes."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

from stagemap.document.lineage import find_node
from stagemap.errors import StagemapError
from stagemap.ir.graph import UNATTRIBUTED, Graph
from stagemap.ir.profile import NOT_TIMED


def checked_values(graph: Graph, stage: str, values: Any) -> dict[str, float | str | bool]:
    """Plain numbers, text and booleans by node name, without the missing ones."""
    import pandas as pd

    if not isinstance(values, Mapping | pd.Series):
        raise StagemapError(
            f"annotate needs a Series or a dict keyed by node name, not {type(values).__name__}. "
            "From a table, pass table.set_index('node')[column]."
        )
    if isinstance(values, pd.Series) and values.index.has_duplicates:
        repeated = values.index[values.index.duplicated()][0]
        raise StagemapError(f"The Series has several values for {repeated!r}. Group it by node first.")
    if isinstance(values, pd.Series) and len(values) and values.index.dtype.kind in "iu":
        raise StagemapError(
            "The Series is indexed by row number, not by node name. "
            "From a table, pass table.set_index('node')[column]."
        )
    # Tables of times have rows that are no node.
    spare = {
        UNATTRIBUTED,
        NOT_TIMED,
        *(row.name for row in (graph.profile.unmatched if graph.profile else ())),
    }
    checked: dict[str, float | str | bool] = {}
    for node, value in values.items():
        if node in spare and node not in graph.index:
            continue
        name = graph.nodes[find_node(graph, stage, node)].name
        plain = value.item() if getattr(value, "ndim", None) == 0 else value
        if isinstance(plain, bool | str):
            checked[name] = plain
        elif pd.notna(plain) is not False:
            checked[name] = float(plain) if isinstance(plain, numbers.Real) else str(plain)
    return checked

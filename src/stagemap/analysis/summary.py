"""One row for each stage: where it came from, how much of it is mapped, and how fast it ran."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stagemap._helpers.dataframes import table
from stagemap.analysis import outputs
from stagemap.analysis.link_tables import mapped_share
from stagemap.ir.measurement import measurement

if TYPE_CHECKING:
    import pandas as pd

    from stagemap.workspace.lineage import Lineage

_COLUMNS = {
    **dict.fromkeys(("stage", "format", "parent"), "text"),
    "nodes": "int",
    "mapped": "float",
    "time_ms": "float",
    "file": "text",
    "latency_ms": "float",
    "device": "text",
    "latency_mean_ms": "float",
    "output_error": "float",
}


def summary(lineage: Lineage) -> pd.DataFrame:
    rows = []
    for name in lineage.names:
        graph, run = lineage.graphs[name], measurement(lineage.graphs[name])
        time = graph.profile.total_ms if graph.profile else None
        about = name, graph.format, lineage.parents[name], len(graph.nodes), mapped_share(lineage, name)
        rows.append(
            (*about, time, graph.file.name, run.typical_ms, run.device, run.latency_ms, outputs.error(graph))
        )
    return table(_COLUMNS, rows)

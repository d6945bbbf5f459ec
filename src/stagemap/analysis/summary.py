"""One row for each stage: where it came from, how much of it is mapped, and how fast it ran."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stagemap._helpers.dataframes import table
from stagemap.analysis import outputs
from stagemap.analysis.link_tables import mapped_share
from stagemap.ir.coverage import gap_of
from stagemap.ir.graph import Graph

if TYPE_CHECKING:
    import pandas as pd

    from stagemap.document.lineage import Lineage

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
    "remarks": "text",
}


def summary(lineage: Lineage) -> pd.DataFrame:
    rows = []
    for name in lineage.names:
        graph, run = lineage.graphs[name], lineage.graphs[name].run
        time = graph.profile.total_ms if graph.profile else None
        about = name, graph.format, lineage.parents[name], len(graph.nodes), mapped_share(lineage, name)
        rows.append(
            (
                *about,
                time,
                graph.file.name,
                run.latency_ms,
                run.device,
                run.latency and run.latency.mean_ms,
                outputs.error(graph),
                " ".join(dict.fromkeys((*remarks(graph), *graph.warnings))) or None,
            )
        )
    return table(_COLUMNS, rows)


def remarks(graph: Graph) -> list[str]:
    """What was done to a stage's times, and what they leave out."""
    found = [*graph.about.remarks, *(graph.profile.remarks if graph.profile else ())]
    if gap := gap_of(graph):
        found.append(gap.reason)
    if graph.about.failed_builds and graph.level < 2:
        found.append(f"These builds of it failed: {', '.join(graph.about.failed_builds)}.")
    return found

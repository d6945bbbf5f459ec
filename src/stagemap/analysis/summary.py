"""One row for each stage: where it came from, how much of it is mapped, and how fast it ran."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stagemap._helpers.dataframes import table
from stagemap.analysis import outputs
from stagemap.analysis.builds import Build
from stagemap.analysis.link_tables import mapped_share
from stagemap.document.lineage import Lineage

if TYPE_CHECKING:
    import pandas as pd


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
        latency = run.latency_ms, run.device, run.latency and run.latency.mean_ms
        said = " ".join(dict.fromkeys((*remarks(lineage, name), *graph.warnings))) or None
        rows.append((*about, time, graph.file.name, *latency, outputs.error(graph), said))
    return table(_COLUMNS, rows)


def remarks(lineage: Lineage, stage: str) -> list[str]:
    """What was done to a stage's times, and what they leave out."""
    graph = lineage.graphs[stage]
    found = [*graph.about.remarks, *(graph.profile.remarks if graph.profile else ())]
    if gap := graph.profile and Build(lineage, [stage]).gap:
        found.append(gap.reason)
    if graph.about.failed_builds and graph.level < 2:
        found.append(f"These builds of it failed: {', '.join(graph.about.failed_builds)}.")
    return found

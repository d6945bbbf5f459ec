"""Each node's arithmetic and traffic, and the rates that its time implies."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stagemap._helpers.dataframes import table
from stagemap.analysis.sizes import Given, as_timed, differ, with_sizes
from stagemap.analysis.timings import last_timed
from stagemap.document.lineage import Lineage
from stagemap.document.stage import module_label
from stagemap.errors import warn
from stagemap.ir import ops, work

if TYPE_CHECKING:
    import pandas as pd


_COLUMNS = {
    "node": "text",
    "op": "text",
    "category": "text",
    "module": "text",
    "precision": "text",
    "flops": "float",
    "bytes": "float",
    "flops_per_byte": "float",
    "time_ms": "float",
    "tflops_per_s": "float",
    "gb_per_s": "float",
}


def work_table(lineage: Lineage, stage: str | None, given: Given | None = None) -> pd.DataFrame:
    """One row a node. Without a stage, the last that has a profile, or else the last."""
    if not lineage.names:
        return table(_COLUMNS, ())
    stage = stage or last_timed(lineage) or lineage.names[-1]
    graph, origins = as_timed(lineage, stage), lineage.origins(stage)
    times = graph.times
    if given is not None:
        timed, graph = graph, with_sizes(lineage.graphs[stage], given)
        if times and differ(timed, graph):
            warn(f"{stage!r} was timed with other sizes than these, so its times and rates are left out.")
            times = {}
    rows = []
    for i, node in enumerate(graph.nodes):
        flops, moved, time_ms = work.flops(graph, node), work.bytes_moved(graph, node), times.get(i)
        about = node.name, node.op, ops.node_category(node), module_label(origins[i].module), node.precision
        rates = _ratio(flops, time_ms, 1e-9), _ratio(moved, time_ms, 1e-6)
        rows.append((*about, flops, moved, _ratio(flops, moved), time_ms, *rates))
    return table(_COLUMNS, rows)


def _ratio(amount: float | None, per: float | None, scale: float = 1.0) -> float | None:
    return amount / per * scale if amount is not None and per else None

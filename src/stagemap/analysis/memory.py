"""Which lines allocate, and which hold memory when the most of it is in use."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

from stagemap._helpers.dataframes import table
from stagemap.analysis import attribution
from stagemap.analysis.builds import Build
from stagemap.document.lineage import Lineage
from stagemap.errors import StagemapError
from stagemap.ir.graph import Graph

if TYPE_CHECKING:
    import pandas as pd


def has_memory(graph: Graph) -> bool:
    return any(node.usage and node.usage.allocated_bytes is not None for node in graph.nodes)


def memory(lineage: Lineage, stage: str | None, by: str) -> pd.DataFrame:
    attribution.check_grouping(by, None)
    known = [name for name in lineage.names if has_memory(lineage.graphs[name])]
    if not known or (stage and stage not in known):
        subject = f"Stage {stage!r} has no" if stage else "No stage has a"
        others = f" These have one: {', '.join(map(repr, known))}." if known else ""
        raise StagemapError(
            f"{subject} record of allocations.{others} stagemap.record() and stagemap.profile make one for "
            "PyTorch, and so does torch.profiler with profile_memory=True."
        )
    stage = stage or known[0]
    build, on = Build(lineage, [stage]), lineage.root(stage)
    attribution.warn_of_one_row(lineage, on, by)
    label = attribution.labeller(lineage, on, by, None)
    allocated, held = defaultdict[str, float](float), defaultdict[str, float](float)
    knows_peak = True
    for node, parts in zip(build.nodes, build.parts(on), strict=True):
        if node.usage and node.usage.allocated_bytes:
            knows_peak &= node.usage.peak_bytes is not None
            for part in parts:
                key = label(part.source, node)
                allocated[key] += part.share * node.usage.allocated_bytes
                held[key] += part.share * (node.usage.peak_bytes or 0)
    ranked = sorted(allocated, key=lambda key: (-held[key] * knows_peak, -allocated[key], key))
    rows = ((key, round(allocated[key]), round(held[key]) if knows_peak else None) for key in ranked)
    return table({by: "text", "allocated_bytes": "int", "peak_bytes": "int"}, rows)

"""Where the time goes: a stage's profile added up by something in its source."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

from stagemap._helpers.dataframes import table
from stagemap.analysis import attribution
from stagemap.errors import warn
from stagemap.ir.graph import UNATTRIBUTED

if TYPE_CHECKING:
    import pandas as pd

    from stagemap.workspace.lineage import Lineage


class Hotspot(NamedTuple):
    key: str
    time_ms: float
    overhead_ms: float  # the part of time_ms that inserted layers took
    percent: float | None
    nodes: tuple[int, ...]  # of the timed stage
    sources: tuple[int, ...]  # of the stage that was grouped


def timings(
    lineage: Lineage,
    stage: str | None,
    *,
    by: str = "module",
    on: str | None = None,
    depth: int | None = None,
) -> pd.DataFrame:
    """`hotspots` as a table. Without a stage, those of the last one that has a profile."""
    stage = stage or last_timed(lineage) or (lineage.names[-1] if lineage.names else None)
    attribution.check_grouping(by, depth)
    rows = hotspots(lineage, stage, by, on, depth) if stage else []
    if stage and lineage.graphs[stage].profile is None:
        warn(
            f"Stage {stage!r} ({lineage.graphs[stage].file.name}) has no timings. Give its profile with it, "
            "as in ('layers.json', 'profile.json'). trtexec writes one with --exportProfile."
        )
    columns = {by: "text", "time_ms": "float", "overhead_ms": "float", "percent": "float"}
    return table(columns, (row[:4] for row in rows))


def last_timed(lineage: Lineage) -> str | None:
    return next((name for name in reversed(lineage.names) if lineage.graphs[name].profile), None)


def hotspots(
    lineage: Lineage, stage: str, by: str = "module", on: str | None = None, depth: int | None = None
) -> list[Hotspot]:
    """The time of `stage` by a property of the nodes of `on`, slowest first. It sums to the total."""
    graph = lineage.graphs[stage]
    if graph.profile is None:
        return []
    on = on or lineage.root(stage)
    label = attribution.labeller(lineage, on, by, depth)
    parts = attribution.parts(lineage, on, stage)
    time: dict[str, float] = defaultdict(float)
    overhead: dict[str, float] = defaultdict(float)
    nodes: dict[str, set[int]] = defaultdict(set)
    sources: dict[str, set[int]] = defaultdict(set)
    for layer, layer_ms in sorted(graph.times.items()):  # sorted, so that the file's row order cannot show
        for part in parts[layer]:
            key = label(part.source)
            time[key] += layer_ms * part.share
            overhead[key] += layer_ms * part.share * part.overhead
            nodes[key].add(layer)
            if part.source is not None:
                sources[key].add(part.source)
    time[UNATTRIBUTED] += attribution.unmatched_ms(graph)
    if not time[UNATTRIBUTED]:
        del time[UNATTRIBUTED]
    total = sum(time.values())
    return [
        Hotspot(
            key,
            time[key],
            overhead[key],
            100 * time[key] / total if total else None,
            tuple(sorted(nodes[key])),
            tuple(sorted(sources[key])),
        )
        for key in sorted(time, key=lambda key: -time[key])
    ]


def source_times(lineage: Lineage, stage: str, on: str) -> dict[int, float]:
    """The milliseconds of `stage` that fall to each node of `on`."""
    rows = hotspots(lineage, stage, "node", on)
    return {row.sources[0]: row.time_ms for row in rows if row.sources}

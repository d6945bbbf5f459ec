"""How far the times in a stage's profile can be believed. These are facts for `summary`, and no advice."""

from __future__ import annotations

from collections.abc import Iterator

from stagemap.ir.build import counted
from stagemap.ir.graph import Graph
from stagemap.ir.profile import NOT_TIMED
from stagemap.tools import registry

_FEW_RUNS = 10
_UNEVEN = 0.25  # of a layer's mean, between that and its median
_SLIGHT = 0.02  # of the total
_ON_SIDE_STREAMS = 0.03


def of_profile(graph: Graph) -> Iterator[str]:
    """In sentences."""
    profile = graph.profile
    if profile is None or not (total := profile.total):
        return
    if profile.runs is not None and profile.runs < _FEW_RUNS:
        yield f"The times rest on only {counted(profile.runs, 'run')}."
    if unmatched := sum(row.ms(profile.stat) for row in profile.unmatched if row.name != NOT_TIMED):
        yield f"Rows with {unmatched / total:.1%} of the time name no layer of this stage."
    rows = [row for row in profile.rows if row.measures == "work"]
    uneven = [gap for row in rows if (gap := abs(row.time_ms - row.ms("median"))) > _UNEVEN * row.time_ms]
    if sum(uneven) > _SLIGHT * total and profile.stat == "mean":
        yield f"The mean is over {_UNEVEN:.0%} from the median in {len(uneven)} of the layers."
    whole = graph.run.compute_ms or graph.run.latency_ms
    if whole and profile.in_ms and total > 1.05 * whole:
        yield f"The layers add up to {total:.3g} ms, but a whole inference took {whole:.3g} ms."
    if advice := registry.tool_of(graph).advice:
        beside = (row for row in rows if advice.traits(graph.nodes[graph.index[row.name]]).concurrent)
        if (share := sum(row.ms(profile.stat) for row in beside) / total) >= _ON_SIDE_STREAMS:
            yield f"{share:.0%} of the time is on side streams, which overlap the main one."

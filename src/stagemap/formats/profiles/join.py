"""Join timings to a graph by name and occurrence, never by position."""

from __future__ import annotations

import re
import statistics
from dataclasses import replace

from stagemap.errors import StagemapError, warn
from stagemap.formats.tensorrt import nsight
from stagemap.formats.tensorrt.grammar import region_of
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile, Timing

_NUMBERED = re.compile(r"#\d+$")
_ENOUGH_TIMED = 0.8  # of the layers that do work; trtexec's table leaves out those that take no time


def attach(graph: Graph, profile: Profile) -> Graph:
    """The graph with this profile. Rows that name no node are kept, as unattributed time."""
    timed, unmatched = _match(graph, profile)
    if not timed:
        raise StagemapError(
            f"No row of {profile.file.name} names a node of {graph.file.name}: it has "
            f"{profile.rows[0].name[:80]!r}, for example. {_remedy(profile)}"
        )
    rows = [timed[i]._replace(name=graph.nodes[i].name) for i in sorted(timed)]
    facts = {key: value for key, value in profile.facts.items() if key != nsight.RANGES}
    joined = replace(profile, rows=rows, unmatched=sorted(unmatched, key=lambda row: row[:2]), facts=facts)
    if unmatched:
        lost = sum(row.time_ms for row in unmatched) / (joined.total_ms or 1)
        slowest = max(joined.unmatched, key=lambda row: row.time_ms)
        warn(
            f"Only {len(rows)} of {len(rows) + len(unmatched)} rows of {profile.file.name} match nodes of "
            f"{graph.file.name}. The others, such as {slowest.name[:80]!r}, hold {lost:.1%} of the time "
            f"and count as (unattributed). {_remedy(profile)}"
        )
    elif profile.facts.get("tool") == "trtexec":
        _warn_of_untimed(graph, joined, set(timed))
    return replace(graph, profile=joined)


def matching_share(graph: Graph, profile: Profile) -> float:
    timed, unmatched = _match(graph, profile)
    return len(timed) / (len(timed) + len(unmatched) or 1)


def unjoined(profile: Profile) -> Profile:
    """A joined profile as rows again, ready for another graph."""
    return replace(profile, rows=[*profile.rows, *profile.unmatched], unmatched=[])


def _match(graph: Graph, profile: Profile) -> tuple[dict[int, Timing], list[Timing]]:
    bearers: dict[str, list[int]] = {}  # the nodes that the file gave each name, in order
    for i, node in enumerate(graph.nodes):
        base = _NUMBERED.sub("", node.name)
        bearers.setdefault(base if base in graph.index else node.name, []).append(i)
    loose = {_loosely(name): name for name in bearers}
    by_name: dict[str, list[Timing]] = {}
    for row in profile.rows:
        spellings = nsight.spellings(row.name) if nsight.RANGES in profile.facts else (row.name,)
        name = next((name for name in spellings if name in graph.index), None)
        name = name or next((loose[key] for key in map(_loosely, spellings) if key in loose), row.name)
        by_name.setdefault(name, []).append(row)

    # Where most nodes have several rows, those are measurements of successive runs.
    repeats = [len(rows) // len(bearers[name]) for name, rows in by_name.items() if name in bearers]
    runs = min(statistics.multimode(repeats), default=1)
    timed: dict[int, Timing] = {}
    unmatched: list[Timing] = []
    for name, rows in by_name.items():
        if runs > 1:
            rows = _mean_of_runs(rows, runs, len(bearers.get(name, [0])))
        nodes = bearers.get(name) or ([graph.index[name]] if name in graph.index else [])
        # A row that goes by a numbered name has first claim to that node.
        nodes = [i for i in nodes if graph.nodes[i].name == name or graph.nodes[i].name not in by_name]
        timed.update(zip(nodes, rows, strict=False))
        unmatched += rows[len(nodes) :]
    if nsight.RANGES in profile.facts:
        timed, unmatched = nsight.settle(profile, timed, unmatched)
    return timed, _fold_kernels(graph, timed, unmatched)


def _loosely(name: str) -> str:
    """Tables trim names, spreadsheets guard them with a quote, and tools drop control characters."""
    return re.sub(r"[\x00-\x20\xa0]+", "", name).removeprefix("'")


def _mean_of_runs(rows: list[Timing], runs: int, nodes: int) -> list[Timing]:
    """One row for each of the nodes that bear this name. They take turns in `rows`."""
    means = []
    for first in range(min(nodes, len(rows))):
        times = [row.time_ms for row in rows[first::nodes]]
        # A row more or less is a recording that stops within a run. Otherwise it is a loop or a branch.
        if abs(len(times) - runs) <= 1:
            means.append(Timing(rows[0].name, statistics.fmean(times), statistics.median(times)))
        else:
            means.append(Timing(rows[0].name, sum(times) / runs))
    return means


def _fold_kernels(graph: Graph, timed: dict[int, Timing], rows: list[Timing]) -> list[Timing]:
    """Add the rows `..._myl<k>_<n>` up for layer k, where the graph shows that region as one layer."""
    if not graph.facts.get("closed_regions"):
        return rows
    closed = {i for i, node in enumerate(graph.nodes) if node.hints.spans and i not in timed}
    regions = [region_of(row.name) for row in rows]
    if not set(regions) - {None} <= closed:
        return rows  # the profile is of another build, so the numbers mean nothing here
    for row, region in sorted(zip(rows, regions, strict=True), key=lambda pair: pair[0][:2]):
        if region is not None:
            timed[region] = Timing(row.name, row.time_ms + (timed[region].time_ms if region in timed else 0))
    return [row for row, region in zip(rows, regions, strict=True) if region is None]


def _warn_of_untimed(graph: Graph, profile: Profile, timed: set[int]) -> None:
    active = {graph.nodes[i].hints.variant for i in timed}
    working = {
        i
        for i, node in enumerate(graph.nodes)
        if node.hints.variant in active and not node.hints.inserted and node.op not in ("NoOp", "Constant")
    }
    if len(working & timed) < _ENOUGH_TIMED * len(working):
        warn(
            f"{profile.file.name} matches {graph.file.name} only in part: it times {len(timed)} of "
            f"{len(graph.nodes)} nodes, so totals leave the others out. {_remedy(profile)}"
        )


def _remedy(profile: Profile) -> str:
    if profile.facts.get("tool") == "onnxruntime":
        return "Pass it right after the model that the same session saved as optimized_model_filepath."
    return "Pass a profile right after its own graph, from the same build: layer names change between builds."

"""What is particular to joining timings to an engine: NVTX ranges, regions, DLA, untimed layers."""

from __future__ import annotations

from collections.abc import Iterator

from stagemap.errors import warn
from stagemap.formats.format import Match
from stagemap.formats.profiles.join import match_by_name
from stagemap.formats.tensorrt import nsight
from stagemap.formats.tensorrt.grammar import region_of
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile, Timing

REMEDY = "Pass a profile right after its own graph, from the same build: layer names change between builds."

_ENOUGH_TIMED = 0.8  # of the layers that do work; trtexec's table leaves out those that take no time


def match(graph: Graph, profile: Profile) -> Match:
    if nsight.RANGES in profile.facts:
        found = match_by_name(graph, profile, nsight.speller(graph))
        timed, unmatched = nsight.settle(profile, *found)
    else:
        timed, unmatched = match_by_name(graph, profile)
    _move_dla_waits(graph, timed)
    return Match(timed, _fold_kernels(graph, timed, unmatched))


def doubts(graph: Graph) -> Iterator[str]:
    """A profile of trtexec's that leaves many working layers out is probably of another build."""
    if graph.profile is None or graph.profile.facts.get("tool") != "trtexec":
        return
    timed = graph.times.keys()
    active = {graph.nodes[i].hints.variant for i in timed}
    working = {
        i
        for i, node in enumerate(graph.nodes)
        if node.hints.variant in active and not node.hints.inserted and node.op not in ("NoOp", "Constant")
    }
    if len(working & timed) < _ENOUGH_TIMED * len(working):
        yield (
            f"{graph.profile.file.name} matches {graph.file.name} only in part: it times {len(timed)} of "
            f"{len(graph.nodes)} nodes, so totals leave the others out. {REMEDY}"
        )


def warn_of_waits(graph: Graph) -> None:
    if graph.profile and (waits := [row.name for row in graph.profile.rows if row.measures == "wait"]):
        warn(
            f"In {graph.profile.file.name}, {waits[0][:80]!r} waits for the DLA, so its time is counted "
            "under the DLA's region. That includes the copy itself, which the profile does not tell apart."
        )


def _move_dla_waits(graph: Graph, timed: dict[int, Timing]) -> None:
    """A DLA region's row is only its launch. The work shows in a later `... from nvm`, which waits for it."""
    copies: dict[int, list[int]] = {}
    region = -1
    for i, node in enumerate(graph.nodes):
        if node.name.endswith(" from nvm") and region in timed and i in timed:
            copies.setdefault(region, []).append(i)
        elif node.op == "DLA" or (node.name.startswith("{") and node.op != "Myelin"):
            region = i
    for region, found in copies.items():
        slowest = max(found, key=lambda i: timed[i].time_ms)
        launch, wait = timed[region], timed[slowest]
        if wait.time_ms > launch.time_ms and launch.provider is None:
            median = None if wait.median_ms is None else wait.median_ms + launch.ms("median")
            timed[region] = Timing(launch.name, launch.time_ms + wait.time_ms, median, wait.spread_ms, "DLA")
            timed[slowest] = Timing(wait.name, 0.0, None if median is None else 0.0, measures="wait")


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

"""What is particular to joining timings to an engine: NVTX ranges, closed regions, untimed layers."""

from __future__ import annotations

from collections.abc import Iterator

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
        timed, unmatched = nsight.settle(profile, *match_by_name(graph, profile, nsight.spellings))
    else:
        timed, unmatched = match_by_name(graph, profile)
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

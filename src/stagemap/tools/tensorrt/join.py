"""What is particular to an engine's timings: NVTX ranges, regions, DLA, and a profile without its layers."""

from __future__ import annotations

import re
from functools import reduce

from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile, Timing
from stagemap.tools.common import matching
from stagemap.tools.tables import schedule as rows
from stagemap.tools.tensorrt import engine, grammar, nsight
from stagemap.tools.tool import Match

PROFILERS = ("trtexec", "nsight")

_COMPOSED = re.compile(r" \+ | \|\| |PWN\(|\{ForeignNode\[|\(Unnamed Layer\* |_myl\d|^Reformatting CopyNode")
_REMEDY = "Pass a profile right after its own graph, from the same build: layer names change between builds."


def is_layer_name(name: str) -> bool:
    return bool(_COMPOSED.search(name) or grammar.torch_call(name))


def remedy(profile: Profile) -> str:
    return nsight.remedy(profile) or _REMEDY


def schedule(profile: Profile) -> Graph | None:
    """An engine known only from its profile: each row names a layer, as a list of layer names would."""
    if profile.run.tool not in PROFILERS and not any(is_layer_name(row.name) for row in profile.rows):
        return None
    if isinstance(profile.details, nsight.Ranges):
        profile = nsight.layer_ranges(profile, profile.details)
    layers = [{"Name": name} for name in rows.steps(profile)]
    return engine.build(layers, [], profile.file).told(sorted_by=rows.sorted_by(profile))


def match(graph: Graph, profile: Profile) -> Match:
    if isinstance(profile.details, nsight.Ranges):
        found = nsight.settle(profile.details, matching.by_name(graph, profile, nsight.speller(graph)))
    else:
        found = matching.by_name(graph, profile)
    waits = _move_dla_waits(graph, found.timed)
    remarks = tuple(
        f"{name[:80]!r} waits for the DLA, so its time counts under the DLA's region." for name in waits
    )
    return found._replace(unmatched=_fold_kernels(graph, found.timed, found.unmatched), remarks=remarks)


def _move_dla_waits(graph: Graph, timed: dict[int, Timing]) -> list[str]:
    """A DLA region's row is only its launch. The work shows in a later `... from nvm`, which waits for it."""
    copies: dict[int, list[int]] = {}
    region, moved = -1, []
    for i, node in enumerate(graph.nodes):
        if node.name.endswith(" from nvm") and region in timed and i in timed:
            copies.setdefault(region, []).append(i)
        elif node.op == "DLA" or (node.name.startswith("{") and node.op != "Myelin"):
            region = i
    for region, found in copies.items():
        slowest = max(found, key=lambda i: timed[i].time_ms)
        launch, wait = timed[region], timed[slowest]
        if wait.time_ms > launch.time_ms and launch.provider is None:
            timed[region], timed[slowest] = launch.plus(wait)._replace(provider="DLA"), wait.times(0)
            moved.append(wait.name)
    return moved


def _fold_kernels(graph: Graph, timed: dict[int, Timing], others: list[Timing]) -> list[Timing]:
    """Add the rows `..._myl<k>_<n>` up for layer k, where the graph shows that region as one layer."""
    if not engine.listing_of(graph).closed_regions:
        return others
    closed = {i for i, node in enumerate(graph.nodes) if node.hints.spans and i not in timed}
    by_region: dict[int | None, list[Timing]] = {}
    for row in sorted(others, key=lambda row: row[:2]):
        by_region.setdefault(grammar.region_of(row.name), []).append(row)
    if not by_region.keys() - {None} <= closed:
        return others  # the profile is of another build, so the numbers mean nothing here
    timed.update((i, reduce(Timing.plus, kernels)) for i, kernels in by_region.items() if i is not None)
    return by_region.get(None, [])

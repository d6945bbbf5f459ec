"""Join timings to a graph by name and occurrence, never by position."""

from __future__ import annotations

import re
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace

from stagemap.errors import StagemapError, warn
from stagemap.formats.format import Match
from stagemap.formats.registry import format_of, profiler_of
from stagemap.ir.graph import Graph, Node
from stagemap.ir.profile import Profile, Timing

_NUMBERED = re.compile(r"#\d+$")


def attach(graph: Graph, profile: Profile) -> Graph:
    """The graph with this profile. Rows that name no node are kept, as unattributed time."""
    timed, unmatched = found = match(graph, profile)
    profiler = profiler_of(profile)
    if not timed:
        raise StagemapError(
            f"No row of {profile.file.name} names a node of {graph.file.name}: it has "
            f"{profile.rows[0].name[:80]!r}, for example. {profiler.remedy(profile)}"
        )
    rows = [timed[i]._replace(name=graph.nodes[i].name) for i in sorted(timed)]
    facts = {key: value for key, value in profile.facts.items() if key not in profiler.join_facts}
    joined = replace(profile, rows=rows, unmatched=sorted(unmatched, key=lambda row: row[:2]), facts=facts)
    if unmatched:
        lost = sum(row.time_ms for row in unmatched) / (joined.total_ms or 1)
        slowest = max(joined.unmatched, key=lambda row: row.time_ms)
        warn(
            f"Only {len(rows)} of {len(rows) + len(unmatched)} rows of {profile.file.name} match nodes of "
            f"{graph.file.name}. The others, such as {slowest.name[:80]!r}, hold {lost:.1%} of the time "
            f"and count as (unattributed). {profiler.remedy(profile)}"
        )
    result = replace(graph, nodes=_with_providers(graph.nodes, timed), profile=joined)
    result = profiler.after_join(result, profile, found)
    for doubt in () if unmatched else profiler.join_doubts(result):
        warn(doubt)
    return result


def unjoined(profile: Profile) -> Profile:
    """A joined profile as rows again, ready for another graph."""
    return replace(profile, rows=[*profile.rows, *profile.unmatched], unmatched=[])


def match(graph: Graph, profile: Profile) -> Match:
    """The join as the graph's tool or else the profile's makes it, and by name if neither has its own."""
    for tool in dict.fromkeys((format_of(graph), profiler_of(profile))):
        if (found := tool.match(graph, profile)) is not None:
            return found
    return match_by_name(graph, profile)


def match_by_name(
    graph: Graph, profile: Profile, spell: Callable[[str], Sequence[str]] = lambda name: (name,)
) -> Match:
    """`spell` gives the node names that a row's name may stand for, likeliest first."""
    bearers: dict[str, list[int]] = {}  # the nodes that the file gave each name, in order
    for i, node in enumerate(graph.nodes):
        base = _NUMBERED.sub("", node.name)
        bearers.setdefault(base if base in graph.index else node.name, []).append(i)
    loose = {_loosely(name): name for name in bearers}
    by_name: dict[str, list[Timing]] = {}
    for row in profile.rows:
        spellings = spell(row.name)
        name = next((name for name in spellings if name in graph.index), None)
        name = name or next((loose[key] for key in map(_loosely, spellings) if key in loose), row.name)
        by_name.setdefault(name, []).append(row)

    # Where most nodes have several rows, those are measurements of successive runs.
    repeats = [len(rows) // len(bearers[name]) for name, rows in by_name.items() if name in bearers]
    # A tool that has counted its runs has averaged them too, so its repeats are the turns of a loop.
    is_averaged = bool(profile.runs) and profile.facts.get("tool") != "table"
    runs = 1 if is_averaged else min(statistics.multimode(repeats), default=1)
    timed: dict[int, Timing] = {}
    unmatched: list[Timing] = []
    for name, rows in by_name.items():
        if runs > 1:
            rows = _mean_of_runs(rows, runs, len(bearers.get(name, [0])))
        nodes = bearers.get(name) or ([graph.index[name]] if name in graph.index else [])
        # A row that goes by a numbered name has first claim to that node.
        nodes = [i for i in nodes if graph.nodes[i].name == name or graph.nodes[i].name not in by_name]
        if is_averaged and 0 < len(nodes) < len(rows):
            rows = [_added_up(rows[first :: len(nodes)]) for first in range(len(nodes))]
        timed.update(zip(nodes, rows, strict=False))
        unmatched += rows[len(nodes) :]
    return Match(timed, unmatched)


def _with_providers(nodes: list[Node], timed: dict[int, Timing]) -> list[Node]:
    """The same list if nothing changes, since a new one has the stage mapped again."""
    told = {i: row.provider for i, row in timed.items() if row.provider not in (None, nodes[i].provider)}
    return [replace(n, provider=told[i]) if i in told else n for i, n in enumerate(nodes)] if told else nodes


def _loosely(name: str) -> str:
    """Tables trim names, spreadsheets guard them with a quote, and tools drop control characters."""
    return re.sub(r"[\x00-\x20\xa0]+", "", name).removeprefix("'")


def _added_up(rows: list[Timing]) -> Timing:
    medians = [row.median_ms for row in rows if row.median_ms is not None]
    median = sum(medians) if len(medians) == len(rows) else None
    return rows[0]._replace(time_ms=sum(row.time_ms for row in rows), median_ms=median, spread_ms=None)


def _mean_of_runs(rows: list[Timing], runs: int, nodes: int) -> list[Timing]:
    """One row for each of the nodes that bear this name. They take turns in `rows`."""
    means = []
    for first in range(min(nodes, len(rows))):
        times = [row.time_ms for row in rows[first::nodes]]
        # A row more or less is a recording that stops within a run. Otherwise it is a loop or a branch.
        if abs(len(times) - runs) <= 1:
            means.append(Timing.of_runs(rows[0].name, times))
        else:
            means.append(Timing(rows[0].name, sum(times) / runs))
    return means

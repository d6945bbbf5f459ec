"""How well a profile fits a graph, and giving it to one that it fits."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from stagemap.errors import StagemapError, held_warnings, warn
from stagemap.formats.profiles import join
from stagemap.formats.registry import format_of, profiler_of
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile

WARNINGS = "warnings"  # a key of Graph.facts and Profile.facts, so that a saved page can show them

# Two builds of one model share many layer names, so nearly all rows must match for it to be the same build.
_SAME_BUILD = 0.95
_MOSTLY = 0.5


class Fit(NamedTuple):
    matched: int  # rows that time a node
    rows: int
    time_share: float  # of the matched rows
    node_share: float  # of the graph's nodes that get a time

    @property
    def row_share(self) -> float:
        return self.matched / (self.rows or 1)

    @property
    def is_whole(self) -> bool:
        return 0 < self.matched == self.rows

    @property
    def is_same_build(self) -> bool:
        return self.row_share >= _SAME_BUILD

    @property
    def is_mostly(self) -> bool:
        """Most rows match; or a few, such as one compiled region, but they hold nearly all of the time."""
        return self.row_share >= _MOSTLY or self.time_share >= _SAME_BUILD


def fit_of(graph: Graph, profile: Profile) -> Fit:
    with held_warnings():
        graph = format_of(graph).replay(graph, profile)
        timed, unmatched = join.match(graph, profile)
    found, lost = (sum(row.time_ms for row in rows) for rows in (timed.values(), unmatched))
    nodes = len(timed) / (len(graph.nodes) or 1)
    return Fit(len(timed), len(timed) + len(unmatched), found / (found + lost or 1), nodes)


def joined(graph: Graph, profile: Profile) -> Graph:
    """The graph with this profile, which keeps the warnings of the join."""
    with held_warnings() as messages:
        result = join.attach(format_of(graph).replay(graph, profile), profile)
    assert result.profile is not None
    result.profile.facts = with_warnings(result.profile.facts, messages)
    return result


def timed(graph: Graph, profile: Profile) -> Graph:
    """As `joined`, but it refuses a profile that mostly does not fit, and warns if it replaces one."""
    fit = fit_of(graph, profile)
    if not fit.is_mostly:
        raise misfit(graph, profile, fit)
    if graph.profile and graph.profile.file is not graph.file:
        warn(
            f"{profile.file.name} replaces {graph.profile.file.name} as the profile of {graph.file.name}. "
            "To keep both, pass the graph twice, each time with one profile."
        )
    return joined(graph, profile)


def misfit(graph: Graph, profile: Profile, fit: Fit, remedy: str = "") -> StagemapError:
    name = profile.file.name
    found = (
        f"Only {fit.matched} of {fit.rows} rows of {name} match nodes of {graph.file.name}, so it is the "
        "profile of another build or model."
        if fit.matched
        else f"No row of {name} names a node of {graph.file.name}: it has {profile.rows[0].name[:80]!r}, "
        "for example."
    )
    return StagemapError(f"{found} {profiler_of(profile).remedy(profile)}{remedy}")


def detached(graph: Graph) -> Profile:
    """A graph's profile as rows again, without the warnings of their join to it."""
    assert graph.profile is not None
    profile = join.unjoined(graph.profile)
    kept = [message for message in profile.facts.get(WARNINGS, ()) if graph.file.name not in message]
    return replace(profile, facts={**profile.facts, WARNINGS: kept})


def with_warnings(facts: dict[str, Any], messages: Iterable[str]) -> dict[str, Any]:
    """Issue the warnings, and return the facts with them."""
    messages = list(messages)
    for message in messages:
        warn(message)
    return {**facts, WARNINGS: [*facts.get(WARNINGS, ()), *messages]} if messages else facts

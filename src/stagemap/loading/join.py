"""Which row of a profile times which node of a graph, and whether the two are of one build."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cached_property

from stagemap.errors import StagemapError
from stagemap.ir import coverage
from stagemap.ir.graph import Graph
from stagemap.ir.profile import NOT_TIMED, Profile, Timing
from stagemap.tools.common import matching
from stagemap.tools.registry import NO_TOOL, TOOLS, measured_by, tool_of
from stagemap.tools.tool import Match

BUILT = 2  # the lowest Graph.level of what a runtime or a compiler makes of a model

_NO_LAYER = re.compile(r"\([a-z ]+\)")  # a row that a reader named, such as "(unnamed)"
_NEARLY_ALL = 0.95  # of the time
_MOST_UNLISTED = 0.2  # of the layers: a profiler may leave out those that took no time


@dataclass(frozen=True)
class Join:
    profile: Profile
    match: Match

    @cached_property
    def strays(self) -> list[Timing]:
        """The rows that have a name of their own, which is no node's."""
        return [row for row in self.match.unmatched if not _NO_LAYER.fullmatch(row.name)]

    @cached_property
    def untimed(self) -> list[int]:
        return coverage.untimed_layers(self.match.graph, self.match.timed.keys())

    @property
    def is_mostly(self) -> bool:
        """Most rows match; or a few, such as one compiled region, but they hold nearly all of the time."""
        timed = self.match.timed.values()
        found, lost = (sum(row.time_ms for row in rows) for rows in (timed, self.strays))
        return bool(timed) and (len(timed) >= len(self.strays) or found > _NEARLY_ALL * (found + lost))

    @cached_property
    def doubt(self) -> str | None:
        """Why the profile is not of this graph, or None if it is. Two builds of a model share many names."""
        graph, timed, name = self.match.graph, self.match.timed, self.profile.file.name
        if not timed:
            example = self.profile.rows[0].name[:80]
            return f"No row of {name} names a node of {graph.file.name}: it has {example!r}, for example."
        if graph.level < BUILT:
            # A runtime keeps the names of the nodes that it leaves alone, but its rows are not the model's.
            is_other = bool(self.strays and schedule_of(self.profile))
        else:
            is_layer = tool_of(graph).profiler.is_layer_name
            is_other = bool(self.strays and self.untimed) or any(is_layer(row.name) for row in self.strays)
        if is_other or not self.is_mostly:
            return (
                f"Only {len(timed)} of {len(timed) + len(self.strays)} rows of {name} match nodes of "
                f"{graph.file.name}, and {self.strays[0].name[:80]!r} is one that does not. So it is the "
                "profile of another build or model."
            )
        if self.profile.is_whole and graph.level >= BUILT and self._lacks_layers():
            return (
                f"{name} has all the layers that ran, but lacks {len(self.untimed)} of {graph.file.name}, "
                f"such as {graph.nodes[self.untimed[0]].name[:80]!r}. So it is the profile of another build "
                "or model."
            )
        return None

    def _lacks_layers(self) -> bool:
        graph = self.match.graph
        is_few = graph.is_schedule and len(self.untimed) <= _MOST_UNLISTED * len(graph.nodes)
        return coverage.has_products(graph, self.untimed) or (bool(self.untimed) and not is_few)

    def refusal(self, remedy: str = "") -> StagemapError:
        own = measured_by(self.profile.run).profiler.remedy(self.profile)
        return StagemapError(f"{self.doubt} {own}{remedy}")

    def timed_graph(self) -> Graph:
        """The graph with the profile. Rows that name no node are kept, as unattributed time."""
        graph, timed, unmatched, node_shapes, remarks, has_own_ranges = self.match
        profile = replace(
            self.profile,
            rows=[timed[i]._replace(name=graph.nodes[i].name) for i in sorted(timed)],
            unmatched=sorted(unmatched, key=lambda row: row[:2]),
            node_shapes=node_shapes or self.profile.node_shapes,
            remarks=(*self.profile.remarks, *remarks),
            # A schedule's profile may yet be joined to the graph that ran.
            details=self.profile.details if graph.about.from_profile else None,
        )
        if self.strays and not has_own_ranges:
            share = sum(row.ms(profile.stat) for row in self.strays) / (profile.total or 1)
            slowest = max(self.strays, key=lambda row: row.time_ms)
            profile.warnings += (
                f"Only {len(timed)} of {len(timed) + len(self.strays)} rows of {profile.file.name} match "
                f"nodes of {graph.file.name}. The others, such as {slowest.name[:80]!r}, hold {share:.1%} "
                "of the time and count as (unattributed). "
                f"{measured_by(profile.run).profiler.remedy(profile)}",
            )
        # The list of nodes stays if nothing changes, since a new one has the stage mapped again.
        nodes = graph.nodes
        if told := {
            i: row.provider for i, row in timed.items() if row.provider not in (None, nodes[i].provider)
        }:
            nodes = [replace(node, provider=told[i]) if i in told else node for i, node in enumerate(nodes)]
        return replace(graph, nodes=nodes, profile=profile)


def join(graph: Graph, profile: Profile) -> Join:
    """As the graph's tool or else the profile's joins them, and by name if neither has a way of its own."""
    lost = [row for row in profile.rows if row.name == NOT_TIMED]
    named = replace(profile, rows=[row for row in profile.rows if row.name != NOT_TIMED])
    ways = (tool.profiler.match(graph, named) for tool in (tool_of(graph), measured_by(profile.run)))
    found = next(filter(None, ways), None) or matching.by_name(graph, named)
    return Join(profile, found._replace(unmatched=[*found.unmatched, *lost]))


def schedule_of(profile: Profile) -> Graph | None:
    """The rows as a graph, as their tool builds it. A plain table is offered to each tool."""
    owner = measured_by(profile.run)
    found = (tool.profiler.schedule(profile) for tool in (TOOLS if owner is NO_TOOL else [owner]))
    return next((graph.told(from_profile=True) for graph in found if graph), None)


def detached(graph: Graph) -> Profile:
    """A graph's profile as rows again, without the warning of their join to it."""
    profile = graph.profile
    assert profile is not None
    kept = tuple(message for message in profile.warnings if " match nodes of " not in message)
    return replace(profile, rows=[*profile.rows, *profile.unmatched], unmatched=[], warnings=kept)


def with_shapes(graph: Graph, shapes: str | int) -> Graph:
    """The graph with the times of one kind of run, which is given by its name or its position."""
    choices = graph.profile.other_shapes if graph.profile else []
    if not choices:
        raise StagemapError(
            f"{graph.file.name} has no profile with runs of different shapes, so there is none to pick."
        )
    names = [choice.run.shapes for choice in choices]
    position = names.index(shapes) if isinstance(shapes, str) and shapes in names else shapes
    if not isinstance(position, int) or not 0 <= position < len(choices):
        raise StagemapError(
            f"{choices[0].file.name} has no runs called {shapes!r}. The kinds: {', '.join(map(repr, names))}."
        )
    chosen = replace(choices[position], other_shapes=choices)
    if graph.about.from_profile and (ran := schedule_of(chosen)):  # its nodes are those of the runs too
        graph = replace(ran, about=graph.about, logged=graph.logged)
    found = join(graph, chosen)
    if not found.match.timed:
        raise found.refusal()
    return found.timed_graph()

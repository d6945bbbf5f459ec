"""A profile that comes without a graph as a stage of its own: its rows are the nodes, in order."""

from __future__ import annotations

import itertools
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from stagemap.formats.names import Namer
from stagemap.formats.registry import all_formats, profiler_of
from stagemap.formats.scopes import module_of
from stagemap.ir.graph import Graph, Hints, Node
from stagemap.ir.profile import Profile

FROM_PROFILE = "from_profile"  # a key of Graph.facts
UNORDERED = "unordered"  # a key of Graph.facts: what the rows were sorted by is not the order of execution

_PLAIN = "profile"  # the format of a schedule of no known tool
# With fewer steps, a true schedule is too often sorted by chance.
_FEWEST_STEPS_BY_TIME = 4
_FEWEST_STEPS_BY_NAME = 7
_IN_ONE_DIRECTION = 0.9  # of the steps; a table may be sorted by a column that only resembles its means


def of_a_tool(profile: Profile, source: Graph | None) -> Graph | None:
    """The schedule as its tool builds it. A plain table is offered to each tool."""
    owner = profiler_of(profile)
    for tool in (owner,) if owner.profilers else all_formats():
        if graph := tool.schedule(profile, source):
            return replace(graph, facts={**graph.facts, FROM_PROFILE: True})
    return None


def of_plain_names(profile: Profile, source: Graph | None) -> Graph:
    """The schedule of a table of no known tool, whose rows may name a model's nodes or modules."""
    names = steps(profile)
    members = _members(set(names), source) if source else {}
    namer = Namer(names)
    nodes = [
        Node(
            namer.unique(name),
            "Layer",
            module=name if name in members else module_of(name),
            hints=Hints(cites=tuple(members.get(name, ())), mentions=((name,),), kernel=True),
        )
        for name in names
    ]
    facts = {FROM_PROFILE: True, **order_facts(profile)}
    return Graph(_PLAIN, profile.file, nodes, {}, level=3, facts=facts)


def _members(names: set[str], source: Graph) -> dict[str, list[str]]:
    """The nodes of each row that names a module, as forward hooks do. A node is in the innermost only."""
    members: dict[str, list[str]] = {}
    for node in source.nodes:
        module = node.module or ""
        while module and (module not in names or module in source.index):
            module = module.rpartition(".")[0]
        if module:
            members.setdefault(module, []).append(node.name)
    return members


def nesting_doubt(graph: Graph) -> str:
    """A sentence for a table that times a module and also one within it, or else ''."""
    for node in graph.nodes if graph.format == _PLAIN else ():
        if node.name == node.module and (outer := node.name.rpartition(".")[0]) in graph.index:
            return (
                f"{graph.file.name} times both {outer!r} and {node.name!r} within it. If the outer time "
                "includes the inner, totals count it twice: keep only the innermost modules."
            )
    return ""


def steps(profile: Profile) -> list[str]:
    """The names of one inference's rows. A profile may list them all once for each run."""
    names = [row.name for row in profile.rows]
    counts = Counter(names)
    runs = min(statistics.multimode(counts.values()))
    return names if runs == 1 else list(counts)


def order_facts(profile: Profile) -> dict[str, Any]:
    """Facts that say so if the rows were sorted, and so no longer stand in the order in which they ran."""
    rows = profile.rows
    names = [row.name for row in rows]
    if _is_sorted([row.time_ms for row in rows], _FEWEST_STEPS_BY_TIME, _IN_ONE_DIRECTION):
        return {UNORDERED: True, "sorted_by": "time"}
    if any(_is_sorted(keys, _FEWEST_STEPS_BY_NAME, 1) for keys in (names, list(map(str.lower, names)))):
        return {UNORDERED: True, "sorted_by": "name"}
    return {}


def order_doubt(graph: Graph) -> str:
    """A sentence for a schedule whose order is no evidence, or else ''."""
    if not graph.facts.get(UNORDERED):
        return ""
    return (
        f"The rows of {graph.file.name} are sorted by {graph.facts.get('sorted_by', 'some column')}, so they "
        "do not tell in which order the layers ran, and only their names can place them. "
        "Pass the profile in the order in which it was recorded."
    )


def _is_sorted(keys: Sequence[Any], fewest_steps: int, share: float) -> bool:
    rises = [a < b for a, b in itertools.pairwise(keys) if a != b]
    return len(rises) >= fewest_steps and max(sum(rises), len(rises) - sum(rises)) >= share * len(rises)

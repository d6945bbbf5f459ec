"""A profile that comes without a graph as a stage of its own: its rows are the nodes, in order."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from stagemap.ir.graph import About, Graph, Hints, Node
from stagemap.ir.profile import NOT_TIMED, Profile
from stagemap.tools.common.scopes import Namer, module_of

PLAIN = "profile"  # the format of a schedule of no known tool
# With fewer steps, a true schedule is too often sorted by chance.
_FEWEST_STEPS_BY_TIME = 4
_FEWEST_STEPS_BY_NAME = 7
_IN_ONE_DIRECTION = 0.9  # of the steps; a table may be sorted by a column that only resembles its means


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
    about = About(from_profile=True, sorted_by=sorted_by(profile))
    return Graph(PLAIN, profile.file, nodes, {}, level=3, about=about)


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


def steps(profile: Profile) -> list[str]:
    """The names of one inference's layers."""
    return [row.name for row in profile.rows if row.name != NOT_TIMED]


def sorted_by(profile: Profile) -> str | None:
    """What the rows were sorted by, if they no longer stand in the order in which they ran."""
    names = steps(profile)
    if _is_sorted(
        [row.time_ms for row in profile.rows[: len(names)]], _FEWEST_STEPS_BY_TIME, _IN_ONE_DIRECTION
    ):
        return "time"
    is_sorted = any(
        _is_sorted(keys, _FEWEST_STEPS_BY_NAME, 1) for keys in (names, list(map(str.lower, names)))
    )
    return "name" if is_sorted else None


def doubts(graph: Graph) -> Iterator[str]:
    if graph.is_unordered:
        yield (
            f"The rows of {graph.file.name} are sorted by {graph.about.sorted_by}, so they do not tell in "
            "which order the layers ran, and only their names can place them. "
            "Pass the profile in the order in which it was recorded."
        )


def _is_sorted(keys: Sequence[Any], fewest_steps: int, share: float) -> bool:
    rises = [a < b for a, b in itertools.pairwise(keys) if a != b]
    return len(rises) >= fewest_steps and max(sum(rises), len(rises) - sum(rises)) >= share * len(rises)

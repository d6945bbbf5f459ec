"""Find each row's node by name and occurrence, never by position."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import reduce

from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile, Timing
from stagemap.tools.tool import Match

_NUMBERED = re.compile(r"#\d+$")


def by_name(
    graph: Graph, profile: Profile, spell: Callable[[str], Sequence[str]] = lambda name: (name,)
) -> Match:
    """`spell` gives the node names that a row's name may stand for, likeliest first."""
    bearers: dict[str, list[int]] = {}  # the nodes that the file gave each name, in order
    for i, node in enumerate(graph.nodes):
        base = _NUMBERED.sub("", node.name)
        bearers.setdefault(base if base in graph.index else node.name, []).append(i)
    loose = {_loosely(name): name for name in bearers}
    named: dict[str, list[Timing]] = {}
    for row in profile.rows:
        spellings = spell(row.name)
        name = next((name for name in spellings if name in graph.index), None)
        name = name or next((loose[key] for key in map(_loosely, spellings) if key in loose), row.name)
        named.setdefault(name, []).append(row)

    timed: dict[int, Timing] = {}
    unmatched: list[Timing] = []
    for name, rows in named.items():
        nodes = bearers.get(name) or ([graph.index[name]] if name in graph.index else [])
        # A row that goes by a numbered name has first claim to that node.
        nodes = [i for i in nodes if graph.nodes[i].name == name or graph.nodes[i].name not in named]
        if profile.runs and 0 < len(nodes) < len(rows):  # within one inference, repeats are a loop's turns
            rows = [reduce(Timing.plus, rows[first :: len(nodes)]) for first in range(len(nodes))]
        timed.update(zip(nodes, rows, strict=False))
        unmatched += rows[len(nodes) :]
    return Match(graph, timed, unmatched)


def _loosely(name: str) -> str:
    """Tables trim names, spreadsheets guard them with a quote, and tools drop control characters."""
    return re.sub(r"[\x00-\x20\xa0]+", "", name).removeprefix("'")

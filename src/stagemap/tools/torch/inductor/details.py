"""What the reader of a compilation keeps, its graph breaks included, for the mapper and the findings."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from stagemap.ir import stacks
from stagemap.ir.graph import Frame, Graph, Shape

_PLACE = re.compile(r"Graph break.*? in user code at (.*):(\d{1,9})")
_KIND = re.compile(r"^(?:(?:Graph Break )?Reason: )?(\S.*)\n +Explanation: (.*)", re.M)
_REASON = re.compile(r"Reason: (.*)")
_HINT = re.compile(r"^ +Hint: (.*)", re.M)
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_FOLDERS = re.compile(r"(?<![\w:/.])(?:[A-Za-z]:)?(?:[/\\][\w.@+-]+)+[/\\](?=\w)")
_LONGEST = 300  # characters


@dataclass(frozen=True)
class GraphBreak:
    location: str | None  # the model's own line, as "model.py:12"
    inside: str | None  # the line of torch that it was reached in, if it is not that line itself
    cause: str
    hint: str | None


def parse(report: str) -> GraphBreak:
    summary, _, rest = report.partition("User code traceback:")
    place = _PLACE.search(summary)
    innermost = (Frame(place[1], int(place[2]), "", ""),) if place else ()
    # Dynamo's own traceback follows the user's, after an empty line.
    stack = stacks.parse(rest.strip("\n").partition("\n\n")[0]) + innermost
    location, inside = stacks.location(stack), stacks.location(innermost)
    if kind := _KIND.search(summary):
        cause = f"{kind[1].rstrip('.')}. {kind[2]}"
    else:
        reason = _REASON.search(summary)
        cause = reason[1] if reason else "Dynamo gave no reason"
    hint = _HINT.search(summary)
    return GraphBreak(location, None if inside == location else inside, _tidy(cause), hint and _tidy(hint[1]))


def _tidy(text: str) -> str:
    """One sentence that is the same on every machine."""
    plain = _FOLDERS.sub("", _ADDRESS.sub("", text)).strip().rstrip(".")
    return f"{plain}." if len(plain) <= _LONGEST else f"{plain[:_LONGEST]}..."


# Keys of `Node.attributes`. The traced calls that a node does are not `Hints.cites`, because Dynamo's
# `add_4` need not be the `add_4` of an export of the same model.
SOURCES = "source_nodes"
EVENT = "event"  # the trace's row that times the node
PREPARES = "repacks_weight_of"  # a later convolution, for which a kernel works on the side


class Traced(NamedTuple):
    """One call of the graph that Inductor was given."""

    name: str
    operators: tuple[str, ...]
    operands: tuple[Shape, ...] = ()
    result: Shape | None = None
    lines: tuple[str, ...] = ()


@dataclass(frozen=True)
class Compilation:
    traced: tuple[Traced, ...] = ()  # in the program's order
    provenance: bool = False  # Inductor recorded which nodes each kernel came from
    frozen: bool = False  # the weights were compiled in as constants
    graph_breaks: tuple[GraphBreak, ...] = ()
    recompiled: dict[str, int] = field(default_factory=dict)  # how often each frame was, if more than once
    at_limit: int = 0  # how many frames met the limit on that, and have run uncompiled since

    def without_source_lines(self) -> Compilation:
        return replace(
            self,
            traced=tuple(call._replace(lines=()) for call in self.traced),
            graph_breaks=tuple(replace(found, location=None, inside=None) for found in self.graph_breaks),
        )


def compilation_of(graph: Graph) -> Compilation:
    return graph.details if isinstance(graph.details, Compilation) else Compilation()

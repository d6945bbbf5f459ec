"""What the reader of a compilation leaves in `facts` and `attributes`, for the mapper and the findings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from stagemap.ir.graph import Shape

# Keys of `Graph.facts`.
TRACED = "traced"  # the `Traced` calls, in the program's order
PROVENANCE = "provenance"  # whether Inductor recorded which nodes each kernel came from
FROZEN = "frozen"  # the weights were compiled in as constants
BREAKS = "graph_breaks"
RECOMPILED = "recompiled"  # how often each frame was compiled, where that is more than once
FROM_LOG = "from_compilation"  # marks the stage that stands in for a .pt2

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

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> Traced:
        name, operators, operands, result, lines = fields
        shape = None if result is None else tuple(result)
        return cls(name, tuple(operators), tuple(map(tuple, operands)), shape, tuple(lines))

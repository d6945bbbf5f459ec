"""What the reader of a compilation keeps, for the mapper and the findings."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from stagemap.ir.graph import Graph, Shape
from stagemap.tools.torch.inductor.breaks import GraphBreak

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

    def without_source_lines(self) -> Compilation:
        return replace(
            self,
            traced=tuple(call._replace(lines=()) for call in self.traced),
            graph_breaks=tuple(replace(found, location=None, inside=None) for found in self.graph_breaks),
        )


def compilation_of(graph: Graph) -> Compilation:
    return graph.details if isinstance(graph.details, Compilation) else Compilation()

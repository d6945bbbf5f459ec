"""What goes into the readers besides paths and objects, and what comes out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from stagemap.errors import StagemapError
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile


@dataclass(frozen=True)
class Upload:
    """A file that arrived as bytes, such as one dropped on the widget."""

    name: str
    data: bytes = field(repr=False)


@dataclass
class Reading:
    """What one source holds: a graph, with any timings joined to it, or else timings alone."""

    graph: Graph | None = None
    profile: Profile | None = None  # without rows, it is a benchmark: a latency and other facts of a run
    # The model that the graph was made from, where a log describes it. It is a stage unless a file of
    # its format is given.
    described: Graph | None = None
    # The timings in a log that also lists a graph. They may be meant for another file's copy of that graph.
    logged: Profile | None = None
    is_log: bool = False  # the same build may have written its graph to a file too
    warnings: list[str] = field(default_factory=list)  # held back until it is known that the source is used


class NotOursError(StagemapError):
    """A file of no format that stagemap reads. In a folder, it is passed over without a word."""


class FailedBuildError(StagemapError):
    """The log of a build that failed at a node. `nodes` are that node's name or those of its outputs."""

    def __init__(self, message: str, nodes: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.nodes = nodes

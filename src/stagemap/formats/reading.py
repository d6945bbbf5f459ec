"""What goes into the readers besides paths and objects, and what comes out."""

from __future__ import annotations

from dataclasses import dataclass, field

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
    profile: Profile | None = None
    described: Graph | None = None  # the ONNX graph that a verbose log describes
    # The timings in a log that also lists an engine. They may be meant for another file's graph.
    logged: Profile | None = None

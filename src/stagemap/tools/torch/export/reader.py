"""From a .pt2 archive or a live ExportedProgram to a graph."""

from __future__ import annotations

from typing import Any

from stagemap.errors import StagemapError
from stagemap.ir.file import File
from stagemap.ir.graph import Graph
from stagemap.tools.common.weights import Buffer, Handle, source_of
from stagemap.tools.torch.export import live
from stagemap.tools.torch.export.archive import Archive
from stagemap.tools.torch.export.program import build


def read(data: Buffer, file: File) -> Graph:
    archive = Archive(data, file)
    program = archive.program()
    try:
        graph = build(program, file)
        graph.handle = Handle(model=source_of(data, file))
        archive.attach_weights(graph)
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise StagemapError(
            f"{file.name} is a .pt2 archive, but its graph is damaged or of an unknown schema "
            f"({type(error).__name__}: {error}). Save it again with torch.export.save."
        ) from error
    return graph


def from_object(program: Any) -> Graph:
    """The graph of a live ExportedProgram: the same as that of its saved file."""
    graph = build(live.serialise(program), File("<ExportedProgram>"))
    graph.handle = Handle(live=program)
    live.attach_weights(graph, program)
    return graph

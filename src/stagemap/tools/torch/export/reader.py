"""From a .pt2 archive or a live ExportedProgram to graphs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from stagemap.errors import StagemapError
from stagemap.ir.file import File
from stagemap.ir.graph import Graph
from stagemap.tools.common import limits
from stagemap.tools.common.weights import Buffer, Handle, source_of
from stagemap.tools.tool import Reading
from stagemap.tools.torch.export import live
from stagemap.tools.torch.export.archive import Archive, Saved
from stagemap.tools.torch.export.program import build


def read(data: Buffer, file: File) -> Iterator[Reading]:
    archive = Archive(data, file)
    programs, source, nodes = archive.programs(), source_of(data, file), 0
    try:
        for program in programs:
            graph = build(archive.json(program[0]), file)
            limits.check_nodes(nodes := nodes + len(graph.nodes), file.name)
            graph.handle = Saved(model=source, program=program[2])
            archive.attach_weights(graph, program)
            yield Reading(graph, name=program[2] if programs[1:] else None)
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise StagemapError(
            f"{file.name} is a .pt2 archive, but its graph is damaged or of an unknown schema "
            f"({type(error).__name__}: {error}). Save it again with torch.export.save."
        ) from error


def from_object(program: Any) -> Graph:
    """The graph of a live ExportedProgram: the same as that of its saved file."""
    graph = build(live.serialise(program), File("<ExportedProgram>"))
    graph.handle = Handle(live=program)
    live.attach_weights(graph, program)
    return graph

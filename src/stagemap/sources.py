"""From what the user passes to a Workspace, to named graphs."""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import Any

from . import readers
from .errors import StagemapError
from .graph import Graph
from .stage import Stage


def read_stages(sources: Any) -> dict[str, Graph]:
    """The stages of a list, of a dict that names them, or of one source alone."""
    if isinstance(sources, Mapping) and "Layers" not in sources:
        given: list[str | None] = [_checked(name) for name in sources]
        items = list(sources.values())
    else:
        items = list(sources) if isinstance(sources, list | tuple) else [sources]
        given = [given_name(item) for item in items]
    if not items:
        raise StagemapError('There are no sources. Pass a list such as ["model.onnx", "layers.json"].')
    read = readers.read_all([plain(item) for item in items])
    # Names that the user gave are reserved first, so that no default takes one.
    taken = {name for name in given if name}
    graphs: dict[str, Graph] = {}
    for position, graph in read:
        wanted = None if position is None else given[position]
        name = wanted if wanted and wanted not in graphs else unused_name(wanted or graph.format, taken)
        taken.add(name)
        graphs[name] = graph
    return graphs


def plain(source: Any) -> Any:
    """The source as readers take it: they know graphs, but not stages."""
    if isinstance(source, tuple) and source and isinstance(source[0], Stage):
        return (source[0]._graph, *source[1:])
    return source._graph if isinstance(source, Stage) else source


def given_name(source: Any) -> str | None:
    """The name that a Stage was loaded with, if any."""
    stage = source[0] if isinstance(source, tuple) and source else source
    return stage._name if isinstance(stage, Stage) else None


def new_name(wanted: str | None, graph: Graph, taken: Container[str]) -> str:
    """The name for a stage that joins others."""
    if wanted is None:
        return unused_name(graph.format, taken)
    if _checked(wanted) in taken:
        raise StagemapError(f"There is a stage {wanted!r} already. Choose another name, or remove it first.")
    return wanted


def unused_name(base: str, taken: Container[str]) -> str:
    name, count = base, 1
    while name in taken:
        count += 1
        name = f"{base}_{count}"
    return name


def _checked(name: Any) -> str:
    if not isinstance(name, str) or not name:
        raise StagemapError(f"{name!r} cannot name a stage. Use text that is not empty.")
    return name

"""From what the user passes to a Workspace, to named graphs."""

from __future__ import annotations

import io
import os
from collections.abc import Container, Iterator, Mapping, ValuesView
from typing import Any

from stagemap import formats
from stagemap.errors import StagemapError
from stagemap.formats.tensorrt.inspector import find_engines
from stagemap.ir.graph import Graph
from stagemap.workspace.stage import Stage


def read_stages(sources: Any) -> dict[str, Graph]:
    """The stages of a list, of a dict that names them, or of one source alone."""
    if isinstance(sources, Mapping) and not _is_document(sources):
        given: list[str | None] = [checked_name(name) for name in sources]
        items = list(sources.values())
    else:
        items = list(sources) if _is_several(sources) else [sources]
        given = [given_name(item) for item in items]
    if not items:
        raise StagemapError('There are no sources. Pass a list such as ["model.onnx", "layers.json"].')
    read = formats.read_all([plain(item) for item in items])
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
    if isinstance(source, list) and source and _is_file(source[0]):
        source = tuple(source)  # a pair in square brackets, which would pass for a list of layer names
    if isinstance(source, tuple) and source and isinstance(source[0], Stage):
        return (source[0]._graph, *map(plain, source[1:]))
    return source._graph if isinstance(source, Stage) else source


def given_name(source: Any) -> str | None:
    """The name that a Stage was loaded with, if any."""
    stage = source[0] if isinstance(source, tuple | list) and source else source
    return stage._name if isinstance(stage, Stage) else None


def new_name(wanted: str | None, graph: Graph, taken: Container[str]) -> str:
    """The name for a stage that joins others."""
    if wanted is None:
        return unused_name(graph.format, taken)
    if checked_name(wanted) in taken:
        raise StagemapError(f"There is a stage {wanted!r} already. Choose another name, or remove it first.")
    return wanted


def unused_name(base: str, taken: Container[str]) -> str:
    name, count = base, 1
    while name in taken:
        count += 1
        name = f"{base}_{count}"
    return name


def checked_name(name: Any) -> str:
    if not isinstance(name, str) or not name:
        raise StagemapError(f"{name!r} cannot name a stage. Use text that is not empty.")
    return name


def _is_several(sources: Any) -> bool:
    """An open file is an iterator too, but over its lines."""
    return isinstance(sources, list | tuple | Iterator | ValuesView) and not isinstance(sources, io.IOBase)


def _is_file(item: Any) -> bool:
    return isinstance(item, Stage | os.PathLike) or (isinstance(item, str) and os.path.isfile(item))


def _is_document(sources: Mapping[Any, Any]) -> bool:
    """Whether a dict is parsed JSON with an engine inside. No source of a stage is a number."""
    scalars = any(isinstance(value, int | float) for value in sources.values())
    return "Layers" in sources or (scalars and bool(find_engines(sources, "<dict>")))

"""The forms in which a user gives sources, and the names that stages get."""

from __future__ import annotations

import io
import os
from collections.abc import Container, Iterator, Mapping, Sequence, ValuesView
from typing import IO, TYPE_CHECKING, Any, NamedTuple, TypeAlias

from stagemap.document.stage import Stage
from stagemap.errors import StagemapError
from stagemap.tools.registry import TOOLS

if TYPE_CHECKING:
    import pandas as pd

# A path, a file's content, parsed JSON, a table of times, a Stage or a (graph, profile) pair. `object`
# stands for the live objects of packages that need not be installed, such as an ExportedProgram.
Source: TypeAlias = (
    "str | os.PathLike[str] | bytes | IO[Any] | Mapping[str, Any] | Sequence[Any] | pd.DataFrame | Stage"
    " | object"
)


class Given(NamedTuple):
    source: object
    name: str | None = None


def listed(sources: object) -> list[Given]:
    """The sources in a list, in a dict that names them, or one source alone."""
    if isinstance(sources, Mapping) and not _is_one_document(sources):
        items = [Given(source, checked_name(name)) for name, source in sources.items()]
    # An open file is an iterator too, but over its lines.
    elif isinstance(sources, list | tuple | Iterator | ValuesView) and not isinstance(sources, io.IOBase):
        sources = list(sources)
        items = [Given(sources)] if _is_one_document(sources) else list(map(Given, sources))
    else:
        items = [Given(sources)]
    if not items:
        raise StagemapError('There are no sources. Pass a list such as ["model.onnx", "layers.json"].')
    return items


def plain(source: object) -> object:
    """The source as readers take it: they know graphs, but not stages."""
    if isinstance(source, list) and source and _is_file(source[0]):
        source = tuple(source)  # a pair in square brackets, which would pass for a list of layer names
    if isinstance(source, tuple):
        return tuple(each._graph if isinstance(each, Stage) else each for each in source)
    return source._graph if isinstance(source, Stage) else source


def stage_in(source: object) -> Stage | None:
    """The Stage that a source is, or that a pair begins with."""
    first = source[0] if isinstance(source, tuple | list) and source else source
    return first if isinstance(first, Stage) else None


def unused_name(base: str, taken: Container[str]) -> str:
    name, count = base, 1
    while name in taken:
        count += 1
        name = f"{base}_{count}"
    return name


def checked_name(name: object) -> str:
    if not isinstance(name, str) or not name:
        raise StagemapError(f"{name!r} cannot name a stage. Use text that is not empty.")
    return name


def name_taken(name: str) -> StagemapError:
    return StagemapError(f"There is a stage {name!r} already. Choose another name, or remove it first.")


def _is_file(item: object) -> bool:
    return isinstance(item, Stage | os.PathLike) or (isinstance(item, str) and os.path.isfile(item))


def _is_one_document(sources: Mapping[Any, Any] | list[Any]) -> bool:
    return any(tool.readers.is_document(sources) for tool in TOOLS)


def checked_runs(runs: Any) -> int | None:
    if runs is not None and (isinstance(runs, bool) or not hasattr(runs, "__index__") or runs < 1):
        raise StagemapError(f"runs is {runs!r}. Give the number of inferences that the profile adds up.")
    return runs and int(runs)

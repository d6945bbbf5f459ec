"""The guard that every write goes through."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from stagemap._helpers.atomic_write import replacing
from stagemap.errors import StagemapError
from stagemap.workspace.document import Document

PathLike = str | os.PathLike[str]


@contextmanager
def writing(document: Document, path: PathLike) -> Iterator[BinaryIO]:
    """A file for the document's bundle or page. Neither holds weights, so neither may replace a source."""
    target = os.path.realpath(os.path.expanduser(checked_path(path)))
    for name, graph in document.lineage.graphs.items():
        files = (graph.file, graph.profile.file) if graph.profile else (graph.file,)
        if any(file.path and os.path.realpath(file.path) == target for file in files):
            raise StagemapError(
                f"Stage {name!r} was read from {path}, so that is not overwritten. Give another name."
            )
    with replacing(path) as output:
        yield output


def checked_path(path: object) -> PathLike:
    if not isinstance(path, str | os.PathLike):
        raise StagemapError(
            f"Expected a path, but got an object of type {type(path).__name__}. Give a file's name."
        )
    return path

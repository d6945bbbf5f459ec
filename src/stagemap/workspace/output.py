"""The guard that every write goes through: nothing replaces a file that the workspace was read from."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from stagemap._helpers.atomic_write import replacing
from stagemap.errors import StagemapError
from stagemap.formats.reading import Reading
from stagemap.ir.file import File
from stagemap.workspace.document import Document, InputFile

PathLike = str | os.PathLike[str]


@contextmanager
def writing(document: Document, path: PathLike, *, is_bundle: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole."""
    check_target(document, path, is_bundle=is_bundle)
    with replacing(path) as output:
        yield output


def check_target(document: Document, path: PathLike, *, is_bundle: bool = False) -> None:
    """Refuse to write over an input, by whichever link. Only a bundle may replace a bundle."""
    target = os.path.expanduser(checked_path(path))
    present = (file for graph in document.lineage.graphs.values() for file in files_of(Reading(graph)))
    for file in {*document.files, *present}:
        if not (is_bundle and file.is_bundle) and _is_same(file.path, target):
            raise StagemapError(
                f"That would overwrite {os.fspath(path)}, which the workspace was read from. "
                "Inputs are not overwritten: give another name."
            )


def files_of(reading: Reading) -> set[InputFile]:
    """The files behind a reading, with those that hold a model's weights."""
    graph = reading.graph
    parts = (graph, graph and graph.profile, reading.profile, reading.logged)
    files: list[File] = [part.file for part in parts if part]
    files += getattr(graph and graph.handle, "files", ())
    return {InputFile(path) for path in (*(file.path for file in files), *reading.paths) if path}


def checked_path(path: object) -> PathLike:
    if not isinstance(path, str | os.PathLike):
        raise StagemapError(
            f"Expected a path, but got an object of type {type(path).__name__}. Give a file's name."
        )
    return path


def _is_same(a: PathLike, b: PathLike) -> bool:
    try:
        return os.path.samefile(a, b)
    except (OSError, ValueError):
        return False

"""The folder that `stagemap.profile` writes: plain files, and a manifest that says which stage each is."""

from __future__ import annotations

import json
import os
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

import msgspec

from stagemap import formats
from stagemap.errors import StagemapError, warn
from stagemap.formats import limits
from stagemap.ir.graph import Graph
from stagemap.ir.measurement import latency_facts

MANIFEST = "capture.json"
VERSION = 1


class Source(msgspec.Struct):
    """The text of one function of the model."""

    file: str
    line: int
    text: str


class Entry(msgspec.Struct, omit_defaults=True):
    """One stage."""

    name: str
    files: list[str]  # the graph and then any profile, relative to the folder
    parent: str | None = None
    latencies_ms: list[float] = []  # of each run without the profiler
    version: str | None = None
    device: str | None = None
    flags: list[str] = []
    warnings: list[str] = []
    seconds: dict[str, float] = {}  # what each step of making it took


class Manifest(msgspec.Struct, omit_defaults=True):
    stagemap_capture: int
    stages: list[Entry]
    written: list[str] = []  # the folder's entries that belong to the capture
    shapes: str | None = None  # of the inputs
    failures: dict[str, str] = {}  # the cause, for each build that has no stage
    sources: list[Source] = []


class Captured(NamedTuple):
    graphs: dict[str, Graph]  # in pane order
    parents: dict[str, str]
    notes: str


def is_capture(path: str | os.PathLike[str]) -> bool:
    """Whether this is such a folder, or its manifest."""
    try:
        manifest = _manifest_path(path)
        if not manifest.is_file():
            return False
        with manifest.open("rb") as stream:
            return b'"stagemap_capture"' in stream.read(200)
    except (OSError, ValueError):
        return False


def read(path: str | os.PathLike[str]) -> Captured:
    """The stages, named and timed. One whose files are gone or damaged is left out.

    That is warned of, and so is all that went wrong in the capture, each time that it is opened.
    """
    manifest, folder = _load(path), _manifest_path(path).parent
    graphs: dict[str, Graph] = {}
    notes = list(manifest.failures.values())
    for entry in manifest.stages:
        try:
            graphs[entry.name] = _stage(entry, manifest, folder)
        except StagemapError as error:
            notes.append(f"The stage {entry.name!r} cannot be read, and is left out. {error}")
    if not graphs:
        raise StagemapError(" ".join([f"No stage of the capture in {folder} can be read.", *notes[-1:]]))
    parents = {e.name: e.parent for e in manifest.stages if e.name in graphs and e.parent in graphs}
    for message in (*notes, *(warning for entry in manifest.stages for warning in entry.warnings)):
        warn(message)
    return Captured(graphs, parents, "\n".join(notes))


def entries(folder: Path) -> list[str]:
    """What a new capture in this folder may replace."""
    listed = set(_load(folder).written)
    return [name for name in os.listdir(folder) if name in listed or name == MANIFEST]


def write(manifest: Manifest, folder: Path) -> None:
    manifest.written = sorted(os.listdir(folder))
    (folder / MANIFEST).write_text(json.dumps(msgspec.to_builtins(manifest), indent=1), encoding="utf-8")


def _manifest_path(path: str | os.PathLike[str]) -> Path:
    given = Path(os.path.expanduser(path))
    return given / MANIFEST if given.is_dir() else given


def _load(path: str | os.PathLike[str]) -> Manifest:
    file = _manifest_path(path)
    try:
        limits.check_size(file.stat().st_size, file.name)
        document = json.loads(file.read_bytes())
        if document["stagemap_capture"] > VERSION:
            raise StagemapError(f"{file} was written by a newer stagemap. Upgrade stagemap to open it.")
        return msgspec.convert(document, Manifest)
    except (OSError, ValueError, LookupError, TypeError, RecursionError, msgspec.ValidationError) as error:
        raise StagemapError(
            f"{file} is damaged ({error}). Copy it again, or delete it to open the folder's files without it."
        ) from error


def _stage(entry: Entry, manifest: Manifest, folder: Path) -> Graph:
    if len(entry.files) not in (1, 2) or not all(map(_stays_inside, entry.files)):
        raise StagemapError(f"{MANIFEST} must give it a graph and at most one profile, inside the folder.")
    graph = formats.load_graph(*(folder / name for name in entry.files))
    facts: dict[str, Any] = {}
    if graph.level == 0 and manifest.sources:
        facts["sources"] = msgspec.to_builtins(manifest.sources)
    if entry.warnings:
        facts["warnings"] = [*graph.facts.get("warnings", ()), *entry.warnings]
    graph = replace(graph, facts=graph.facts | facts)
    if graph.profile is None:
        return graph
    run = {"version": entry.version, "device": entry.device, "flags": entry.flags, "shapes": manifest.shapes}
    run = {key: value for key, value in run.items() if value}
    own = graph.profile.facts
    if entry.latencies_ms and all(0 <= ms < 1e100 for ms in entry.latencies_ms):
        own = {key: value for key, value in own.items() if not key.startswith("latency_")}
        run |= latency_facts(entry.latencies_ms)
    runs = graph.profile.runs or len(entry.latencies_ms) or None
    return replace(graph, profile=replace(graph.profile, runs=runs, facts=own | run))


def _stays_inside(name: str) -> bool:
    return all(
        not path.anchor and ".." not in path.parts for path in (PurePosixPath(name), PureWindowsPath(name))
    )

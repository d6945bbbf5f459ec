"""The folder that `stagemap.profile` writes: plain files, and a manifest that says which stage each is."""

from __future__ import annotations

import json
import os
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, Literal, NamedTuple

import msgspec

from stagemap import formats
from stagemap.errors import StagemapError, warn
from stagemap.formats import limits
from stagemap.ir.graph import Graph
from stagemap.ir.measurement import FAILED_BUILDS, OUTPUT_ERROR, latency_facts

MANIFEST = "capture.json"
VERSION = 1
# A finished capture whose files are not all moved into its folder yet. Only a killed process leaves one.
READY = ".stagemap-capture/ready"

_COPY_IT = "If you trust the folder, copy it with its links followed (cp -rL), and open the copy."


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
    output_error: float | Literal["inf"] | None = None  # as `agreement` measures it; None is unchecked
    seconds: dict[str, float] = {}  # what each step of making it took


class Manifest(msgspec.Struct, omit_defaults=True):
    stagemap_capture: int
    stages: list[Entry]
    # All that belong to the capture, each with a checksum. stagemap 0.1 lists none.
    files: dict[str, str] = {}
    shapes: str | None = None  # of the inputs
    failures: dict[str, str] = {}  # the cause, for each build that has no stage
    sources: list[Source] = []


class Captured(NamedTuple):
    graphs: dict[str, Graph]  # in pane order
    parents: dict[str, str]
    notes: str


def is_capture(path: str | os.PathLike[str]) -> bool:
    """Whether this is such a folder, or its manifest."""
    return is_manifest(_places(path)[0])


def is_manifest(file: Path) -> bool:
    try:
        if not file.is_file():
            return False
        with file.open("rb") as stream:  # a formatter may have sorted the keys
            return b'"stagemap_capture"' in stream.read(1 << 26 if file.name == MANIFEST else 200)
    except (OSError, ValueError):
        return False


def read(path: str | os.PathLike[str]) -> Captured:
    """The stages, named and timed. One whose files are gone or damaged is left out.

    That is warned of, and so is all that went wrong in the capture, each time that it is opened.
    """
    file, folder = _places(path)
    if not file_in(folder, file.relative_to(folder).as_posix()):
        raise StagemapError(f"{file} is a link that leads out of its folder. {_COPY_IT}")
    manifest = load(file)
    graphs: dict[str, Graph] = {}
    failed, notes = list(manifest.failures), list(manifest.failures.values())
    for entry in manifest.stages:
        try:
            graphs[entry.name] = _stage(entry, manifest, [file.parent, folder])
        except StagemapError as error:
            notes.append(f"The stage {entry.name!r} cannot be read, and is left out. {error}")
            failed += [entry.name] if entry.latencies_ms or entry.files[1:] else []
    if not graphs:
        raise StagemapError(" ".join([f"No stage of the capture in {folder} can be read.", *notes[-1:]]))
    if failed:  # every stage tells of them, so that a bundle of any of the stages does too
        graphs = {
            name: replace(graph, facts=graph.facts | {FAILED_BUILDS: failed})
            for name, graph in graphs.items()
        }
    parents = {e.name: e.parent for e in manifest.stages if e.name in graphs and e.parent in graphs}
    for message in (*notes, *(warning for entry in manifest.stages for warning in entry.warnings)):
        warn(message)
    return Captured(graphs, parents, "\n".join(notes))


def write(manifest: Manifest, folder: Path) -> None:
    (folder / MANIFEST).write_text(json.dumps(msgspec.to_builtins(manifest), indent=1), encoding="utf-8")


def file_in(folder: Path, name: str) -> Path | None:
    """The file of this name, unless it is missing or lies outside the folder once links are followed."""
    path = folder / name
    if stays_inside(name) and Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)):
        return path if os.path.isfile(path) else None
    return None


def _places(path: str | os.PathLike[str]) -> tuple[Path, Path]:
    """The manifest that counts, and the folder."""
    given = Path(os.path.expanduser(path))
    file = given / MANIFEST if os.path.isdir(given) else given
    ready = file.name == MANIFEST and file_in(file.parent, f"{READY}/{MANIFEST}")
    return ready or file, file.parent


def load(file: Path) -> Manifest:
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


def _stage(entry: Entry, manifest: Manifest, folders: list[Path]) -> Graph:
    if len(entry.files) not in (1, 2) or not all(map(stays_inside, entry.files)):
        raise StagemapError(f"{MANIFEST} must give it a graph and at most one profile, inside the folder.")
    graph = formats.load_graph(*(_found(name, folders) for name in entry.files))
    facts: dict[str, Any] = {}
    if graph.level == 0 and manifest.sources:
        facts["sources"] = msgspec.to_builtins(manifest.sources)
    if entry.warnings:
        facts["warnings"] = [*graph.facts.get("warnings", ()), *entry.warnings]
    if entry.output_error is not None:
        facts[OUTPUT_ERROR] = float(entry.output_error)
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


def _found(name: str, folders: list[Path]) -> Path:
    for folder in folders:
        if path := file_in(folder, name):
            return path
    if os.path.exists(folders[-1] / name):
        raise StagemapError(
            f"{name} is no file, or is behind a link that leads out of its folder. {_COPY_IT}"
        )
    raise StagemapError(f"{name} does not exist in {folders[-1]}. Copy the whole folder.")


def stays_inside(name: str) -> bool:
    paths = PurePosixPath(name), PureWindowsPath(name)
    return "\0" not in name and all(
        path.parts and not path.anchor and ".." not in path.parts for path in paths
    )

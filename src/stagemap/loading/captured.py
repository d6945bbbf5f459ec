"""The folder that `stagemap.profile` writes: plain files, and a manifest that says which stage each is."""

from __future__ import annotations

import json
import os
import statistics
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Literal, NamedTuple

import msgspec

from stagemap import loading
from stagemap.errors import StagemapError, held_warnings, warn
from stagemap.ir import ops
from stagemap.ir.graph import Function, Graph
from stagemap.ir.run import Latency, Run
from stagemap.tools.common import limits

MANIFEST = "capture.json"
VERSION = 1
# A finished capture whose files are not all moved into its folder yet. Only a killed process leaves one.
READY = ".stagemap-capture/ready"

_COPY_IT = "If you trust the folder, copy it with its links followed (cp -rL), and open the copy."


class Entry(msgspec.Struct, omit_defaults=True):
    """One stage."""

    name: str
    files: list[str]  # the graph and then any profile, relative to the folder
    parent: str | None = None
    latencies_ms: list[float] = []  # of each run without the profiler
    stretch: float | None = None  # as in `Run`
    version: str | None = None
    device: str | None = None
    flags: list[str] = []
    warnings: list[str] = []
    remarks: list[str] = []
    widened: bool = False  # it ran a float32 copy of a bfloat16 model
    is_traced: bool = False  # for a model without an export: the graph that a compilation's log describes
    output_error: float | Literal["inf"] | None = None  # as `agreement` measures it; None is unchecked
    seconds: dict[str, float] = {}  # what each step of making it took


class Manifest(msgspec.Struct, omit_defaults=True):
    stagemap_capture: int
    stages: list[Entry]
    # All that belong to the capture, each with a checksum. stagemap 0.1 lists none.
    files: dict[str, str] = {}
    shapes: str | None = None  # of the inputs
    failures: dict[str, str] = {}  # the cause, for each build that has no stage
    sources: list[Function] = []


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
    """The stages, named and timed. One whose files are gone or damaged is left out, with a warning."""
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
            warn(notes[-1])
            failed += [entry.name] if entry.latencies_ms or entry.files[1:] else []
    if not graphs:
        raise StagemapError(" ".join([f"No stage of the capture in {folder} can be read.", *notes[-1:]]))
    if failed:  # every stage tells of them, so that a bundle of any of the stages does too
        graphs = {name: graph.told(failed_builds=tuple(failed)) for name, graph in graphs.items()}
    parents = {e.name: e.parent for e in manifest.stages if e.name in graphs and e.parent in graphs}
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
    with held_warnings():  # the stage keeps them, and they were given when it was captured
        first, *profile = (_found(name, folders) for name in entry.files)
        graph = (
            _traced(first)
            if entry.is_traced
            else loading.load_graph(first, next(iter(profile), None), len(entry.latencies_ms) or None)
        )
    graph = graph.told(
        sources=tuple(manifest.sources) if graph.level == 0 else graph.about.sources,
        warnings=(*graph.about.warnings, *entry.warnings),
        remarks=(*graph.about.remarks, *entry.remarks),
        other_precision=_precision(graph) if entry.widened else None,
        output_error=None if entry.output_error is None else float(entry.output_error),
    )
    if graph.profile is None:
        return graph
    is_timed = entry.latencies_ms and all(0 <= ms < 1e100 for ms in entry.latencies_ms)
    latency = Latency.of(entry.latencies_ms) if is_timed else None
    run = Run(None, entry.version, entry.device, tuple(entry.flags), shapes=manifest.shapes, latency=latency)
    run = replace(run, stretch=entry.stretch)
    runs = graph.profile.runs or len(entry.latencies_ms) or None
    # Every runner leaves the warm-up out.
    return replace(
        graph,
        profile=replace(graph.profile, runs=runs, run=graph.profile.run.updated(run), has_warm_up=False),
    )


def _traced(log: Path) -> Graph:
    if graph := loading.entries_of(log)[0].described:
        return graph
    raise StagemapError(f"{log.name} lacks the graph that was compiled. Capture the model again.")


def _precision(graph: Graph) -> str:
    """That of most of the heavy layers, since a runtime's settings may narrow a float32 file again."""
    heavy = (node.precision for node in graph.nodes if ops.node_category(node) in ops.HEAVY)
    return statistics.mode([*filter(None, heavy)] or ["float32"])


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

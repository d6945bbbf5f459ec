"""The saved form of a workspace: a zip of versioned JSON, without weights, paths or pickle."""

from __future__ import annotations

import hashlib
import io
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from stagemap._helpers.garbage_collection import collector_paused
from stagemap._helpers.output import PathLike
from stagemap.document.bundle import archive, checks, facts, schema
from stagemap.document.bundle.archive import BUNDLE, Packed, is_bundle
from stagemap.document.bundle.codecs import VALUE, Malformed, object_of
from stagemap.document.document import Document
from stagemap.document.lineage import Lineage
from stagemap.document.sharing import PathRemover
from stagemap.errors import StagemapError, warn
from stagemap.ir.file import File
from stagemap.ir.graph import Graph
from stagemap.tools.common import limits

__all__ = ["BUNDLE", "is_bundle", "load", "save"]

_TENSORS_PER_NODE = 4  # more than a large graph has


@collector_paused()
def save(document: Document, path: PathLike, *, source_lines: bool = True) -> None:
    if (count := len(document.lineage.names)) > checks.MAX_STAGES:
        raise StagemapError(
            f"The workspace has {count:,} stages, and a bundle holds at most {checks.MAX_STAGES:,}. "
            "Save fewer stages in each."
        )
    BUNDLE.check(path)  # before the files are hashed, which can take long
    content = io.BytesIO()
    archive.write(content, _members(document if source_lines else document.without_source_lines()))
    try:
        load(content.getvalue())  # readers are more tolerant than the bundle's schema
    except StagemapError as error:
        fault = str(error.__context__ or error)
        raise StagemapError(
            f"The bundle is not saved, because it could not be opened again: {fault}. "
            "One of its files is damaged: export that again, or remove its stage."
        ) from None
    BUNDLE.write(path, content.getvalue())


def load(source: Packed) -> Document:
    with archive.opened(source) as members:
        with members.read(archive.MANIFEST) as content:
            manifest: schema.Manifest = schema.MANIFEST.read(content)
            checks.check_manifest(manifest)
        graphs, steps = {}, {}
        for i, (name, _) in enumerate(manifest.stages):
            with members.read(f"stages/{i}.json") as content:
                graphs[name] = _read_graph(content, archive.name_of(source))
        for i, (name, parent) in enumerate(manifest.stages):
            if parent is not None:
                with members.read(f"links/{i}.json") as content:
                    steps[name] = schema.links_codec(graphs[parent], graphs[name]).read(content)
                    checks.check_links(steps[name])
        with members.blaming(archive.MANIFEST):
            checks.check_annotations(manifest, graphs)
    lineage = Lineage(graphs, dict(manifest.stages), steps)
    return Document(lineage, manifest.notes, manifest.annotations, manifest.view)


def _members(document: Document) -> Iterator[tuple[str, str]]:
    lineage = document.lineage
    remover = PathRemover(lineage)

    def text(content: Any) -> str:
        return remover.from_json(archive.to_json(content), archive.to_json)

    stages = [schema.Entry(name, lineage.parents[name]) for name in lineage.names]
    # The user's values stay as they are, but a node must have one name throughout.
    annotations = {
        title: {stage: {remover.from_text(k): v for k, v in own.items()} for stage, own in by_stage.items()}
        for title, by_stage in document.annotations.items()
    }
    manifest = schema.Manifest(
        stages, remover.from_notes(document.notes), annotations, remover.from_value(document.view)
    )
    header = {"format": schema.FORMAT, "version": schema.VERSION}
    # It is first, so that a stump is known.
    yield archive.MANIFEST, archive.to_json(header | schema.MANIFEST.write(manifest))
    for i, (name, parent) in enumerate(stages):
        graph = lineage.graphs[name]
        yield f"stages/{i}.json", text(_write_graph(graph, remover))
        if parent is not None:
            codec = schema.links_codec(lineage.graphs[parent], graph)
            yield f"links/{i}.json", text(codec.write(lineage.step(name)))


def _write_graph(graph: Graph, remover: PathRemover) -> Any:
    _hash(graph.file)
    if graph.profile:
        _hash(graph.profile.file)
    stacks = list(dict.fromkeys(node.stack for node in graph.nodes if node.stack))
    saved = schema.graph_codec(stacks).write(graph) | {
        "stacks": remover.from_value(schema.STACKS.write(stacks))
    }
    saved["facts"] = VALUE.write(facts.of_graph(graph))
    profile = saved.get("profile", {})
    for part in (saved, profile, *profile.get("other_shapes", ())):
        if "facts" in part:
            part["facts"] = remover.from_value(part["facts"])
    return saved


def _read_graph(content: Any, name: str) -> Graph:
    if not isinstance(content, dict):
        raise Malformed("expected an object")
    if isinstance(nodes := content.get("nodes"), list):
        limits.check_nodes(len(nodes), name)
    if isinstance(tensors := content.get("tensors"), list):
        limits.check_nodes(len(tensors) // _TENSORS_PER_NODE, name)
    graph: Graph = schema.graph_codec(schema.STACKS.read(content.get("stacks", []))).read(content)
    graph = replace(graph, **facts.for_graph(object_of(VALUE).read(content.get("facts", {})), graph.dialect))
    checks.check_graph(graph)
    limits.check_edges(graph, name)
    return graph


def _hash(file: File) -> None:
    """Fill in the file's SHA-256, provided that the bytes on disk are still those that were read."""
    if file.sha256 or file.path is None:
        return
    digest = hashlib.sha256()
    try:
        status = os.stat(file.path)
        if unchanged := os.path.isfile(file.path) and file.stamp == (status.st_size, status.st_mtime_ns):
            with open(file.path, "rb") as content:
                while block := content.read(1 << 20):
                    digest.update(block)
    except OSError:
        unchanged = False
    if unchanged:
        file.sha256 = digest.hexdigest()  # kept, so that saving again does not read every weight again
    else:
        warn(
            f"{file.name} has changed or gone since it was read, so the bundle has no SHA-256 for it. "
            "The saved stage is as it was read."
        )

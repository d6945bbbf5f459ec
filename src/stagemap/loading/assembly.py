"""Sources, folders, bundles and other workspaces, put together into one document."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from stagemap import loading
from stagemap.document.document import Annotation, Document
from stagemap.document.lineage import Lineage
from stagemap.errors import StagemapError, held_warnings
from stagemap.ir import stacks
from stagemap.loading import folders, placing
from stagemap.loading.entries import Entry
from stagemap.loading.sources import checked_runs, name_taken, plain, stage_in, unused_name
from stagemap.tools.common.files import Upload
from stagemap.tools.tool import FailedBuildError


class _Part(NamedTuple):
    """A whole document among the sources, with the entry of each of its stages."""

    document: Document
    entries: dict[str, Entry]


class Assembly:
    """Collects sources, and then makes a new document. The one that it starts from is left as it is."""

    def __init__(self, document: Document | None = None, runs: int | None = None) -> None:
        self._runs = checked_runs(runs)
        self.names: dict[Entry, str] = {}  # of the stages, once `finish` has run
        self.own_names: dict[Entry, str] = {}  # those that stages have in their own bundle or folder
        self._parents: dict[Entry, Entry] = {}  # those that the user chose
        self._entries: list[Entry] = []
        self._parts: list[_Part] = []
        self._preferred: dict[Entry, str] = {}  # a name that gives way if it is taken
        self._prefixes: dict[str, str | None] = {}  # each folder, and the name that the user gave it
        self._failure: FailedBuildError | None = None
        self.existing: dict[str, Entry] = {}
        if document:
            self.existing = self._add_document(document, None)
            for name, entry in self.existing.items():
                entry.name = name

    def add(self, source: object, name: str | None = None, *, is_listed: bool = True) -> list[Entry]:
        """Read a source, and return its entries."""
        if document := _document_in(source):
            return list(self._add_document(document, name).values())
        if isinstance(source, str | os.PathLike) and source and os.path.isdir(os.path.expanduser(source)):
            entries = folders.read_folder(folder := Path(os.path.expanduser(source)), self._runs)
            self._prefixes[str(folder)] = name
        else:
            try:
                entries = loading.entries_of(plain(source), runs=self._runs)
            except FailedBuildError as failure:  # the other sources may tell which line made its node
                self._failure = self._failure or failure
                return []
            entries[0].name = name
            for entry in entries:
                entry.is_listed = is_listed
            if entries[1:] and not entries[1].given_with:  # the builds of one file
                for entry in entries:
                    if own := "_".join(filter(None, (name, entry.own_name))):
                        entry.name, self._preferred[entry] = None, own
            if (stage := stage_in(source)) and stage._name and not name:
                self._preferred[entries[0]] = stage._name
        self._entries += entries
        return entries

    def set_parent(self, stage: Entry, parent: Entry) -> None:
        """A log with a parent is a stage. It times no other, and does not bring the model that it lists."""
        self._parents[stage] = parent
        stage.is_log, stage.described = False, None

    def finish(self) -> Document:
        """The document. Stages that are new to it are not mapped yet."""
        if self._failure:
            raise self._traced(self._failure)
        stages = placing.stages_of(self._entries, self._runs)
        for folder in self._prefixes:
            if not any(e.folder == folder and (e.is_stage or e.attached_to) for e in self._entries):
                raise folders.nothing_in(folder)
        stages = self._without_repeated_models(stages)
        self._pair_namesakes(stages)
        self._name(stages)
        first = self._parts[0].document if self._parts else Document(Lineage({}, {}))
        notes = dict.fromkeys(part.document.notes for part in self._parts if part.document.notes)
        is_as_named = self._parts and all(self.names[e] == name for name, e in self._parts[0].entries.items())
        return replace(
            first,
            lineage=self._lineage(stages),
            notes="\n\n".join(notes),
            annotations=self._annotations(),
            view=first.view if is_as_named else {},
        )

    def stage_of(self, entry: Entry) -> str:
        """The name of the stage that an entry became, or went to."""
        while entry.attached_to:
            entry = entry.attached_to
        return self.names[entry]

    def _add_document(self, document: Document, prefix: str | None) -> dict[str, Entry]:
        graphs = document.lineage.graphs
        entries = {
            name: Entry(graphs[name].file, graphs[name], is_loaded=True, is_listed=False) for name in graphs
        }
        for name, entry in entries.items():
            self.own_names[entry], self._preferred[entry] = name, _prefixed(prefix, name, len(entries))
        self._parts.append(_Part(document, entries))
        self._entries += entries.values()
        return entries

    def _without_repeated_models(self, stages: list[Entry]) -> list[Entry]:
        """In a pair of a model and a profile that became a stage, the name is that stage's.

        Two such pairs of one model are two builds of it, so the model stands once.
        """
        models: dict[object, Entry] = {}
        for stage in stages:
            if (model := stage.given_with) and model.is_stage:
                if model not in self.existing.values():
                    stage.name, model.name = model.name, None
                kept = models.setdefault((model.file.path or id(model.graph), *model.stage.index), model)
                model.attached_to = None if kept is model else kept
                self._parents.setdefault(stage, kept)
        return [stage for stage in stages if stage.is_stage]

    def _pair_namesakes(self, stages: list[Entry]) -> None:
        """Where two archives give their graphs the same names, each was made from its namesake."""
        for stage in (stage for stage in stages if stage.own_name):
            earlier = [
                s for s in stages if s.own_name == stage.own_name and s.stage.level < stage.stage.level
            ]
            if len(earlier) == 1:
                self._parents.setdefault(stage, earlier[0])

    def _name(self, stages: list[Entry]) -> None:
        for folder, prefix in self._prefixes.items():
            group = [stage for stage in stages if stage.folder == folder]
            names = folders.stage_names(group)
            own: set[str] = set()
            for stage in group:
                name = names.get(stage, stage.stage.format)
                own.add(self.own_names.setdefault(stage, unused_name(name, own)))
                self._preferred[stage] = _prefixed(prefix, name, len(group))
        given = Counter(stage.name for stage in stages if stage.name)
        if repeated := [name for name, count in given.items() if count > 1]:
            raise name_taken(repeated[0])
        # Names are reserved first, so that no default takes one.
        used = set(given)
        reserved = used | {name for entry, name in self._preferred.items() if entry.is_listed}
        for stage in stages:
            wanted = self._preferred.get(stage)
            is_free = wanted if wanted not in used else None
            name = stage.name or is_free or unused_name(wanted or stage.stage.format, reserved)
            self.names[stage] = name
            used.add(name)
            reserved.add(name)

    def _lineage(self, stages: list[Entry]) -> Lineage:
        names = self.names
        chosen: dict[str, str | None] = {}
        for position, (document, entries) in enumerate(self._parts):
            old = document.lineage
            # Two documents are likely to hold the same model, so each keeps its own tree. One has the root.
            tree = {child: parent for child, parent in old.parents.items() if parent is not None}
            kept = old.chosen if len(self._parts) == 1 else tree if position else {**tree, **old.chosen}
            chosen |= {names[entries[c]]: p and names[entries[p]] for c, p in kept.items()}
        chosen |= {self.stage_of(c): self.stage_of(p) for c, p in self._parents.items()}
        lineage = Lineage({}, {}).revised({names[stage]: stage.stage for stage in stages}, chosen)

        for document, entries in self._parts:
            old = document.lineage
            for child, step in old.steps.items():
                ends = child, old.ancestors(child)[1]
                # A log may have told more about a stage's nodes, and then it is mapped anew.
                is_same = all(entries[end].stage.nodes is old.graphs[end].nodes for end in ends)
                if is_same and lineage.parents[names[entries[child]]] == names[entries[ends[1]]]:
                    lineage.steps[names[entries[child]]] = step
            panes = [names[entries[name]] for name in old.names]
            members, in_order = set(panes), iter(panes)
            lineage.names = [next(in_order) if name in members else name for name in lineage.names]
        return lineage

    def _annotations(self) -> dict[str, Annotation]:
        merged: dict[str, Annotation] = {}
        for document, entries in self._parts:
            for title, by_stage in document.annotations.items():
                for stage, values in by_stage.items():
                    nodes = entries[stage].stage.index
                    kept = {node: value for node, value in values.items() if node in nodes}
                    merged.setdefault(title, {})[self.names[entries[stage]]] = kept
        return merged

    def _traced(self, failure: FailedBuildError) -> StagemapError:
        """The error of a failed build, with the source line of the node that it failed at."""
        self._failure = None
        if not any(entry.is_stage for entry in self._entries):
            return StagemapError(f"{failure} To find the node's source line, pass the model's files too.")
        with held_warnings():
            found = _origin_of(failure.nodes, self.finish().lineage)
        return StagemapError(f"{failure} {found}") if found else failure


def _origin_of(names: Sequence[str], lineage: Lineage) -> str | None:
    """Sentences on where a node comes from, which is known by its name or by that of an output."""
    # The stage nearest to the compiler has the node under the name that the compiler saw.
    for stage in sorted(lineage.names, key=lambda stage: -len(lineage.ancestors(stage))):
        graph = lineage.graphs[stage]
        found = [graph.index[name] for name in names if name in graph.index]
        found += [writer for name in names for writer in graph.writers.get(name, ())]
        if found:
            node, origin = graph.nodes[found[0]], lineage.origins(stage)[found[0]]
            module = f", in module {origin.module}" if origin.module else ""
            what = f"The node is {node.name!r} ({node.op}) of {graph.file.name}{module}."
            if frame := stacks.best_frame(origin.stack):
                return f"{what} It comes from {stacks.location(origin.stack)}: {frame.code}"
            return f"{what} No file gives its source line; the program that it was exported from may."
    return None


def _prefixed(prefix: str | None, name: str, count: int) -> str:
    """A name that is given to several stages at once goes before the name of each."""
    return name if prefix is None else prefix if count == 1 else f"{prefix}_{name}"


def _document_in(source: object) -> Document | None:
    """What a workspace, a bundle or the folder of a capture holds."""
    from stagemap.document import bundle

    if isinstance(document := getattr(source, "_document", None), Document):
        return document
    if isinstance(source, str | os.PathLike | bytes | Upload) and bundle.is_bundle(source):
        return bundle.load(source)
    return _capture_in(source) if isinstance(source, str | os.PathLike) and source else None


def _capture_in(path: str | os.PathLike[str]) -> Document | None:
    given = Path(os.path.expanduser(path)).absolute()
    if given.suffix != ".json" and not os.path.isdir(given):
        return None  # and msgspec need not be imported
    from stagemap.loading import captured

    if not captured.is_capture(path):
        return None
    graphs, parents, notes = captured.read(path)
    return Document(Lineage({}, {}).revised(graphs, dict(parents)), notes)

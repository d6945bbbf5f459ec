"""The public face: a set of stages, the mappings between them, and the questions they answer."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from stagemap import formats
from stagemap._helpers.garbage_collection import collector_paused
from stagemap.errors import StagemapError, warn
from stagemap.formats.profiles.join import matching_share
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile
from stagemap.workspace.accuracy_methods import AccuracyMethods
from stagemap.workspace.annotations import checked_values
from stagemap.workspace.base import StageKey
from stagemap.workspace.document import Document
from stagemap.workspace.finding_methods import FindingMethods
from stagemap.workspace.lineage import Lineage, resolve
from stagemap.workspace.link_methods import LinkMethods
from stagemap.workspace.output import checked_path
from stagemap.workspace.sources import checked_name, given_name, new_name, plain, read_stages
from stagemap.workspace.stage import Stage
from stagemap.workspace.timing_methods import TimingMethods

PathLike = str | os.PathLike[str]


@collector_paused()
def load(source: Any, *, profile: Any = None, name: str | None = None) -> Stage:
    """Read one stage from a path or a live object. The content tells the format, not the extension."""
    name = given_name(source) if name is None else checked_name(name)
    return Stage(formats.load_graph(plain(source), plain(profile)), name)


@collector_paused()
def open(path: PathLike) -> Workspace:
    """Open a bundle that `Workspace.save` wrote. The original files are not needed."""
    from stagemap import bundle

    return Workspace._from_document(bundle.load(checked_path(path)))


class Workspace(LinkMethods, TimingMethods, FindingMethods, AccuracyMethods):
    """Stages of one model, mapped to each other.

    `sources` is a list, in which a profile attaches to the stage before it, or a dict that names
    the stages. `parents` overrides the guess of what was made from what: `{"int8": "qdq"}`.
    Wherever a stage is asked for, its name or its position will do.
    """

    @collector_paused()
    def __init__(self, sources: Any, *, parents: Mapping[Any, StageKey | None] | None = None) -> None:
        if not isinstance(parents, Mapping | None):
            raise StagemapError(f"parents is {parents!r}. Give a dict such as {{'int8': 'qdq'}}.")
        graphs = read_stages(sources.stages if isinstance(sources, Workspace) else sources)
        names = list(graphs)
        chosen = {
            resolve(names, child): None if parent is None else resolve(names, parent)
            for child, parent in (parents or {}).items()
        }
        self._document = Document(Lineage({}, {}))
        self._listeners: list[Callable[[], None]] = []
        self._revise(graphs, chosen)

    @classmethod
    def _from_document(cls, document: Document) -> Workspace:
        workspace = cls.__new__(cls)
        workspace._document, workspace._listeners = document, []
        return workspace

    # A copy has no views. It shares the graphs, which never change, and nothing that does.

    def __reduce__(self) -> tuple[Any, ...]:
        return Workspace._from_document, (self._document,)

    def __copy__(self) -> Workspace:
        document = self._document
        annotations = copy.deepcopy(document.annotations)
        return self._from_document(
            replace(document, lineage=copy.copy(self._lineage), annotations=annotations)
        )

    def __deepcopy__(self, memo: Any) -> Workspace:
        return self.__copy__()

    # Stages

    def __getitem__(self, stage: StageKey) -> Stage:
        name = self._lineage.resolve(stage)
        return Stage(self._lineage.graphs[name], name, self._lineage.origins(name))

    def __len__(self) -> int:
        return len(self._lineage.names)

    def __iter__(self) -> Iterator[Stage]:
        return iter(self.stages)

    def __contains__(self, name: object) -> bool:
        return name in self._lineage.names

    def __repr__(self) -> str:
        graphs = self._lineage.graphs
        stages = ", ".join(f"{name!r} ({len(graphs[name].nodes)} nodes)" for name in self._lineage.names)
        return f"<Workspace: {stages}>"

    @property
    def stages(self) -> list[Stage]:
        """All stages, in pane order."""
        return [self[name] for name in self._lineage.names]

    @property
    def parents(self) -> dict[str, str | None]:
        """What each stage was made from. The root has None."""
        return {name: self._lineage.parents[name] for name in self._lineage.names}

    # Changing

    @collector_paused()
    def add(self, source: Any, *, name: str | None = None, parent: StageKey | None = None) -> Stage:
        """Add a stage and return it. A profile, or a log of an untimed engine, attaches to its stage."""
        lineage = self._lineage
        graphs, chosen = dict(lineage.graphs), dict(lineage.chosen)
        unplaced = name is None and parent is None
        timed, reading = formats.read_timings_of(plain(source), graphs if unplaced else {})
        if reading.graph is None:
            assert reading.profile is not None
            return self._attach(reading.profile, name if parent is None else parent)
        graph = reading.graph
        name = timed or new_name(name or given_name(source), graph, graphs)
        if parent is not None:
            chosen[name] = lineage.resolve(parent)
        elif reading.described and all(other.format != "onnx" for other in graphs.values()):
            graphs[new_name(None, reading.described, {*graphs, name})] = reading.described
        self._revise({**graphs, name: graph}, chosen)
        return self[name]

    def remove(self, stage: StageKey) -> None:
        """Remove a stage. Its children are mapped anew to the stages that remain."""
        lineage = self._lineage
        name = lineage.resolve(stage)
        if len(lineage.names) == 1:
            raise StagemapError(f"{name!r} is the only stage. Add another before you remove it.")
        for annotation in self._document.annotations.values():
            annotation.pop(name, None)
        self._document.annotations = {k: v for k, v in self._document.annotations.items() if v}
        graphs = {other: graph for other, graph in lineage.graphs.items() if other != name}
        self._revise(graphs, {c: p for c, p in lineage.chosen.items() if name not in (c, p)})

    def reorder(self, names: Iterable[StageKey]) -> None:
        """Put the panes in this order. The parents stay as they are."""
        order = list(self._names(*([names] if isinstance(names, str) else names)))
        if sorted(order) != sorted(self._lineage.names):
            raise StagemapError(f"reorder got {order}, but needs each of {self._lineage.names} once.")
        self._lineage.names = order
        self._changed()

    def set_parent(self, stage: StageKey, parent: StageKey | None) -> None:
        """Say which stage another was made from. With None it becomes the root."""
        chosen = {c: p for c, p in self._lineage.chosen.items() if parent is not None or p is not None}
        chosen[self._lineage.resolve(stage)] = self._optional(parent)
        self._revise(self._lineage.graphs, chosen)

    def annotate(self, stage: StageKey, values: Any, *, name: str | None = None) -> None:
        """Put a Series or dict, keyed by node name, on the graph. `color_by=name` shows it."""
        stage = self._lineage.resolve(stage)
        name = str(name or getattr(values, "name", None) or "annotation")
        checked = checked_values(self._lineage.graphs[stage], stage, values)
        self._document.annotations.setdefault(name, {})[stage] = checked
        self._changed()

    @property
    def notes(self) -> str:
        """Free text that is shown in the view and saved with the workspace."""
        return self._document.notes

    @notes.setter
    def notes(self, text: str) -> None:
        if not isinstance(text, str):
            raise StagemapError(f"notes must be text, not {type(text).__name__}. Pass a str.")
        self._document.notes = text
        self._changed()

    # Keeping

    def save(self, path: PathLike, *, source_lines: bool = True) -> None:
        """Write a bundle. `source_lines=False` leaves out stack traces, which hold paths and code."""
        from stagemap import bundle

        bundle.save(self._document, path, source_lines=source_lines)

    @collector_paused()
    def to_html(self, path: PathLike, *, source_lines: bool = True) -> None:
        """Write the view as one page that works offline."""
        from stagemap.view import page

        page.write_html(self._document, path, source_lines=source_lines)

    # Private

    def _revise(self, graphs: dict[str, Graph], chosen: dict[str, str | None]) -> None:
        """Map everything first, so that a failure leaves the workspace as it was."""
        old = self._lineage
        lineage = old.revised(graphs, chosen)
        for child in list(lineage.steps):  # a log may have told more about an engine's layers
            if any(graphs[name].nodes is not old.graphs[name].nodes for name in old.ancestors(child)[:2]):
                del lineage.steps[child]
        fresh = [name for name, parent in lineage.parents.items() if parent and name not in lineage.steps]
        for name in fresh:
            for message in lineage.step(name).warnings:
                warn(message)
        self._document.lineage = lineage
        self._changed()

    def _attach(self, profile: Profile, stage: StageKey | None) -> Stage:
        graphs = self._lineage.graphs
        best = max(reversed(graphs), key=lambda name: matching_share(graphs[name], profile))
        name = self._optional(stage) or best
        self._revise({**graphs, name: formats.attach(graphs[name], profile)}, self._lineage.chosen)
        return self[name]

    def _subscribe(self, callback: Callable[[], None]) -> Callable[[], None]:
        """Call back after every change, until the returned function is called."""
        self._listeners.append(callback)
        return lambda: self._listeners.remove(callback) if callback in self._listeners else None

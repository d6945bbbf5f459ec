"""The public face: a set of stages, the mappings between them, and the questions they answer."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from stagemap import formats
from stagemap._helpers.garbage_collection import collector_paused
from stagemap._helpers.output import PathLike, checked_path
from stagemap.errors import StagemapError
from stagemap.workspace.accuracy_methods import AccuracyMethods
from stagemap.workspace.annotations import checked_values
from stagemap.workspace.assembly import Assembly
from stagemap.workspace.base import StageKey
from stagemap.workspace.document import Document
from stagemap.workspace.finding_methods import FindingMethods
from stagemap.workspace.link_methods import LinkMethods
from stagemap.workspace.sources import Given, Source, checked_name, listed, plain, stage_in
from stagemap.workspace.stage import Stage
from stagemap.workspace.stage_methods import StageMethods
from stagemap.workspace.timing_methods import TimingMethods

if TYPE_CHECKING:
    import pandas as pd


@collector_paused()
def load(source: Source, *, profile: Source | None = None, name: str | None = None) -> Stage:
    """Read one stage. The content tells the format, not the extension.

    Args:
        source: A path, a file's content, a live object, or a profile, whose rows are then the nodes.
        profile: Timings that name the source's nodes.
        name: By default the format, such as "onnx".

    Example:
        >>> stagemap.load("layers.json", profile="profile.json").profile
    """
    loaded = stage_in(source)
    name = checked_name(name) if name is not None else loaded._name if loaded else None
    entries = formats.entries_of(plain(source), plain(profile))
    return Stage(formats.only_graph(entries), name)


@collector_paused()
def open(path: PathLike) -> Workspace:
    """Open a bundle that `Workspace.save` wrote. The original files are not needed.

    Example:
        >>> stagemap.open("run.stagemap").timings()
    """
    from stagemap import bundle

    return Workspace._from_document(bundle.load(checked_path(path)))


class Workspace(StageMethods, LinkMethods, TimingMethods, FindingMethods, AccuracyMethods):
    """Stages of one model, mapped to each other.

    Wherever a stage is asked for, its name, its position or the `Stage` itself will do.

    Args:
        sources: A list of sources, a dict that names them, or one alone. A source is a file, a live object,
            a (graph, profile) pair, a folder, a bundle or another workspace. A profile goes to the stage
            that it times, and is a stage itself if there is none.
        parents: What was made from what, where the guess is wrong: `{"int8": "qdq"}`.

    Example:
        >>> ws = stagemap.Workspace(["model.pt2", "model.onnx", "layers.json", "profile.json"])
        >>> ws = stagemap.Workspace({"onnx": "model.onnx", "fp16": "fp16.log", "int8": "int8.log"})
    """

    def __init__(
        self,
        sources: Source | Iterable[Source] | Mapping[str, Source],
        *,
        parents: Mapping[Any, StageKey | None] | None = None,
    ) -> None:
        if not isinstance(parents, Mapping | None):
            raise StagemapError(f"parents is {parents!r}. Give a dict such as {{'int8': 'qdq'}}.")
        self._read(listed(sources), parents or {})

    @collector_paused()
    def _read(
        self, sources: list[Given], parents: Mapping[Any, StageKey | None]
    ) -> list[dict[str, str | None]]:
        """Start from these sources. Return the stages that each made, with any names that they had there."""
        assembly = Assembly()
        entries = [assembly.add(source, name) for source, name in sources]
        self._document, self._listeners = assembly.finish(), []
        self._choose_parents({self._name(child): self._optional(parent) for child, parent in parents.items()})
        names, own = assembly.names, assembly.own_names
        return [{names[entry]: own.get(entry) for entry in each if entry in names} for each in entries]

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
        return self._stage(self._name(stage))

    def __len__(self) -> int:
        return len(self._lineage.names)

    def __iter__(self) -> Iterator[Stage]:
        return iter(self.stages)

    def __contains__(self, stage: object) -> bool:
        name = stage._name_among(self._lineage.graphs) if isinstance(stage, Stage) else stage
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

    # Annotating

    def annotate(
        self,
        stage: StageKey,
        values: pd.Series[Any] | Mapping[str, float | str | bool | None],
        *,
        name: str | None = None,
    ) -> None:
        """Put values of your own on a stage's nodes. The view colours by them, and a bundle keeps them.

        Args:
            stage: The stage whose nodes these are.
            values: Numbers, text or booleans, keyed by node name. Missing values are left out.
            name: What `color_by` calls them. By default the Series' name.

        Example:
            >>> ws.annotate("onnx", ws.work("onnx").set_index("node").flops)
        """
        stage = self._name(stage)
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
        """Write a bundle: one small file with the graphs, links, timings and notes, and no weights.

        Args:
            path: Where to. It replaces an earlier bundle, and no other file.
            source_lines: False leaves out stack traces and source text.

        Example:
            >>> ws.save("run.stagemap")
        """
        from stagemap import bundle

        bundle.save(self._document, path, source_lines=source_lines)

    @collector_paused()
    def to_html(self, path: PathLike, *, source_lines: bool = True) -> None:
        """Write the view as one page that works offline.

        Args:
            path: Where to. It replaces an earlier page, and no other file.
            source_lines: As in `save`.

        Example:
            >>> ws.to_html("run.html")
        """
        from stagemap.view import page

        page.write_html(self._document, path, source_lines=source_lines)

    # Private

    def _subscribe(self, callback: Callable[[], None]) -> Callable[[], None]:
        """Call back after every change, until the returned function is called."""
        self._listeners.append(callback)
        return lambda: self._listeners.remove(callback) if callback in self._listeners else None

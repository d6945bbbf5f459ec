"""The state that all methods of `Workspace` share, and the one way in which its stages change."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from stagemap.errors import warn
from stagemap.ir.graph import Graph
from stagemap.workspace.document import Document
from stagemap.workspace.lineage import Lineage
from stagemap.workspace.stage import Stage

StageKey = str | int | Stage  # a stage's name or position, or the stage


class WorkspaceBase:
    _document: Document
    _listeners: list[Callable[[], None]]

    @property
    def _lineage(self) -> Lineage:
        return self._document.lineage

    def _name(self, stage: StageKey) -> str:
        return self._lineage.resolve(stage)

    def _names(self, *stages: StageKey) -> tuple[str, ...]:
        return tuple(map(self._name, stages))

    def _optional(self, stage: StageKey | None) -> str | None:
        return None if stage is None else self._name(stage)

    def _stage(self, name: str) -> Stage:
        return Stage(self._lineage.graphs[name], name, self._lineage.origins(name))

    def _replace_graph(self, name: str, graph: Graph) -> None:
        """Put another graph in a stage's place, such as the same one with another profile."""
        self._revise({**self._lineage.graphs, name: graph}, self._lineage.chosen)

    def _revise(self, graphs: dict[str, Graph], chosen: dict[str, str | None]) -> None:
        old = self._lineage
        lineage = old.revised(graphs, chosen)
        for child in list(lineage.steps):  # a mapping holds only for the nodes that it was made of
            if any(graphs[name].nodes is not old.graphs[name].nodes for name in old.ancestors(child)[:2]):
                del lineage.steps[child]
        annotations = {
            title: kept
            for title, by_stage in self._document.annotations.items()
            if (kept := {stage: values for stage, values in by_stage.items() if stage in graphs})
        }
        self._adopt(replace(self._document, lineage=lineage, annotations=annotations))

    def _adopt(self, document: Document) -> None:
        """Map what is new first, so that a failure leaves the workspace as it was."""
        lineage = document.lineage
        fresh = [name for name, parent in lineage.parents.items() if parent and name not in lineage.steps]
        for name in fresh:
            for message in lineage.step(name).warnings:
                warn(message)
        self._document = document
        self._changed()

    def _changed(self) -> None:
        for callback in list(self._listeners):
            callback()

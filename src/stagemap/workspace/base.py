"""The state that all methods of `Workspace` share."""

from __future__ import annotations

from collections.abc import Callable

from stagemap.workspace.document import Document
from stagemap.workspace.lineage import Lineage

StageKey = str | int  # a stage's name or position


class WorkspaceBase:
    _document: Document
    _listeners: list[Callable[[], None]]

    @property
    def _lineage(self) -> Lineage:
        return self._document.lineage

    def _names(self, *stages: StageKey) -> tuple[str, ...]:
        return tuple(map(self._lineage.resolve, stages))

    def _optional(self, stage: StageKey | None) -> str | None:
        return None if stage is None else self._lineage.resolve(stage)

    def _changed(self) -> None:
        for callback in list(self._listeners):
            callback()

"""The methods of `Workspace` that say which node is which."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from stagemap._helpers.garbage_collection import collector_paused
from stagemap.analysis import link_tables
from stagemap.workspace.base import StageKey, WorkspaceBase

if TYPE_CHECKING:
    import pandas as pd


class LinkMethods(WorkspaceBase):
    @collector_paused()
    def mapping(self, a: StageKey = 0, b: StageKey = -1) -> pd.DataFrame:
        """One row per link from `a` to `b`, and per node without one. By default, first stage to last."""
        return link_tables.mapping(self._lineage, *self._names(a, b))

    def trace(self, stage: StageKey, node: str | Iterable[str]) -> pd.DataFrame:
        """A node, or several, and the counterparts in every stage."""
        name = self._lineage.resolve(stage)
        nodes = [node] if isinstance(node, str) or not isinstance(node, Iterable) else node
        return link_tables.trace(self._lineage, [(name, each) for each in nodes])

    def diff(self, a: StageKey, b: StageKey) -> pd.DataFrame:
        """Inputs, weights, nodes and outputs of two models, aligned, with what changed."""
        from stagemap.analysis.diff import diff

        return diff(self._lineage, *self._names(a, b))

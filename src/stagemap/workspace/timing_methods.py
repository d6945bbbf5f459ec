"""The methods of `Workspace` that say where the time goes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stagemap.analysis import link_tables
from stagemap.workspace.base import StageKey, WorkspaceBase

if TYPE_CHECKING:
    import pandas as pd


class TimingMethods(WorkspaceBase):
    def summary(self) -> pd.DataFrame:
        """One row per stage."""
        return link_tables.summary(self._lineage)

    def timings(
        self,
        stage: StageKey | None = None,
        *,
        by: str = "module",
        on: StageKey | None = None,
        depth: int | None = None,
    ) -> pd.DataFrame:
        """A stage's time by the module, location, op, category or node of stage `on` (the root)."""
        from stagemap.analysis.timings import timings

        return timings(self._lineage, self._optional(stage), by=by, on=self._optional(on), depth=depth)

    def compare(
        self,
        a: StageKey,
        b: StageKey,
        *,
        by: str = "region",
        on: StageKey | None = None,
        depth: int | None = None,
    ) -> pd.DataFrame:
        """Two builds side by side, through their common source, the largest slowdown first."""
        from stagemap.analysis.compare import compare

        return compare(self._lineage, *self._names(a, b), by=by, on=self._optional(on), depth=depth)

"""The methods of `Workspace` that say why a layer is slow."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stagemap.workspace.base import StageKey, WorkspaceBase

if TYPE_CHECKING:
    import pandas as pd


class FindingMethods(WorkspaceBase):
    def work(self, stage: StageKey | None = None) -> pd.DataFrame:
        """FLOPs, bytes moved and achieved rates of each node, where its shapes settle them."""
        from stagemap.analysis.rates import work_table

        return work_table(self._lineage, self._optional(stage))

    def findings(self, stage: StageKey | None = None) -> pd.DataFrame:
        """Likely performance problems, with the time at stake and what to try."""
        from stagemap.analysis.findings import findings

        return findings(self._lineage, self._optional(stage))

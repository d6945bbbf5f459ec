"""The methods of `Workspace` that say where the numbers differ."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from stagemap.workspace.annotations import checked_values
from stagemap.workspace.base import StageKey, WorkspaceBase

if TYPE_CHECKING:
    import pandas as pd


class AccuracyMethods(WorkspaceBase):
    def accuracy(
        self, a: StageKey, b: StageKey, *, inputs: Any = None, outputs: Any = None, trust: bool = False
    ) -> pd.DataFrame:
        """Run both stages on the same inputs, or take saved `outputs`, and compare the paired tensors.

        Running a `.pt2` file unpickles it, so that needs `trust=True`. The result is also kept as the
        annotation "accuracy".
        """
        from stagemap.analysis.accuracy import accuracy

        names = self._names(a, b)
        result = accuracy(self._lineage, *names, inputs=inputs, outputs=outputs, trust=trust)
        self._document.annotations["accuracy"] = {
            name: checked_values(self._lineage.graphs[name], name, result.groupby(side)["max_rel"].max())
            for name, side in zip(names, ("source", "target"), strict=True)
        }
        self._changed()
        return result

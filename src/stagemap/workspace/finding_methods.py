"""The methods of `Workspace` that say why a layer is slow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from stagemap.workspace.base import StageKey, WorkspaceBase

if TYPE_CHECKING:
    import pandas as pd


class FindingMethods(WorkspaceBase):
    def work(
        self, stage: StageKey | None = None, *, sizes: Mapping[str, int | Sequence[int]] | None = None
    ) -> pd.DataFrame:
        """FLOPs, bytes moved and achieved rates of each node. An amount that is not known is NA.

        Args:
            stage: By default the last stage that has a profile, or else the last.
            sizes: For dynamic shapes: a size for each symbol, or a shape for each input. By default
                those that a profile records.

        Returns:
            One row a node: `node`, `op`, `category`, `module`, `precision`, `flops`, `bytes`,
            `flops_per_byte`, `time_ms`, `tflops_per_s` and `gb_per_s`.

        Example:
            ws.work("onnx", sizes={"batch": 8}).nlargest(3, "flops")
        """
        from stagemap.analysis.rates import work_table

        return work_table(self._lineage, self._optional(stage), sizes)

    def findings(self, stage: StageKey | None = None) -> pd.DataFrame:
        """Likely performance problems, with the time at stake and what to try.

        Args:
            stage: By default every stage that was compiled or timed.

        Returns:
            One row a finding, weightiest first: `rule`, `stage`, `nodes` (a list of layer names), `module`,
            `time_ms` and `percent` (at stake, which is not a promised saving), `message`, and `location`
            (the source line with most of that time).

        Example:
            print(*ws.findings().message, sep="\\n")
        """
        from stagemap.analysis.findings import findings

        return findings(self._lineage, self._optional(stage))

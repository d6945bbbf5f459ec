"""The methods of `Workspace` that say where the time goes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stagemap.ir.profile import Stat
from stagemap.workspace.base import StageKey, WorkspaceBase

if TYPE_CHECKING:
    import pandas as pd


class TimingMethods(WorkspaceBase):
    def summary(self) -> pd.DataFrame:
        """One row per stage.

        Returns:
            `stage`, `format`, `parent`, `nodes`, `mapped` (the share of nodes that are linked or explained),
            `time_ms` (the sum of its layers' times), `file`, `latency_ms` (the median inference, end to end),
            `device`, `latency_mean_ms`, and `output_error` (how far `profile` found the outputs from the
            model's). What no file tells is missing. A latency that only a profile gives includes the
            profiler's overhead.

        Example:
            >>> ws.summary()[["stage", "time_ms", "latency_ms"]]
        """
        from stagemap.analysis.summary import summary

        return summary(self._lineage)

    def timings(
        self,
        stage: StageKey | None = None,
        *,
        by: str = "module",
        on: StageKey | None = None,
        depth: int | None = None,
        stat: Stat = "mean",
    ) -> pd.DataFrame:
        """A stage's time, added up by something in its source. The slowest row comes first.

        Args:
            stage: Whose profile. By default the last that has one, with any other engines of its program.
            by: "module", "role" (the module's path with each index as `*`), "class", "location" (file and
                line), "op", "category", "node", or "precision" (of the layers that ran).
            on: The stage whose nodes are grouped. By default the root.
            depth: How many levels of a module's path to keep.
            stat: "mean" or "median": each layer's time over the runs.

        Returns:
            The `by` column, `time_ms` (which sums to the profile's total), `overhead_ms` (the part spent in
            inserted layers), `percent`, and `uncertain_ms` (the part on links of probability under 0.9).

        Example:
            >>> ws.timings(by="location").head()
        """
        from stagemap.analysis.timings import timings

        stage, on = self._optional(stage), self._optional(on)
        return timings(self._lineage, stage, by=by, on=on, depth=depth, stat=stat)

    def compare(
        self,
        a: StageKey,
        b: StageKey,
        *,
        by: str = "region",
        on: StageKey | None = None,
        depth: int | None = None,
        stat: Stat = "mean",
    ) -> pd.DataFrame:
        """Two builds side by side, through their common source. The largest slowdown comes first.

        Args:
            a: The build to compare with.
            b: The build to judge.
            by: "region" (the smallest pieces that hold whole layers of both), or as in `timings`.
            on, depth, stat: As in `timings`.

        Returns:
            The `by` column, a region's `module`, `nodes_a`, `nodes_b`, `precision_a`, `precision_b`,
            `time_ms_a`, `time_ms_b`, `delta_ms` (b minus a), `noise_ms`, and `verdict`: "slower", "faster",
            or "same" when the difference is within the noise.

        Example:
            >>> ws.compare("fp16", "int8").query("verdict == 'slower'")
        """
        from stagemap.analysis.compare import compare

        return compare(
            self._lineage, *self._names(a, b), by=by, on=self._optional(on), depth=depth, stat=stat
        )

    def compare_all(
        self, *, by: str = "module", on: StageKey | None = None, depth: int | None = None, stat: Stat = "mean"
    ) -> pd.DataFrame:
        """Every timed stage side by side. The row with the largest shares of the time comes first.

        Args:
            by, on, depth, stat: As in `timings`.

        Returns:
            The `by` column, then a column of milliseconds for each timed stage, named after it. Each sums to
            its profile's total, and holds 0 where the stage spends nothing on a row.

        Example:
            >>> ws.compare_all(by="location").head()
        """
        from stagemap.analysis.timings import compare_all

        return compare_all(self._lineage, by=by, on=self._optional(on), depth=depth, stat=stat)

    def pick_shapes(self, stage: StageKey, shapes: str | int) -> None:
        """Use only one kind of run from a profile whose runs had different input shapes.

        Every table and the view follow. The other runs are kept, so you can pick again.

        Args:
            stage: The timed stage.
            shapes: A name from the warning that reading the profile gave, or its position there.
                "all" goes back to the mean of every kind.

        Example:
            >>> ws.pick_shapes("onnxruntime", "1x1")  # decode, without prefill
        """
        from stagemap.formats.profiles.shapes import with_shapes

        name = self._name(stage)
        self._replace_graph(name, with_shapes(self._lineage.graphs[name], shapes))

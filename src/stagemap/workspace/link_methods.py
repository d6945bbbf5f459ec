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
    def mapping(self, a: StageKey | None = None, b: StageKey | None = None) -> pd.DataFrame:
        """The links from one stage to another.

        Args:
            a: The source of the links. By default the first stage.
            b: Their target. By default the last stage. If neither is given and the stages were listed
                from the engine back to the model, the links still run from the model to the engine.

        Returns:
            One row for each link, and one for each node without a link:

            - `source`, `target`, `source_op`, `target_op`: the two nodes.
            - `source_module`, `source_location`: the module and the line behind the source.
            - `kind`: same, changed, fused, split, regrouped, removed, inserted or unknown.
            - `evidence`, `confidence`: what the link rests on, and recorded, matched or inferred.
            - `group`: numbers the connected sets of links.
            - `share`, `source_share`: the link's estimated part of its target, and of its source.
            - `probability`: the chance that the link is true.

        Example:
            >>> links = stagemap.example().mapping("pytorch", "tensorrt")
            >>> links[links.probability < 0.9]
        """
        first, last = self._lineage.ends() if a is None and b is None else (0, -1)
        names = self._names(first if a is None else a, last if b is None else b)
        return link_tables.mapping(self._lineage, *names)

    def trace(self, stage: StageKey, node: str | Iterable[str]) -> pd.DataFrame:
        """Follow nodes through every stage.

        Args:
            stage: The stage that they are in.
            node: A node's name, or several. The name of a tensor stands for the node that writes it.

        Returns:
            The nodes and their counterparts, in pane order: `stage`, `node`, `op`, `module`, `location`
            and `time_ms`.

        Example:
            >>> stagemap.example().trace("pytorch", "conv2d")
        """
        name = self._name(stage)
        nodes = [node] if isinstance(node, str) or not isinstance(node, Iterable) else node
        return link_tables.trace(self._lineage, [(name, each) for each in nodes])

    def diff(self, a: StageKey, b: StageKey) -> pd.DataFrame:
        """Two models side by side, aligned, with what changed.

        Args:
            a: The older stage.
            b: The newer stage.

        Returns:
            One row for each input, weight, node and output: `element`, its names `a` and `b`, `kind`,
            `changes` in words, `op_a`, `op_b` and `group`.

        Example:
            >>> stagemap.example("precisions").diff("onnx", "qdq").query("kind != 'same'")
        """
        from stagemap.analysis.diff import diff

        return diff(self._lineage, *self._names(a, b))

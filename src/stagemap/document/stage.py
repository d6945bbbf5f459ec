"""One stage of a model, as the user sees it: tables over a graph."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from stagemap._helpers.dataframes import table
from stagemap.ir import ops, stacks
from stagemap.ir.coverage import gap_of
from stagemap.ir.graph import ROOT, Graph
from stagemap.ir.origins import Origin, own_origins, source_names

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

_NODES = {
    **dict.fromkeys(("node", "op", "category", "module", "location", "precision"), "text"),
    **dict.fromkeys(("inputs", "outputs", "attributes"), "object"),
    "is_fallback": "bool",
    "provider": "text",
}
_TENSORS = {"tensor": "text", "role": "text", "dtype": "text", "shape": "object", "layout": "text"}
_EDGES = dict.fromkeys(("source", "target", "tensor"), "text")
_PROFILE = {"node": "text", "time_ms": "float", "median_ms": "float", "percent": "float", "matched": "bool"}


class Stage:
    """A model at one point on its way to the machine. Get one from `load` or `workspace[name]`.

    Every table is built anew, so changing it changes nothing here.
    """

    def __init__(
        self, graph: Graph, name: str | None = None, origins: Sequence[Origin] | None = None
    ) -> None:
        self._graph = graph
        self._name = name
        self._origins = origins

    @property
    def name(self) -> str:
        """Its name in the workspace, which is by default its format."""
        return self._name or self._graph.format

    @property
    def format(self) -> str:
        """The kind of file that it was read from, such as `pytorch`, `onnx` or `tensorrt`."""
        return self._graph.format

    @property
    def nodes(self) -> pd.DataFrame:
        """One row per operation in the file.

        Returns:
            `node`, `op`, `category`, `module`, `location` (file and line), `precision`, `inputs`, `outputs`,
            `attributes`, `is_fallback` (it is handed back to the framework or the CPU) and `provider` (what
            ran it, where a file says). In a workspace, modules and lines are carried over from the parents.

        Example:
            >>> ws["onnx"].nodes.query("category == 'conv'")[["node", "location"]]
        """
        origins = self._origins or own_origins(self._graph, source_names([self._graph]))
        rows = (
            (
                node.name,
                node.op,
                ops.node_category(node),
                module_label(origin.module),
                stacks.location(origin.stack),
                node.precision,
                list(node.inputs),
                list(node.outputs),
                copy.deepcopy(node.attributes) if node.attributes else {},
                node.hints.fallback,
                node.provider,
            )
            for node, origin in zip(self._graph.nodes, origins, strict=True)
        )
        return table(_NODES, rows)

    @property
    def tensors(self) -> pd.DataFrame:
        """One row per input, output, weight and activation.

        Returns:
            `tensor`, `role`, `dtype`, `shape` (a tuple of sizes, symbols and None) and `layout`.

        Example:
            >>> ws["onnx"].tensors.query("role == 'input'")
        """
        tensors = self._graph.tensors.values()
        return table(_TENSORS, ((t.name, t.role, t.dtype, t.shape, t.layout) for t in tensors))

    @property
    def edges(self) -> pd.DataFrame:
        """One row per producer, consumer and tensor. A stage that is only a schedule has none.

        Returns:
            `source` and `target`, which are nodes, and the `tensor` between them.

        Example:
            >>> ws["onnx"].edges.groupby("source").size().nlargest(3)
        """
        nodes = self._graph.nodes
        return table(_EDGES, ((nodes[a].name, nodes[b].name, name) for a, b, name in self._graph.edges))

    @property
    def profile(self) -> pd.DataFrame:
        """One row per timed node. It is empty if the stage has no profile.

        Returns:
            `node`, `time_ms` (per inference, as in `timings`), `median_ms`, `percent`, and `matched`, which
            is False on a row of the profile that names no node.

        Example:
            >>> ws[-1].profile.nlargest(5, "time_ms")
        """
        profile = self._graph.profile
        if profile is None:
            return table(_PROFILE, ())
        gap = gap_of(self._graph)
        whole = gap.whole_ms if gap else profile.total
        rows = []
        for timings, matched in ((profile.rows, True), (profile.unmatched, False)):
            for row in timings:
                time = row.ms(profile.stat) if row.measures == "work" else None
                percent = 100 * time / whole if whole and time is not None else None
                times = (time, row.median_ms) if profile.in_ms and time is not None else (None, None)
                rows.append((row.name, *times, percent, matched))
        return table(_PROFILE, rows)

    def to_networkx(self) -> nx.DiGraph[str]:
        """The graph, with the columns of `nodes` on its nodes and a `tensors` list on each edge.

        Example:
            >>> networkx.ancestors(ws["pytorch"].to_networkx(), "conv2d_3")
        """
        import networkx as nx

        graph: nx.DiGraph[str] = nx.DiGraph(name=self.name)
        for row in self.nodes.to_dict("records"):
            graph.add_node(row.pop("node"), **{str(column): value for column, value in row.items()})
        nodes = self._graph.nodes
        for source, target, tensor in self._graph.edges:
            graph.add_edge(nodes[source].name, nodes[target].name)
            graph[nodes[source].name][nodes[target].name].setdefault("tensors", []).append(tensor)
        return graph

    def _name_among(self, graphs: Mapping[str, Graph]) -> str | None:
        """Its name in a workspace with these graphs. It stays itself when renamed or given a profile."""
        names = [name for name, graph in graphs.items() if graph.file is self._graph.file]
        names = [name for name in names if graphs[name].format == self._graph.format]  # a log gives two
        exact = [name for name in names if graphs[name] is self._graph]
        return self.name if self.name in (exact or names) else next(iter(exact or names), None)

    def __repr__(self) -> str:
        graph = self._graph
        time = f", {graph.profile.total_ms:.4g} ms" if graph.profile and graph.profile.total_ms else ""
        return f"<Stage {self.name!r}: {graph.format}, {len(graph.nodes)} nodes{time}, {graph.file.name!r}>"


def module_label(module: str | None) -> str | None:
    """A module as tables spell it."""
    return ROOT if module == "" else module

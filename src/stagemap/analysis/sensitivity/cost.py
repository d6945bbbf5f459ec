"""What it costs to keep an operation in float: its time in the float build, less that in the quantised."""

from __future__ import annotations

from collections.abc import Collection
from itertools import product
from typing import NamedTuple

from stagemap.analysis import builds, totals
from stagemap.analysis.accuracy.measure import is_quantised
from stagemap.analysis.compare import comparison
from stagemap.document.lineage import Lineage
from stagemap.errors import warn
from stagemap.ir import ops, work


class Cost(NamedTuple):
    ms: float | None = None
    estimated: bool | None = None  # it shares its layers with other operations, and the time is divided


def timed_builds(lineage: Lineage, a: str, b: str) -> tuple[str, str] | None:
    """A timed stage of each model. Of several: those of one runtime, then the nearest, then the last."""
    graphs = lineage.graphs
    chains = {name: lineage.ancestors(name) for name in lineage.names if graphs[name].times}
    quantised = [name for name, chain in chains.items() if b in chain]
    floats = [
        name
        for name, chain in chains.items()
        if a in chain
        and not any(stage == b or is_quantised(graphs[stage]) for stage in chain[: chain.index(a)])
    ]
    if not (floats and quantised):
        if floats or quantised:
            warn(f"cost_ms needs a profile of each build, and {a if quantised else b!r} has none. Add one.")
        return None

    def fit(pair: tuple[str, str]) -> tuple[bool, int]:
        x, y = pair
        return graphs[x].dialect == graphs[y].dialect, -chains[x].index(a) - chains[y].index(b)

    pair = max(reversed([*product(floats, quantised)]), key=fit)
    for doubt in totals.doubts(*builds.pair(lineage, *pair, a)):
        warn(f"cost_ms: {doubt}")
    return pair


def costs(lineage: Lineage, a: str, timed: tuple[str, str], nodes: Collection[int]) -> dict[int, Cost]:
    """By node of `a`. A region holds whole layers of both builds, so its times are measured sums."""
    graph, found = lineage.graphs[a], {}
    for region in comparison(lineage, *timed, by="region", on=a):
        inside = [node for node in region.sources if node in nodes]
        if region.time_ms_a is None or region.time_ms_b is None:
            continue
        # Where a fused layer holds a convolution and its Add, it is the convolution that decides.
        heavy = [node for node in inside if ops.node_category(graph.nodes[node]) in work.PRODUCTS] or inside
        efforts = {node: work.cost(graph, graph.nodes[node]) or 1.0 for node in heavy}
        for node in inside:
            share = efforts.get(node, 0.0) / sum(efforts.values())
            found[node] = Cost((region.time_ms_a - region.time_ms_b) * share + 0.0, share < 1)
    return found

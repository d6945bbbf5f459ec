"""Two builds of one model side by side, joined through their source."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from stagemap._helpers.dataframes import table
from stagemap.analysis import attribution
from stagemap.analysis.regions import regions
from stagemap.ir import ops, work
from stagemap.ir.graph import UNATTRIBUTED, Graph, Node
from stagemap.ir.origins import common_module

if TYPE_CHECKING:
    import pandas as pd

    from stagemap.workspace.lineage import Lineage

Shares = dict[int, float]  # layer -> how much of it is in a row


class Change(NamedTuple):
    key: str
    module: str | None  # of a region
    nodes_a: tuple[int, ...]
    nodes_b: tuple[int, ...]
    sources: tuple[int, ...]
    precision_a: str | None
    precision_b: str | None
    time_ms_a: float | None
    time_ms_b: float | None
    delta_ms: float | None  # b minus a


class _Group(NamedTuple):
    key: str
    module: str | None
    shares: Sequence[Shares]  # of each build
    sources: Iterable[int]


def compare(
    lineage: Lineage, a: str, b: str, *, by: str = "region", on: str | None = None, depth: int | None = None
) -> pd.DataFrame:
    """`comparison` as a table, with names in place of positions."""
    changes = comparison(lineage, a, b, by, on, depth)
    columns = {by: "text", "module": "text"} if by == "region" else {by: "text"}
    leading = len(columns)
    columns |= {"nodes_a": "object", "nodes_b": "object", "precision_a": "text", "precision_b": "text"}
    columns |= {"time_ms_a": "float", "time_ms_b": "float", "delta_ms": "float"}
    nodes_a, nodes_b = lineage.graphs[a].nodes, lineage.graphs[b].nodes
    rows = (
        (
            *row[:leading],
            [nodes_a[i].name for i in row.nodes_a],
            [nodes_b[i].name for i in row.nodes_b],
            *row[5:],
        )
        for row in changes
    )
    return table(columns, rows)


def comparison(
    lineage: Lineage, a: str, b: str, by: str = "region", on: str | None = None, depth: int | None = None
) -> list[Change]:
    """What each piece of the source became in `a` and in `b`, with what `b` lost most on first."""
    attribution.check_grouping(by, depth, ("region", *attribution.KEYS))
    if by == "region":
        groups = list(_by_region(lineage, on or lineage.common_source(a, b), a, b, depth))
    else:
        groups = list(_by_label(lineage, on or lineage.root(a), a, b, by, depth))
    graphs = lineage.graphs[a], lineage.graphs[b]
    if not any(group.key == UNATTRIBUTED for group in groups):
        groups.append(_Group(UNATTRIBUTED, UNATTRIBUTED if by == "region" else None, ({}, {}), ()))
    changes = [_change(group, *graphs) for group in groups]
    changes = [row for row in changes if row.nodes_a or row.nodes_b or row.time_ms_a or row.time_ms_b]
    return sorted(changes, key=_rank)


def _by_region(lineage: Lineage, on: str, a: str, b: str, depth: int | None) -> Iterator[_Group]:
    source, origins = lineage.graphs[on], lineage.origins(on)
    for region in regions(lineage, on, a, b):
        shares = [dict.fromkeys(layers, 1.0) for layers in region.layers]
        if not region.sources:
            yield _Group(UNATTRIBUTED, UNATTRIBUTED, shares, ())
            continue
        # A region goes by its heaviest operation, and lies in the module that holds its products.
        main = max(region.sources, key=lambda i: work.cost(source, source.nodes[i]))
        products = [i for i in region.sources if ops.node_category(source.nodes[i]) in work.PRODUCTS]
        module = common_module([origins[i].module or "" for i in products]) or origins[main].module
        yield _Group(source.nodes[main].name, attribution.shorten(module, depth), shares, region.sources)


def _by_label(lineage: Lineage, on: str, a: str, b: str, by: str, depth: int | None) -> Iterator[_Group]:
    label = attribution.labeller(lineage, on, by, depth)
    shares: dict[str, tuple[Shares, Shares]] = defaultdict(lambda: ({}, {}))
    sources: dict[str, set[int]] = defaultdict(set)
    for side, stage in enumerate((a, b)):
        parts = attribution.parts(lineage, on, stage)
        for layer in attribution.active_layers(lineage.graphs[stage]):
            for part in parts[layer]:
                key = label(part.source)
                shares[key][side][layer] = shares[key][side].get(layer, 0.0) + part.share
                if part.source is not None:
                    sources[key].add(part.source)
    return (_Group(key, None, both, sorted(sources[key])) for key, both in shares.items())


def _change(group: _Group, a: Graph, b: Graph) -> Change:
    in_a, in_b = group.shares
    time_a, time_b = _time(a, in_a, group.key), _time(b, in_b, group.key)
    delta = None if time_a is None or time_b is None else time_b - time_a
    return Change(
        group.key,
        group.module,
        tuple(in_a),
        tuple(in_b),
        tuple(group.sources),
        _precision(a, in_a),
        _precision(b, in_b),
        time_a,
        time_b,
        delta,
    )


def _time(graph: Graph, shares: Shares, key: str) -> float | None:
    if graph.profile is None:
        return None
    timed = [graph.times[layer] * share for layer, share in shares.items() if layer in graph.times]
    if key == UNATTRIBUTED:
        return sum(timed) + attribution.unmatched_ms(graph)
    if (
        shares
        and not timed
        and (graph.profile.unmatched or not all(_is_free(graph.nodes[i]) for i in shares))
    ):
        return None  # the profile leaves these layers out, or has them among the rows that matched nothing
    return float(sum(timed))


def _is_free(node: Node) -> bool:
    return work.is_free_view(node) or ops.node_category(node) in ("bookkeeping", "constant")


def _precision(graph: Graph, layers: Iterable[int]) -> str | None:
    """That of the layers with the weightiest kind of operation, since a reformat or a Q/DQ has two."""
    by_kind: dict[int, set[str]] = defaultdict(set)
    for i in layers:
        node = graph.nodes[i]
        if node.precision:
            category = ops.node_category(node)
            by_kind[0 if category in work.PRODUCTS else ops.CATEGORIES.index(category)].add(node.precision)
    return ", ".join(sorted(by_kind[min(by_kind)])) if by_kind else None


def _rank(change: Change) -> tuple[bool, float]:
    if change.delta_ms is not None:
        return False, -change.delta_ms
    return True, -(change.time_ms_b or change.time_ms_a or 0.0)

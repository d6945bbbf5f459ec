"""Two builds of one model side by side, joined through their source."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from stagemap._helpers.dataframes import table
from stagemap.analysis import attribution, builds, noise, totals
from stagemap.analysis.builds import Build
from stagemap.analysis.regions import regions
from stagemap.analysis.timings import warn_of_doubts
from stagemap.document.lineage import Lineage
from stagemap.errors import warn
from stagemap.ir import ops, work
from stagemap.ir.graph import UNATTRIBUTED, Node
from stagemap.ir.origins import common_module
from stagemap.ir.profile import Stat

if TYPE_CHECKING:
    import pandas as pd


Shares = dict[int, float]  # layer -> how much of it is in a row
Labeller = Callable[[int | None, Node], str]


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
    noise_ms: float | None
    verdict: noise.Verdict | None


class _Group(NamedTuple):
    key: str
    module: str | None
    shares: Sequence[Shares]  # of each build
    sources: Iterable[int]


def compare(
    lineage: Lineage,
    a: str,
    b: str,
    *,
    by: str = "region",
    on: str | None = None,
    depth: int | None = None,
    stat: Stat | None = None,
) -> pd.DataFrame:
    """`comparison` as a table, with names in place of positions."""
    left, right = builds.pair(lineage, a, b, on)
    changes = _changes(left, right, by, on, depth, stat)
    if a != b and b in builds.stages_of(lineage, a):
        warn(f"{a!r} and {b!r} are two parts of one build, not alternatives. timings() adds them up.")
    if by != "region":
        attribution.warn_of_one_row(lineage, on or lineage.root(a), by)
    warn_of_doubts(lineage, dict.fromkeys([*left.stages, *right.stages]))
    for doubt in totals.doubts(left, right):
        warn(doubt)
    return as_table(changes, left, right, by)


def as_table(changes: Iterable[Change], left: Build, right: Build, by: str) -> pd.DataFrame:
    columns = {by: "text", "module": "text"} if by == "region" else {by: "text"}
    leading = len(columns)
    columns |= {"nodes_a": "object", "nodes_b": "object", "precision_a": "text", "precision_b": "text"}
    columns |= dict.fromkeys(("time_ms_a", "time_ms_b", "delta_ms", "noise_ms"), "float") | {
        "verdict": "text"
    }
    rows = (
        (
            *row[:leading],
            [left.nodes[i].name for i in row.nodes_a],
            [right.nodes[i].name for i in row.nodes_b],
            *row[5:],
        )
        for row in changes
    )
    return table(columns, rows)


def comparison(
    lineage: Lineage,
    a: str,
    b: str,
    by: str = "region",
    on: str | None = None,
    depth: int | None = None,
    stat: Stat | None = None,
) -> list[Change]:
    """What each piece of the source became in `a` and in `b`, with what `b` lost most on first.

    Times are those of whole builds. The nodes listed are those of `a` and `b` themselves.
    """
    left, right = builds.pair(lineage, a, b, on)
    changes = _changes(left, right, by, on, depth, stat)
    return [row._replace(nodes_a=left.own(row.nodes_a), nodes_b=right.own(row.nodes_b)) for row in changes]


def by_labels(sides: Sequence[tuple[Build, str, Labeller]], stat: Stat | None) -> list[Change]:
    """Two builds joined by label. Each side is a build, the stage to see it from, and that stage's labels."""
    return _ranked(list(_by_label(sides)), sides[0][0], sides[1][0], stat)


def _changes(
    a: Build, b: Build, by: str, on: str | None, depth: int | None, stat: Stat | None
) -> list[Change]:
    attribution.check_grouping(by, depth, ("region", *attribution.KEYS))
    lineage = a.lineage
    if by == "region":
        on = on or lineage.common_source(a.stages[0], b.stages[0])
        return _ranked(list(_by_region(on, a, b, depth)), a, b, stat, module=UNATTRIBUTED)
    on = on or lineage.root(a.stages[0])
    label = attribution.labeller(lineage, on, by, depth)
    return by_labels([(a, on, label), (b, on, label)], stat)


def _ranked(
    groups: list[_Group], a: Build, b: Build, stat: Stat | None, module: str | None = None
) -> list[Change]:
    if not any(group.key == UNATTRIBUTED for group in groups):
        groups.append(_Group(UNATTRIBUTED, module, ({}, {}), ()))  # for the rows that name no layer
    drift = noise.drift_between(a, b)
    known, shown = (a.has_times(stat), b.has_times(stat)), builds.stat_for(stat, a, b)
    changes = [_change(group, a, b, shown, drift, known) for group in groups]
    if a.has_warm_up or b.has_warm_up:
        changes = [row._replace(noise_ms=None, verdict=None) for row in changes]
    changes = [row for row in changes if row.nodes_a or row.nodes_b or row.time_ms_a or row.time_ms_b]
    return sorted(changes, key=_rank)


def _by_region(on: str, a: Build, b: Build, depth: int | None) -> Iterator[_Group]:
    source, origins = a.lineage.graphs[on], a.lineage.origins(on)
    for region in regions(on, a, b):
        shares = [dict.fromkeys(layers, 1.0) for layers in region.layers]
        if not region.sources:
            yield _Group(UNATTRIBUTED, UNATTRIBUTED, shares, ())
            continue
        # A region goes by its heaviest operation, and lies in the module that holds its products.
        main = max(region.sources, key=lambda i: work.cost(source, source.nodes[i]))
        products = [i for i in region.sources if ops.node_category(source.nodes[i]) in work.PRODUCTS]
        module = common_module([origins[i].module or "" for i in products]) or origins[main].module
        yield _Group(source.nodes[main].name, attribution.shorten(module, depth), shares, region.sources)


def _by_label(sides: Sequence[tuple[Build, str, Labeller]]) -> Iterator[_Group]:
    shares: dict[str, tuple[Shares, Shares]] = defaultdict(lambda: ({}, {}))
    sources: dict[str, set[int]] = defaultdict(set)  # nodes of the stage that the second is seen from
    for side, (build, on, label) in enumerate(sides):
        parts = build.parts(on)
        for layer in build.layers:
            for part in parts[layer]:
                key = label(part.source, build.nodes[layer])
                shares[key][side][layer] = shares[key][side].get(layer, 0.0) + part.share
                if part.source is not None and on == sides[1][1]:
                    sources[key].add(part.source)
    return (_Group(key, None, both, sorted(sources[key])) for key, both in shares.items())


def _change(group: _Group, a: Build, b: Build, stat: Stat, drift: float, known: Sequence[bool]) -> Change:
    in_a, in_b = group.shares
    sum_a = _sum(a, in_a, group.key) if known[0] else None
    sum_b = _sum(b, in_b, group.key) if known[1] else None
    found = None if sum_a is None or sum_b is None else noise.difference(sum_a, sum_b, stat, drift)
    return Change(
        group.key,
        group.module,
        tuple(in_a),
        tuple(in_b),
        tuple(group.sources),
        _precision(a, in_a),
        _precision(b, in_b),
        None if sum_a is None else sum_a.ms(stat),
        None if sum_b is None else sum_b.ms(stat),
        *((found.delta_ms, found.noise_ms, found.verdict) if found else (None, None, None)),
    )


def _sum(build: Build, shares: Shares, key: str) -> noise.Sum | None:
    timed = [(build.timings[layer], share) for layer, share in shares.items() if layer in build.timings]
    if key == UNATTRIBUTED:
        timed += [(row, 1.0) for row in build.unmatched]
    elif shares and not timed and (build.unmatched or not all(_is_free(build.nodes[i]) for i in shares)):
        return None  # the profile leaves these layers out, or has them among the rows that matched nothing
    return noise.Sum.of(timed)


def _is_free(node: Node) -> bool:
    return work.is_free_view(node) or ops.node_category(node) in ("bookkeeping", "constant")


def _precision(build: Build, layers: Iterable[int]) -> str | None:
    """That of the layers with the weightiest kind of operation, since a reformat or a Q/DQ has two."""
    by_kind: dict[int, set[str]] = defaultdict(set)
    for i in layers:
        node = build.nodes[i]
        if node.precision:
            category = ops.node_category(node)
            by_kind[0 if category in work.PRODUCTS else ops.CATEGORIES.index(category)].add(node.precision)
    return ", ".join(sorted(by_kind[min(by_kind)])) if by_kind else None


def _rank(change: Change) -> tuple[bool, float]:
    if change.delta_ms is not None:
        return False, -change.delta_ms
    return True, -(change.time_ms_b or change.time_ms_a or 0.0)

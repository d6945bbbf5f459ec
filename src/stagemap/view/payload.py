"""All that the front end draws. js/src/payload.ts has the types. The browser infers no link and no time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import combinations
from typing import Any

from stagemap._helpers.garbage_collection import collector_paused
from stagemap.analysis.compare import comparison
from stagemap.analysis.findings import default_stages, diagnose
from stagemap.analysis.timings import hotspots, source_times
from stagemap.ir.graph import ROOT, UNATTRIBUTED
from stagemap.mapping.links import Row
from stagemap.mapping.relation.differences import differences
from stagemap.view.graphs import Numbering, Sources, stage_data
from stagemap.workspace.document import Annotation, Document
from stagemap.workspace.lineage import Lineage

Json = dict[str, Any]


@collector_paused()
def build_payload(document: Document) -> Json:
    lineage, sources = document.lineage, Sources()
    names, builds = lineage.names, default_stages(lineage)
    downstream = sorted(names, key=lambda name: len(lineage.ancestors(name)))
    return {
        "stages": [stage_data(lineage, name, sources) for name in names],
        **sources.tables(),
        "relations": [_relation(lineage, a, b) for a, b in combinations(downstream, 2)],
        "profiles": [_profile(lineage, name) for name in names if lineage.graphs[name].profile],
        "findings": [finding for name in builds for finding in _findings(lineage, name)],
        "comparisons": [_comparison(lineage, a, b) for a, b in combinations(builds, 2)],
        "annotations": [_annotation(lineage, name, values) for name, values in document.annotations.items()],
        "warnings": [text for name in downstream[1:] for text in lineage.step(name).warnings],
    }


def _relation(lineage: Lineage, a: str, b: str) -> Json:
    source, target = lineage.graphs[a], lineage.graphs[b]

    def changes(row: Row) -> tuple[str, ...]:
        if row.kind != "changed" or row.source is None or row.target is None:
            return ()
        return tuple(differences(source, source.nodes[row.source], target, target.nodes[row.target]))

    verdicts: Numbering[tuple[str, str | None, str | None, tuple[str, ...]]] = Numbering()
    rows = [
        (row.source, row.target, verdicts[row.kind, row.evidence, row.confidence, changes(row)])
        for row in lineage.relation(a, b).rows
    ]
    position = lineage.names.index
    return {"source": position(a), "target": position(b), "verdicts": list(verdicts), "rows": rows}


def _profile(lineage: Lineage, name: str) -> Json:
    graph, root = lineage.graphs[name], lineage.root(name)
    assert graph.profile is not None
    # A build's time is carried back to what it was made from, and never across to another build.
    times = {above: source_times(lineage, name, above) for above in lineage.ancestors(name)[1:]}
    groupings = {by: hotspots(lineage, name, by) for by in ("module", "location", "op")}
    groupings["layer"] = hotspots(lineage, name, "node", name)
    return {
        "stage": lineage.names.index(name),
        "root": lineage.names.index(root),
        "totalMs": graph.profile.total_ms,
        "runs": graph.profile.runs,
        "medians": {graph.index[row.name]: row.median_ms for row in graph.profile.rows},
        "times": {lineage.names.index(stage): ms for stage, ms in (times | {name: graph.times}).items()},
        "hotspots": {
            by: [(row.key, row.time_ms, row.overhead_ms, row.nodes, row.sources) for row in rows]
            for by, rows in groupings.items()
        },
    }


def _findings(lineage: Lineage, name: str) -> Iterator[Json]:
    for finding in diagnose(lineage, name):
        yield {
            "rule": finding.rule,
            "title": finding.title,
            "stage": lineage.names.index(name),
            "nodes": finding.nodes,
            "ms": finding.time_ms,
            "evidence": finding.evidence,
            "advice": finding.advice,
        }


def _comparison(lineage: Lineage, a: str, b: str) -> Json:
    rows = [
        {
            "region": row.key,
            "module": None if row.module in (ROOT, UNATTRIBUTED) else row.module,
            "a": {"nodes": row.nodes_a, "precision": row.precision_a, "ms": row.time_ms_a},
            "b": {"nodes": row.nodes_b, "precision": row.precision_b, "ms": row.time_ms_b},
            "deltaMs": row.delta_ms,
        }
        for row in comparison(lineage, a, b)
    ]
    return {"a": lineage.names.index(a), "b": lineage.names.index(b), "rows": rows}


def _annotation(lineage: Lineage, name: str, annotation: Annotation) -> Json:
    every = (value for values in annotation.values() for value in values.values())
    numeric = not any(isinstance(value, str | bool) for value in every)

    def plain(value: float | str | bool) -> float | str:
        if isinstance(value, str) or not numeric:
            return str(value)
        return value if math.isfinite(value) else str(value).replace("inf", "Infinity").replace("nan", "NaN")

    values = {
        lineage.names.index(stage): {lineage.graphs[stage].index[k]: plain(v) for k, v in own.items()}
        for stage, own in annotation.items()
    }
    return {"name": name, "numeric": numeric, "values": values}

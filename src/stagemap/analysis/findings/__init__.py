"""Diagnoses of a build. A rule is one function in one of this package's modules, and goes by its name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from stagemap.analysis import attribution
from stagemap.analysis.findings import fusion, needless, precision, running
from stagemap.analysis.findings.build import Build, Diagnosis
from stagemap.graph import ROOT, UNATTRIBUTED
from stagemap.tables import table

if TYPE_CHECKING:
    import pandas as pd

    from stagemap.lineage import Lineage

# Work that might be faster is not worth an engineer's attention below this part of the total.
_WORTH_SAYING = 0.01
_COLUMNS = {
    "rule": "text",
    "stage": "text",
    "nodes": "object",
    "module": "text",
    "time_ms": "float",
    "percent": "float",
    "message": "text",
}


class Finding(NamedTuple):
    rule: str
    title: str
    stage: str
    nodes: tuple[int, ...]  # in the file's order
    module: str | None  # where most of the time is
    time_ms: float | None  # at stake, which is not a promised saving
    percent: float | None
    evidence: str
    advice: str
    needless: bool  # the layers need not exist at all
    weight: float  # the part of the stage's time or, without a profile, of its estimated work

    @property
    def message(self) -> str:
        return f"{self.title}: {self.evidence} {self.advice}"


def findings(lineage: Lineage, stage: str | None) -> pd.DataFrame:
    """`diagnose` as a table. Without a stage, for every one that runs."""
    stages = [stage] if stage else default_stages(lineage)
    found = sorted((finding for name in stages for finding in diagnose(lineage, name)), key=_rank)
    names = {name: [node.name for node in lineage.graphs[name].nodes] for name in stages}
    rows = (
        (f.rule, f.stage, [names[f.stage][i] for i in f.nodes], f.module, f.time_ms, f.percent, f.message)
        for f in found
    )
    return table(_COLUMNS, rows)


def default_stages(lineage: Lineage) -> list[str]:
    """The stages whose nodes are what runs. In a source model, nothing has been fused yet."""
    return [name for name in lineage.names if lineage.graphs[name].level >= 2 or lineage.graphs[name].profile]


def diagnose(lineage: Lineage, stage: str) -> list[Finding]:
    """Layers that need not exist, then work that might be faster, each by time."""
    if stage not in default_stages(lineage):
        return []
    return sorted(_apply_rules(Build(lineage, stage)), key=_rank)


def _apply_rules(build: Build) -> Iterator[Finding]:
    free = build.layers
    for claim in needless.RULES:
        diagnosis = claim(build, free)
        if taken := set(diagnosis.layers):
            free = [i for i in free if i not in taken]
            yield _finding(build, claim.__name__, diagnosis, needless=True)
    for rule in (*precision.RULES, *fusion.RULES, *running.RULES):
        diagnosis = rule(build)
        if diagnosis.layers and (
            not build.graph.profile or build.fraction(diagnosis.layers) >= _WORTH_SAYING
        ):
            yield _finding(build, rule.__name__, diagnosis)
    for caveat in running.ALWAYS:
        if remark := caveat(build):
            yield _finding(build, caveat.__name__, remark)


def _finding(build: Build, rule: str, diagnosis: Diagnosis, *, needless: bool = False) -> Finding:
    graph, layers = build.graph, sorted(diagnosis.layers)
    timed = [graph.times[i] for i in layers if i in graph.times]
    time_ms = sum(timed) + diagnosis.extra_ms if timed or diagnosis.extra_ms else None
    total = graph.profile.total_ms if graph.profile else None
    percent = 100 * time_ms / total if time_ms is not None and total else None
    modules = _modules(build, layers)
    scope = f"{len(layers)} layer{'s' * (len(layers) != 1)}"
    if time_ms is not None and percent is not None:
        scope += f", {time_ms:.3g} ms ({percent:.3g}%)"
    if named := [module for module in modules if module not in (ROOT, UNATTRIBUTED)]:
        scope += f", in {', '.join(named[:3])}" + (f" and {len(named) - 3} more" if len(named) > 3 else "")
    return Finding(
        rule=rule,
        title=diagnosis.title,
        stage=build.stage,
        nodes=tuple(layers),
        module=(named or modules or [UNATTRIBUTED])[0],
        time_ms=time_ms,
        percent=percent,
        evidence=f"{scope}. {diagnosis.evidence}" if layers else diagnosis.evidence,
        advice=diagnosis.advice,
        needless=needless,
        weight=build.fraction(layers),
    )


def _modules(build: Build, layers: list[int]) -> list[str]:
    """The source modules that these layers belong to, costliest first."""
    origins = build.lineage.origins(build.stage)
    weights: dict[str, float] = defaultdict(float)
    for i in layers:
        weights[attribution.shorten(origins[i].module)] += build.weight(i)
    return sorted(weights, key=lambda module: -weights[module])


def _rank(finding: Finding) -> tuple[bool, bool, float]:
    untimed = finding.time_ms is None
    return not finding.needless, untimed, -(finding.weight if finding.time_ms is None else finding.time_ms)

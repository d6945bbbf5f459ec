"""Diagnoses of a build. A rule is one function in one of this package's modules, and goes by its name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

from stagemap._helpers.dataframes import table
from stagemap.analysis.findings import fusion, needless, precision, running
from stagemap.analysis.findings.build import Build, Diagnosis
from stagemap.errors import warn
from stagemap.ir import work
from stagemap.ir.graph import ROOT

if TYPE_CHECKING:
    import pandas as pd

    from stagemap.workspace.lineage import Lineage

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


class Tier(IntEnum):
    NEEDLESS = 0  # layers that need not exist
    SLOW = 1  # work that might be faster
    CAVEAT = 2  # how far the files can be believed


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
    tier: Tier
    weight: float  # the part of the stage's time or, without a profile, of its estimated work

    @property
    def message(self) -> str:
        return f"{self.title}: {self.evidence} {self.advice}"


def findings(lineage: Lineage, stage: str | None) -> pd.DataFrame:
    """`diagnose` as a table. Without a stage, for every one that runs."""
    asked = [stage] if stage else lineage.names
    stages = [name for name in default_stages(lineage) if name in asked]
    if asked and not stages:
        # An empty table alone would read as a clean bill of health.
        warn(
            f"Nothing was checked in {', '.join(lineage.graphs[name].file.name for name in asked)}. Findings "
            "are about what runs: give an engine's layers, or a model with its profile."
        )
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
    """For one of `default_stages`: layers that need not exist, then work that might be faster, by time."""
    return sorted(_apply_rules(Build(lineage, stage)), key=_rank)


def _apply_rules(build: Build) -> Iterator[Finding]:
    free = build.layers
    for claim in needless.RULES:
        diagnosis = claim(build, free)
        if taken := set(diagnosis.layers):
            free = [i for i in free if i not in taken]
            yield _finding(build, claim.__name__, diagnosis, Tier.NEEDLESS)
    for rule in (*precision.RULES, *fusion.RULES, *running.RULES):
        diagnosis = rule(build)
        slight = (
            build.graph.times.keys() >= set(diagnosis.layers)
            and build.fraction(diagnosis.layers) < _WORTH_SAYING
        )
        if not slight:
            yield _finding(build, rule.__name__, diagnosis, Tier.SLOW)
    for caveat in running.CAVEATS:
        if remark := caveat(build):
            yield _finding(build, caveat.__name__, remark, Tier.CAVEAT)


def _finding(build: Build, rule: str, diagnosis: Diagnosis, tier: Tier) -> Finding:
    graph, layers = build.graph, sorted(diagnosis.layers)
    timed = [graph.times[i] for i in layers if i in graph.times]
    time_ms = sum(timed) + diagnosis.extra_ms if timed or diagnosis.extra_ms else None
    percent = 100 * time_ms / build.total if time_ms is not None and build.total else None
    modules = _modules(build, layers)
    scope = f"{len(layers)} layer{'s' * (len(layers) != 1)}"
    if percent is not None:
        scope += f", {time_ms:.3g} ms ({percent:.3g}%)"
    if modules:
        scope += f", in {', '.join(modules[:3])}" + (f" and {len(modules) - 3} more" if modules[3:] else "")
    return Finding(
        rule=rule,
        title=diagnosis.title,
        stage=build.stage,
        nodes=tuple(layers),
        module=modules[0] if modules and tier != Tier.CAVEAT else ROOT,
        time_ms=time_ms,
        percent=percent,
        evidence=diagnosis.evidence if tier == Tier.CAVEAT else f"{scope}. {diagnosis.evidence}",
        advice=diagnosis.advice,
        tier=tier,
        weight=build.fraction(layers),
    )


def _modules(build: Build, layers: list[int]) -> list[str]:
    """The source modules of these layers, costliest first. One that has none goes by the layer it feeds."""
    origins = build.lineage.origins(build.stage)
    weights: dict[str, float] = defaultdict(float)
    for i in layers:
        module = origins[i].module
        if module is None and build.category[i] not in work.PRODUCTS:
            module = next((origins[near].module for near in build.after(i)), None)
        if module:
            weights[module] += build.weight(i)
    return sorted(weights, key=lambda module: -weights[module])


def _rank(finding: Finding) -> tuple[Tier, bool, float]:
    untimed = finding.time_ms is None
    return finding.tier, untimed, -(finding.weight if finding.time_ms is None else finding.time_ms)

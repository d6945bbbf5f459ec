"""Diagnoses of a build.

A rule is one function, and goes by its name. Those here hold for any tool. A tool's own rules and its
wording are in its folder, as `ir/build.py` describes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from stagemap._helpers.dataframes import table
from stagemap.analysis import attribution, builds
from stagemap.analysis.builds import stages_of
from stagemap.analysis.findings import caveats, fusion, needless, precision, running
from stagemap.analysis.findings.finding import COLUMNS, place
from stagemap.analysis.findings.finding import Finding as Finding
from stagemap.analysis.sizes import as_timed
from stagemap.document.lineage import Lineage
from stagemap.errors import warn
from stagemap.ir.build import Advice, Build, Diagnosis, Rule, Tier
from stagemap.ir.graph import ROOT, Graph
from stagemap.tools import registry

if TYPE_CHECKING:
    import pandas as pd


# Work that might be faster is not worth an engineer's attention below this part of the total.
_WORTH_SAYING = 0.01
_SURE = 0.75  # the probability of a layer's links, below which no rule reasons from its sources
RULES = (
    *(Rule(check, Tier.NEEDLESS) for check in needless.RULES),
    *(Rule(check, Tier.SLOW) for check in (*precision.RULES, *fusion.RULES, *running.RULES)),
    *(Rule(check, Tier.UNEXPLAINED) for check in running.LAST_RESORTS),
    *(Rule(check, Tier.CAVEAT) for check in caveats.RULES),
)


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
    found = sorted((finding for name in stages for finding in diagnose(lineage, name)), key=lambda f: f.rank)
    rows = []
    for f in found:
        nodes = [lineage.graphs[f.stage].nodes[i].name for i in f.nodes]
        rows.append((f.rule, f.stage, nodes, f.module, f.time_ms, f.percent, f.message, f.location))
    return table(COLUMNS, rows)


def default_stages(lineage: Lineage) -> list[str]:
    """The stages whose nodes are what runs. In a source model, nothing has been fused yet."""
    return [name for name in lineage.names if lineage.graphs[name].level >= 2 or lineage.graphs[name].profile]


def diagnose(lineage: Lineage, stage: str) -> list[Finding]:
    """For one of `default_stages`: the most valuable first."""
    timed = builds.Build(lineage, [stage])
    build = _build(timed)
    shortened = lineage.source_names.in_text  # rules read the graph, whose paths are whole
    found = (_finding(build, timed, rule, diagnosis) for rule, diagnosis in _apply_rules(build))
    return [
        f._replace(location=f.location and shortened(f.location), observed=shortened(f.observed))
        for f in sorted(found, key=lambda f: f.rank)
    ]


def _build(timed: builds.Build) -> Build:
    lineage, stage = timed.lineage, timed.stages[0]
    graph, parent = as_timed(lineage, stage), lineage.parents[stage]
    advice, active, gap = _advice(graph), timed.layers, timed.gap
    if not parent or lineage.graphs[parent].level >= 2:  # another build is no source
        return Build(graph, advice, active, gap, None, [()] * len(graph.nodes))
    sources = list(map(_sure_sources, attribution.parts(lineage, parent, stage)))
    others = (lineage.graphs[name].profile for name in stages_of(lineage, stage)[1:])
    elsewhere_ms = sum(profile.total_ms or 0 for profile in others if profile)
    source, left_behind = lineage.graphs[parent], _left_behind(lineage, stage)
    return Build(graph, advice, active, gap, source, sources, left_behind, elsewhere_ms)


def _sure_sources(parts: list[attribution.Part]) -> list[int]:
    own = sorted((part for part in parts if not part.overhead), key=lambda part: -part.share)
    doubt = sum(part.share * (1 - part.probability) for part in own if part.probability is not None)
    return [part.source for part in own if part.source is not None] if doubt <= 1 - _SURE else []


def _left_behind(lineage: Lineage, stage: str) -> list[int]:
    """The source nodes that none of a build's engines took. They are reported once, with the first."""
    engines = sorted(stages_of(lineage, stage), key=lineage.names.index)
    if stage != engines[0]:
        return []
    left = ({i for i, why in lineage.step(name).removed.items() if why == "fallback"} for name in engines)
    return sorted(set.intersection(*left))


def _advice(graph: Graph) -> Advice:
    """That of the tool that made the graph or else, as for a source model, of the tool that timed it."""
    timed_by = registry.named(graph.run.tool or "") if graph.profile else registry.NO_TOOL
    return registry.tool_of(graph).advice or timed_by.advice or Advice()


def _apply_rules(build: Build) -> Iterator[tuple[Rule, Diagnosis]]:
    neutral = (rule for rule in RULES if rule.check.__name__ not in build.advice.skips)
    for rule in sorted((*build.advice.rules, *neutral), key=lambda rule: rule.tier):
        answer = rule.check(build)
        for diagnosis in [answer] if isinstance(answer, Diagnosis) else list(answer or ()):
            if rule.tier == Tier.NEEDLESS:
                taken = set(diagnosis.layers)
                build.unclaimed = [i for i in build.unclaimed if i not in taken]
            if diagnosis.always or _worth_saying(build, rule.tier, diagnosis.layers):
                build.explained.update(diagnosis.layers)
                remedy = build.advice.wording.get(rule.check.__name__)
                advice = remedy(build, diagnosis.layers) if callable(remedy) else remedy
                yield rule, diagnosis._replace(advice=advice or diagnosis.advice)


def _worth_saying(build: Build, tier: Tier, layers: Sequence[int]) -> bool:
    timed = build.is_timed and all(i in build.times for i in layers)
    return bool(layers) and (tier != Tier.SLOW or not timed or build.fraction(layers) >= _WORTH_SAYING)


def _finding(build: Build, whole: builds.Build, rule: Rule, diagnosis: Diagnosis) -> Finding:
    layers, rows = sorted(diagnosis.layers), build.rows
    # A launch is not the layer's time, but the host does stand still for a copy from its own memory.
    timed = [
        rows[i].ms(build.stat)
        for i in layers
        if i in rows and (rows[i].measures != "launch" or build.traits[i].transfer)
    ]
    time_ms = sum(timed) + diagnosis.extra_ms if timed or diagnosis.extra_ms else None
    percent = None if time_ms is None else diagnosis.percent or build.percent(time_ms)
    time_ms = time_ms if build.in_ms else None
    where = place(whole, {i: build.weight(i) for i in layers}) if layers else None
    return Finding(
        rule=rule.check.__name__,
        title=diagnosis.title,
        stage=whole.stages[0],
        nodes=tuple(layers),
        module=diagnosis.module or (where.module if where else ROOT),
        location=diagnosis.location or (where.location if where else None),
        time_ms=time_ms,
        percent=percent,
        where=where.words if where else "",
        observed=diagnosis.evidence,
        advice=diagnosis.advice,
        tier=rule.tier,
        weight=build.fraction(layers),
    )

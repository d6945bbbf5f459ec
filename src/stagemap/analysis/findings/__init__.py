"""Diagnoses of a build.

A rule is one function, and goes by its name. Those here hold for any tool. A tool's own rules and its
wording are in its folder, as `ir/build.py` describes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from stagemap._helpers.dataframes import table
from stagemap.analysis import attribution, builds
from stagemap.analysis.builds import stages_of
from stagemap.analysis.findings import caveats, fusion, needless, precision, running
from stagemap.analysis.sizes import as_timed
from stagemap.document.lineage import Lineage
from stagemap.errors import warn
from stagemap.ir import stacks, work
from stagemap.ir.build import Advice, Build, Diagnosis, Rule, Tier, counted
from stagemap.ir.graph import ROOT, Graph
from stagemap.ir.origins import Origin
from stagemap.tools import registry

if TYPE_CHECKING:
    import pandas as pd


# Work that might be faster is not worth an engineer's attention below this part of the total.
_WORTH_SAYING = 0.01
# Findings with this percentage of the time stand first, and those with less than the second last.
_LARGE, _SMALL = 10, 2
_SURE = 0.75  # the probability of a layer's links, below which no rule reasons from its sources
_COLUMNS = {
    "rule": "text",
    "stage": "text",
    "nodes": "object",
    "module": "text",
    "time_ms": "float",
    "percent": "float",
    "message": "text",
    "location": "text",
}
RULES = (
    *(Rule(check, Tier.NEEDLESS) for check in needless.RULES),
    *(Rule(check, Tier.SLOW) for check in (*precision.RULES, *fusion.RULES, *running.RULES)),
    *(Rule(check, Tier.UNEXPLAINED) for check in running.LAST_RESORTS),
    *(Rule(check, Tier.CAVEAT) for check in caveats.RULES),
)


class Finding(NamedTuple):
    rule: str
    title: str
    stage: str
    nodes: tuple[int, ...]  # in the file's order
    module: str | None  # where most of the time is
    location: str | None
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
    rows = []
    for f in found:
        nodes = [lineage.graphs[f.stage].nodes[i].name for i in f.nodes]
        rows.append((f.rule, f.stage, nodes, f.module, f.time_ms, f.percent, f.message, f.location))
    return table(_COLUMNS, rows)


def default_stages(lineage: Lineage) -> list[str]:
    """The stages whose nodes are what runs. In a source model, nothing has been fused yet."""
    return [name for name in lineage.names if lineage.graphs[name].level >= 2 or lineage.graphs[name].profile]


def diagnose(lineage: Lineage, stage: str) -> list[Finding]:
    """For one of `default_stages`: the weightiest first."""
    build, origins = _build(lineage, stage), lineage.origins(stage)
    shortened = lineage.source_names.in_text  # rules read the graph, whose paths are whole
    found = (_finding(build, stage, origins, rule, diagnosis) for rule, diagnosis in _apply_rules(build))
    return [
        f._replace(location=f.location and shortened(f.location), evidence=shortened(f.evidence))
        for f in sorted(found, key=_rank)
    ]


def _build(lineage: Lineage, stage: str) -> Build:
    graph, parent = as_timed(lineage, stage), lineage.parents[stage]
    timed = builds.Build(lineage, [stage])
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


def _finding(build: Build, stage: str, origins: list[Origin], rule: Rule, diagnosis: Diagnosis) -> Finding:
    layers, rows = sorted(diagnosis.layers), build.rows
    # A launch is not the layer's time, but the host does stand still for a copy from its own memory.
    timed = [
        rows[i].ms(build.stat)
        for i in layers
        if i in rows and (rows[i].measures != "launch" or build.traits[i].transfer)
    ]
    time_ms = sum(timed) + diagnosis.extra_ms if timed or diagnosis.extra_ms else None
    percent = None if time_ms is None else build.percent(time_ms)
    time_ms = time_ms if build.in_ms else None
    modules, locations = _places(build, origins, layers)
    scope = counted(len(layers), "layer")
    if time_ms is not None:
        scope += f", {time_ms:.3g} ms" + ("" if percent is None else f" ({percent:.3g}%)")
    elif percent is not None:
        scope += f", {percent:.3g}%"
    if modules:
        scope += f", in {', '.join(modules[:3])}" + (f" and {len(modules) - 3} more" if modules[3:] else "")
    placed = layers and rule.tier != Tier.CAVEAT
    return Finding(
        rule=rule.check.__name__,
        title=diagnosis.title,
        stage=stage,
        nodes=tuple(layers),
        module=diagnosis.module or (modules[0] if modules and placed else ROOT),
        location=diagnosis.location or (locations[0] if locations and placed else None),
        time_ms=time_ms,
        percent=percent,
        evidence=f"{scope}. {diagnosis.evidence}" if placed else diagnosis.evidence,
        advice=diagnosis.advice,
        tier=rule.tier,
        weight=build.fraction(layers),
    )


def _places(build: Build, origins: list[Origin], layers: list[int]) -> tuple[list[str], list[str]]:
    """The layers' modules and source lines, costliest first. One that has none goes by the layer it feeds."""
    modules: dict[str, float] = defaultdict(float)
    lines: dict[str, float] = defaultdict(float)
    for i in layers:
        origin = origins[i]
        if origin.module is None and not origin.stack and build.category[i] not in work.PRODUCTS:
            origin = next((origins[near] for near in build.after(i)), origin)
        for weights, place in ((modules, origin.module), (lines, stacks.location(origin.stack))):
            if place:
                weights[place] += build.weight(i)
    return sorted(modules, key=lambda m: -modules[m]), sorted(lines, key=lambda line: -lines[line])


def _rank(finding: Finding) -> tuple[int, Tier, bool, float]:
    """Within each band of size, a sure saving comes before a likely one, and that before a remark."""
    percent = finding.percent
    if percent is None:
        band = 3 if finding.tier == Tier.CAVEAT else 1
    elif percent < _SMALL:
        band = 2
    elif finding.tier == Tier.UNEXPLAINED:  # several ordinary layers together are no news
        band = 0 if percent >= _LARGE * len(finding.nodes) else 1
    else:
        band = 0 if percent >= _LARGE and finding.tier != Tier.CAVEAT else 1
    untimed = finding.time_ms is None
    return band, finding.tier, untimed, -(finding.weight if finding.time_ms is None else finding.time_ms)

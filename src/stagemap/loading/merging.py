"""Merge a profile, a log or a benchmark into the stage that it describes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from stagemap.errors import StagemapError, warn
from stagemap.ir.profile import Profile
from stagemap.ir.run import Run
from stagemap.loading import entries as names
from stagemap.loading.entries import Entry
from stagemap.loading.join import Join, detached, join

# A log or a graph's own file gives times to the microsecond, and may average them in another way.
_COARSE_MS, _COARSE = 0.001, 0.01
_FAR_OFF = 30  # times: no profiler's overhead, and no gap between layers, is that large


def attach(entry: Entry, stage: Entry, found: Join) -> None:
    """Give the stage the entry's profile. Of one measurement that is given twice, the exported rows stay."""
    old, is_same = stage.stage, is_repeat(entry, found.profile, stage)
    # A latency belongs to the times that it came with, so it goes when they are replaced.
    logged = old.logged.of_build() if old.profile and not is_same else old.logged
    if found.profile.assumes_ms:
        _check_unit(found.profile, logged)
    if not (entry.is_log and is_same):
        stage.graph = replace(found.timed_graph(), logged=logged)
    if entry.graph:
        _take_details(entry, stage)
    elif entry.is_log:
        stage.graph = replace(stage.stage, logged=logged.updated(found.profile.run))
    entry.attached_to = stage


def is_repeat(entry: Entry, profile: Profile, stage: Entry) -> bool:
    """Whether the profile is the measurement that the stage has, as a build both prints and exports it."""
    old = stage.stage.profile
    if old is None:
        return False
    match = join(stage.stage, profile).match
    ours = {row.name: row.time_ms for row in old.rows}
    theirs = {match.graph.nodes[i].name: row.time_ms for i, row in match.timed.items()}
    pairs = [(ours.get(name, 0.0), theirs.get(name, 0.0)) for name in ours.keys() | theirs.keys()]
    if (
        entry.is_log
        or old.file is stage.stage.file
        or old.run.latency == stage.stage.logged.latency is not None
    ):
        is_close = math.isclose(sum(ours.values()), sum(theirs.values()), rel_tol=_COARSE)
        return is_close and all(math.isclose(a, b, rel_tol=_COARSE, abs_tol=_COARSE_MS) for a, b in pairs)
    return all(a == b for a, b in pairs)


def repeated_by(log: Entry, entries: Sequence[Entry]) -> list[Entry]:
    """The other sources whose graph a log lists again."""
    if not (log.is_log and log.graph) or log.is_loaded or log.name or log.given_with:
        return []
    if log.folder is None and not (log.graph.profile or log.graph.logged.latency):
        return []  # it has nothing to give, so the user means it as a stage
    earlier = entries[: entries.index(log)]
    return [
        other
        for other in entries
        if other.is_stage and other.file is not log.file and log.folder in (None, other.folder)
        if not other.is_log or (other in earlier and log.folder and names.has_same_stem(log, other))
        if other.name or not (other.is_loaded and other.stage.profile)  # a saved result is complete
        if not other.stage.about.from_profile and not names.name_other_precisions(log, other)
        if not (log.folder and names.named_apart(log, other)) and is_same_engine(log, other)
    ]


def is_same_engine(entry: Entry, stage: Entry) -> bool:
    log, graph = entry.stage, stage.stage
    if log.dialect != graph.dialect or graph.level < log.level:
        return False
    if log.index.keys() != graph.index.keys():  # a log may show a region as one layer, but time its kernels
        return bool(entry.profile and not (found := join(graph, entry.profile)).doubt and not found.strays)
    # Two builds may give their layers the same names.
    ours = (
        (log.outputs_of(node), graph.outputs_of(graph.nodes[graph.index[node.name]])) for node in log.nodes
    )
    types = ((a[0].dtype, b[0].dtype) for a, b in ours if a and b)
    return all(a == b or None in (a, b) for a, b in types)


def adds_to(log: Entry, stage: Entry) -> bool:
    """Whether the stage can take the log in and lose nothing."""
    if conflict(log.stage.logged, stage):
        return False
    return not (log.profile and stage.stage.profile) or is_repeat(log, log.profile, stage)


def merge_log(log: Entry, stage: Entry) -> None:
    if log.profile:
        attach(log, stage, join(stage.stage, log.profile))
    else:
        _take_details(log, stage)
        log.attached_to = stage


def _take_details(log: Entry, stage: Entry) -> None:
    graph, fuller = stage.stage, log.stage
    if fuller.tensors and not graph.tensors and graph.index.keys() == fuller.index.keys():
        # A verbose log knows the tensors that a list of names lacks.
        graph = replace(
            fuller, file=graph.file, profile=graph.profile, logged=graph.logged, about=graph.about
        )
    stage.graph = replace(graph, logged=graph.logged.updated(fuller.logged))
    stage.described = stage.described or log.described


def conflict(run: Run, stage: Entry, tolerance: float = 0.001) -> str | None:
    """Why a log's or a benchmark's run is not the stage's, worded to follow "it"."""
    own = stage.stage.logged
    for what, ours, theirs in (("on", own.device, run.device), ("with", own.shapes, run.shapes)):
        if ours and theirs and ours != theirs and own.tool == run.tool:
            return f"ran {what} {theirs[:80]}, where {stage.label} ran {what} {ours[:80]}"
    ours_ms, theirs_ms = (each.benchmark and each.benchmark.mean_ms for each in (stage.stage.run, run))
    if ours_ms and theirs_ms and not math.isclose(ours_ms, theirs_ms, rel_tol=tolerance):
        return f"has a latency of {theirs_ms:.4g} ms, where {stage.label} has one of {ours_ms:.4g} ms already"
    return None


def add_benchmark(entry: Entry, stage: Entry, benchmark: Profile, *, replaces: bool) -> None:
    """Unless it `replaces` what the stage knows, it only adds to that."""
    graph, profile = stage.stage, stage.stage.profile
    run = benchmark.run if replaces or not graph.run.benchmark else replace(benchmark.run, latency=None)
    if profile and profile.assumes_ms:
        _check_unit(profile, run)
    if profile and (profile.other_shapes or profile.run.benchmark):  # it holds for this kind of run only
        own = profile.run.updated(replace(run, tool=None, shapes=None))
        kinds = [
            replace(kind, run=own) if kind.run.shapes == own.shapes else kind for kind in profile.other_shapes
        ]
        graph = replace(graph, profile=replace(profile, run=own, other_shapes=kinds))
    else:
        graph = replace(graph, logged=graph.logged.updated(run))
    stage.graph, entry.attached_to = graph.told(warnings=(*graph.about.warnings, *benchmark.warnings)), stage


def _check_unit(profile: Profile, run: Run) -> None:
    if run.latency_ms and not 1 / _FAR_OFF < profile.total / run.latency_ms < _FAR_OFF:
        raise StagemapError(
            f"{profile.file.name} names no unit, and its times are not milliseconds: they add up to "
            f"{profile.total:.4g}, but an inference takes {run.latency_ms:.4g} ms. Give them in "
            "milliseconds, or as a table whose column says the unit, such as time_s or time_us."
        )


def complete_schedules(entries: Sequence[Entry]) -> None:
    """A graph that arrives after its profile takes the place of the stage that the profile made."""
    earlier = [
        e for e in entries if e.is_stage and e.is_loaded and e.stage.about.from_profile and e.stage.profile
    ]
    for entry in entries:
        if not entry.is_stage or entry.is_loaded or entry.stage.profile or not entry.is_built:
            continue
        joins = {
            stage: found
            for stage in earlier
            if stage.stage.about.from_profile and not names.name_other_precisions(entry, stage)
            if not (found := join(entry.stage, detached(stage.stage))).doubt
        }
        if stage := next(iter(joins)) if len(joins) == 1 else names.named_alike(entry, list(joins)):
            timed = joins[stage].timed_graph()
            stage.graph = replace(timed, logged=stage.stage.logged.updated(timed.logged))
            stage.file, stage.described, stage.name = entry.file, entry.described, entry.name or stage.name
            stage.is_loaded, entry.attached_to = False, stage
        elif joins:
            warn(
                f"The timings of {' and '.join(stage.label for stage in list(joins)[:5])} fit "
                f"{entry.file.name} equally well, so it gets neither. Give it one with set_profile(stage, "
                "profile)."
            )


def with_described(stages: list[Entry]) -> list[Entry]:
    """The stages, and before each the model that its log describes, unless a file of that format is given."""
    given = {stage.stage.format for stage in stages}
    outlines = set()
    result = []
    for stage in stages:
        model = stage.described
        if model and model.format not in given:
            outline = tuple((node.name, node.op, node.inputs, node.precision) for node in model.nodes)
            if outline not in outlines:  # two builds of one model hang off one stage
                outlines.add(outline)
                result.append(Entry(model.file, model, folder=stage.folder))
        result.append(stage)
    return result

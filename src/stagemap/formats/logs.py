"""Sources that tell more of a build that another file holds: logs, and the results of benchmarks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from stagemap.errors import StagemapError, warn
from stagemap.formats.entries import Entry, closeness, named_alike
from stagemap.formats.profiles import fit
from stagemap.formats.reading import Reading
from stagemap.formats.registry import format_of, profiler_of
from stagemap.ir.graph import Graph

# Facts that describe how one file lists a graph, and so do not carry over to another file's copy of it.
_OF_THE_FILE = frozenset(
    {"names_only", "closed_regions", "bindings", "from_profile", "unordered", "sorted_by", fit.WARNINGS}
)


def merge_logs(entries: Sequence[Entry]) -> None:
    """A log that lists the graph of another source is no stage: it gives that stage its timings and facts."""
    for position, entry in enumerate(entries):
        if entry.reading.graph is None or (entry.is_loaded and not entry.given_with):
            continue
        if entry.given_with:
            if not _is_build_of(entry, entry.given_with):
                _merge(entry, entry.given_with)
        elif entry.is_listed and entry.reading.logged:
            before = entries[position - 1]
            if position and before.is_stage and before.is_listed and _only_times(entry, before):
                _merge(entry, before)
        elif not entry.is_listed and not entry.name and (entry.reading.logged or entry.reading.is_log):
            _merge_unlisted(entry, entries)


def _merge_unlisted(entry: Entry, entries: Sequence[Entry]) -> None:
    others = [other for other in entries if other.is_stage and other is not entry]
    if entry.folder:
        # A folder holds both what a build printed and what it exported.
        same = [other for other in others if other.folder == entry.folder and _repeats(entry, other)]
        exported = [other for other in same if not other.reading.is_log]
        same = exported or [other for other in same if closeness(entry, other) == 1]
    else:
        same = [other for other in others if entry.reading.logged and _only_times(entry, other)]
    stage = same[0] if len(same) == 1 else named_alike(entry, same)
    if stage and entry.folder:
        # The exported profile has more digits than the printed one, so the log's rows are the last resort.
        has_profile = stage.is_timed or any(_is_profile_of(other, stage) for other in entries)
        _merge(entry, stage, with_rows=not has_profile)
    elif stage:
        _merge(entry, stage)


def _is_build_of(log: Entry, model: Entry) -> bool:
    """Whether a log that is given as a model's profile times the layers that were made of it instead."""
    if model.is_built or log.must_join or not (log.reading.logged and log.timings.rows):
        return False
    return not fit.fit_of(model.graph, log.timings).is_whole


def _only_times(log: Entry, stage: Entry) -> bool:
    alike = stage.graph.dialect == log.graph.dialect and not stage.is_timed and not stage.is_schedule
    return alike and fit.fit_of(stage.graph, log.timings).is_same_build


def _repeats(log: Entry, stage: Entry) -> bool:
    """Whether the log lists the stage's graph, and is not named for another build with the same layers."""
    a, b = set(log.words), set(stage.words)
    is_alike = log.graph.dialect == stage.graph.dialect and not (a - b and b - a)
    return is_alike and log.graph.index.keys() == stage.graph.index.keys()


def _is_profile_of(entry: Entry, stage: Entry) -> bool:
    is_near = entry.reading.profile and entry.folder == stage.folder and closeness(entry, stage) == 1
    return bool(is_near and entry.timings.rows and fit.fit_of(stage.graph, entry.timings).is_same_build)


def _merge(log: Entry, stage: Entry, *, with_rows: bool = True) -> None:
    graph, fuller = stage.graph, log.graph
    profile = log.reading.logged or (fit.detached(fuller) if fuller.profile else None)
    if log.given_with and profile is None:
        raise StagemapError(
            f"{fuller.file.name} is given as a profile, but holds a graph and no per-layer timings. "
            "The order is (graph, profile)."
        )
    if graph.index.keys() == fuller.index.keys():
        if fuller.tensors and not graph.tensors:  # a verbose log knows the tensors that a list of names lacks
            graph = with_run_facts(replace(fuller, file=graph.file, profile=graph.profile), graph)
        else:
            graph = with_run_facts(graph, fuller)
    graph = replace(graph, facts=fit.with_warnings(graph.facts, log.reading.warnings))
    if profile and profile.rows and with_rows:
        graph = fit.timed(graph, profile)
        stage.reading.logged = None
    elif profile:
        graph = replace(graph, facts={**graph.facts, **profile.facts})
    stage.reading.graph = graph
    stage.reading.described = stage.reading.described or log.reading.described
    log.went_to = stage


def with_run_facts(graph: Graph, other: Graph) -> Graph:
    """The graph with what another copy of it says of the build and its runs, such as device and latency."""
    told = {key: value for key, value in other.facts.items() if key not in _OF_THE_FILE}
    return replace(graph, facts={**told, **graph.facts})


def place_benchmarks(entries: Sequence[Entry]) -> None:
    """A source with a latency and no layers gives its facts to the build that it measured."""
    for position, entry in enumerate(entries):
        if entry.reading.graph is not None or entry.went_to:
            continue
        stages = [other for other in entries if other.is_stage and _may_have_measured(entry, other)]
        before = [other for other in entries[:position] if other in stages and other.is_listed]
        stage = entry.given_with or (before[-1] if before and entry.is_listed else _only(entry, stages))
        if stage:
            facts = fit.with_warnings({**stage.graph.facts, **entry.timings.facts}, entry.reading.warnings)
            stage.reading.graph, entry.went_to = replace(stage.graph, facts=facts), stage
        elif not entry.folder:
            raise _unplaced(entry, stages)
        elif stages:
            warn(f"{entry.file.name} is left out, since its name does not tell which build it measured.")


def _may_have_measured(entry: Entry, stage: Entry) -> bool:
    tool = profiler_of(entry.timings)
    is_run = format_of(stage.graph) is tool if tool.profilers and stage.is_built else stage.is_built
    if stage.graph.profile and not stage.is_built:
        is_run = not tool.profilers or profiler_of(stage.graph.profile) is tool
    return is_run and entry.folder in (None, stage.folder)


def _only(entry: Entry, stages: list[Entry]) -> Entry | None:
    twins = [stage for stage in stages if closeness(entry, stage) == 1]
    found = twins or stages
    return found[0] if len(found) == 1 else named_alike(entry, found)


def _unplaced(entry: Entry, stages: list[Entry]) -> StagemapError:
    what = f"{entry.file.name} times whole inferences, with neither layers nor timings for them"
    if stages:
        return StagemapError(
            f"{what}, and may be of {' or '.join(stage.label for stage in stages[:5])}. Put it right after "
            "its build, or name the stage, as in add(log, name='fp16')."
        )
    return StagemapError(f"{what}. Pass it after the layers or the profile of the build that it measured.")


def with_described(stages: list[Entry]) -> list[Entry]:
    """The stages, and before each the model that its log describes, unless a file of that format is given."""
    given = {stage.graph.format for stage in stages}
    outlines = set()
    result = []
    for stage in stages:
        model = stage.reading.described
        if model and model.format not in given:
            outline = tuple((node.name, node.op, node.inputs, node.precision) for node in model.nodes)
            if outline not in outlines:  # two builds of one model hang off one stage
                outlines.add(outline)
                result.append(Entry(Reading(model), folder=stage.folder))
        result.append(stage)
    return result

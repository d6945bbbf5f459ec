"""Which stage each profile belongs to, and when it is a stage itself.

A profile goes to the stage whose nodes its rows name. Between stages that fit equally, the files' names
decide, then the order in which the user gave them, then which has no timings yet. What is still in doubt
is asked about, and never guessed: times on the wrong build look just as right.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from stagemap.errors import StagemapError, warn
from stagemap.formats import logs
from stagemap.formats.entries import Entry, closeness, find_words, named_alike
from stagemap.formats.profiles import fit, schedule
from stagemap.formats.profiles.fit import Fit, fit_of
from stagemap.formats.reading import Reading
from stagemap.formats.registry import format_of, profiler_of
from stagemap.ir.graph import Graph
from stagemap.ir.profile import Profile

_AS_GOOD = 0.02  # the difference between two shares that does not make one fit the better
_OWN_STAGE = " To make it a stage of its own, give it a name: add(profile, name='other')."


def stages_of(entries: Sequence[Entry]) -> list[Entry]:
    """The entries that are stages, with their timings. Every other one has `went_to` set."""
    entries = list(entries)
    find_words(entries)
    logs.merge_logs(entries)
    for entry in entries:
        if entry.is_stage and not entry.is_loaded:
            _finish_reading(entry)
    _Placing(entries).run()
    _complete_schedules(entries)
    logs.place_benchmarks(entries)
    stages = logs.with_described([entry for entry in entries if entry.is_stage])
    for stage in stages:
        if not stage.is_loaded:
            _warn_of_doubts(stage.graph)
    return stages


def _finish_reading(entry: Entry) -> None:
    reading = entry.reading
    entry.graph.facts = fit.with_warnings(entry.graph.facts, reading.warnings)
    if reading.logged:
        graph = entry.graph
        if reading.logged.rows:
            reading.graph = fit.joined(graph, reading.logged)
        else:
            reading.graph = replace(graph, facts={**graph.facts, **reading.logged.facts})
        reading.logged = None


def _warn_of_doubts(graph: Graph) -> None:
    doubts = [schedule.order_doubt(graph), schedule.nesting_doubt(graph), *format_of(graph).doubts(graph)]
    if graph.facts.get(schedule.FROM_PROFILE):
        doubts = [" ".join(filter(None, doubts))]  # all have one remedy, which is better files
    graph.facts = fit.with_warnings(graph.facts, filter(None, doubts))


class _Placing:
    def __init__(self, entries: list[Entry]) -> None:
        self._entries = entries
        self._positions = {entry: i for i, entry in enumerate(entries)}
        self._stages = [entry for entry in entries if entry.is_stage]
        waiting = [e for e in entries if e.reading.graph is None and not e.went_to and e.timings.rows]
        self._fits = {entry: self._fits_of(entry) for entry in waiting}
        named = (self._best(entry) for entry in waiting if entry.name and not entry.given_with)
        self._named_for = Counter(best[0] for best in named if len(best) == 1)

    def run(self) -> None:
        # A profile that is in doubt waits, because placing the others may leave it one stage.
        waiting = sorted(self._fits, key=self._urgency)
        while waiting:
            left = [entry for entry in waiting if not self._place(entry)]
            if len(left) == len(waiting):
                self._give_up(left.pop(0))
            waiting = left

    def _fits_of(self, entry: Entry) -> dict[Entry, Fit]:
        if entry.given_with:
            return {entry.given_with: fit_of(entry.given_with.graph, entry.timings)}
        stages = [stage for stage in self._stages if not stage.is_schedule]
        if entry.folder:
            stages = [stage for stage in stages if stage.folder in (None, entry.folder)]
            # In a folder of many builds, trying each profile on every graph would take long.
            twins = {stage: fit_of(stage.graph, entry.timings) for stage in stages if _is_twin(stage, entry)}
            if any(stage.is_built and found.is_whole for stage, found in twins.items()):
                return twins
        return {stage: fit_of(stage.graph, entry.timings) for stage in stages}

    def _urgency(self, entry: Entry) -> tuple[bool, float, float]:
        """Pairs go first. Of files in no order, those that fit best and lie closest choose first."""
        if entry.is_listed:
            return entry.given_with is None, 0, 0
        fits = self._fits[entry].items()
        share, close = max(((round(f.row_share, 1), closeness(entry, s)) for s, f in fits), default=(0, 0))
        return entry.given_with is None, -share, -close

    def _place(self, entry: Entry) -> bool:
        best = self._best(entry)
        if not best:
            self._without_stage(entry)
        elif stage := self._choose(entry, best):
            self._give(entry, stage)
        else:
            return False
        return True

    def _best(self, entry: Entry) -> list[Entry]:
        """The stages that the profile fits, and fits as well as any."""
        fits = {stage: found for stage, found in self._fits[entry].items() if self._takes(stage, entry)}
        most = max((found.row_share for found in fits.values()), default=0)
        best = [stage for stage, found in fits.items() if found.row_share >= most - _AS_GOOD]
        return [stage for stage in best if _is_of_its_tool(stage, entry)] or best

    def _takes(self, stage: Entry, entry: Entry) -> bool:
        found = self._fits[entry][stage]
        if entry.folder and not (_is_free(stage, entry) and (found.is_same_build or _is_twin(stage, entry))):
            return False
        if stage.is_built or found.is_whole or entry.must_join:
            return found.is_mostly
        # A runtime keeps the names of the nodes that it leaves alone. Its other rows belong to the model too.
        return found.is_mostly and not schedule.of_a_tool(entry.timings, stage.graph)

    def _choose(self, entry: Entry, best: list[Entry]) -> Entry | None:
        if len(best) == 1:
            return best[0]
        before, after = self._neighbours(entry)
        untimed = [stage for stage in best if not stage.is_timed]
        alike = named_alike(entry, best) or (named_alike(entry, untimed) if len(untimed) > 1 else None)
        if alike and before in untimed and alike is not before:
            if alike.is_timed:
                return before
            warn(
                f"{entry.file.name} follows {before.label}, but goes to {alike.label}, which it fits as well "
                "and is named like. To choose, pass a pair: (graph, profile)."
            )
        if alike:
            return alike
        if before in best and (before in untimed or not untimed):
            return before
        if after in untimed:
            return after
        if before in best:
            return None  # two graphs and then two profiles, or a second try for the last graph?
        fits, rest = self._fits[entry], untimed or best
        most = max(fits[stage].node_share for stage in rest)
        fullest = [stage for stage in rest if fits[stage].node_share >= most - _AS_GOOD]
        return fullest[0] if len(fullest) == 1 else None

    def _neighbours(self, entry: Entry) -> tuple[Entry | None, Entry | None]:
        """The stages just before and after it in the user's list."""
        listed = [stage for stage in self._stages if stage.is_listed and entry.is_listed]
        earlier = [stage for stage in listed if self._positions[stage] < self._positions[entry]]
        return earlier[-1] if earlier else None, next(iter(listed[len(earlier) :]), None)

    def _give(self, entry: Entry, stage: Entry) -> None:
        profile, old = _warned_timings(entry), stage.graph.profile
        # Where profiles compete for a stage, a name of its own asks for a stage of its own.
        if (old or self._named_for[stage] > 1) and entry.name and not entry.given_with:
            entry.reading = Reading(fit.joined(replace(stage.graph, profile=None), profile))
            entry.is_loaded = True
            return
        if old and not entry.given_with:
            _check_no_worse(stage, entry, self._fits[entry][stage])
        stage.reading.graph = fit.timed(stage.graph, profile)
        entry.went_to = stage

    def _without_stage(self, entry: Entry) -> None:
        """A profile that fits no stage is a stage itself, unless it was plainly meant for one."""
        fits, profile = self._fits[entry], entry.timings
        meant = [stage for stage in fits if entry.must_join or (stage.is_built and _may_time(entry, stage))]
        if meant and (entry.given_with or not (entry.name or entry.folder)):
            stage = max(reversed(meant), key=lambda stage: fits[stage].row_share)
            raise fit.misfit(stage.graph, profile, fits[stage], "" if entry.given_with else _OWN_STAGE)
        self._make_stage(entry)

    def _make_stage(self, entry: Entry) -> None:
        models = [stage for stage in self._stages if not stage.is_built]
        source = min((stage.graph for stage in models), key=lambda graph: graph.level, default=None)
        graph = schedule.of_a_tool(entry.timings, source)
        if graph is None:
            graph = schedule.of_plain_names(entry.timings, source)
            is_related = any(_shares_names(graph, stage.graph) for stage in self._stages)
            if entry.folder and not is_related:
                self._entries.remove(entry)  # any JSON of names and numbers looks like a profile
                return
            if source and not is_related and not entry.name:
                raise fit.misfit(source, entry.timings, Fit(0, len(entry.timings.rows), 0, 0))
        if graph.profile:
            graph.profile.facts = fit.with_warnings(graph.profile.facts, entry.reading.warnings)
        else:
            graph = fit.joined(graph, _warned_timings(entry))
        entry.reading = Reading(graph)

    def _give_up(self, entry: Entry) -> None:
        best = self._best(entry)
        doubt = f"{entry.file.name} fits {' and '.join(stage.label for stage in best[:5])} equally well."
        if entry.folder:
            warn(f"{doubt} It is a stage of its own. Name the files of one build alike, as in fp16.*.json.")
            self._make_stage(entry)
        else:
            raise StagemapError(
                f"{doubt} Say which it times: put it right after its graph, pass a pair (graph, profile), "
                "or name the stage, as in add(profile, name='fp16')."
            )


def _warned_timings(entry: Entry) -> Profile:
    """The entry's profile. Now that it is used, the warnings from reading it are given."""
    entry.timings.facts = fit.with_warnings(entry.timings.facts, entry.reading.warnings)
    return entry.timings


def _complete_schedules(entries: list[Entry]) -> None:
    """A graph that arrives after its profile takes the place of the stage that the profile made."""
    earlier = [entry for entry in entries if entry.is_stage and entry.is_loaded and entry.is_schedule]
    for entry in entries:
        if not entry.is_stage or entry.is_loaded or entry.is_timed or not entry.is_built:
            continue
        fitting = [
            stage
            for stage in earlier
            if stage.is_schedule and stage.is_timed
            if fit_of(entry.graph, fit.detached(stage.graph)).is_same_build
        ]
        if stage := fitting[0] if len(fitting) == 1 else named_alike(entry, fitting):
            graph = logs.with_run_facts(entry.graph, stage.graph)
            stage.reading = replace(entry.reading, graph=fit.joined(graph, fit.detached(stage.graph)))
            stage.name, stage.is_loaded, entry.went_to = entry.name or stage.name, False, stage
        elif fitting:
            warn(
                f"The timings of {' and '.join(stage.label for stage in fitting[:5])} fit {entry.file.name} "
                "equally well, so it gets neither. Give it one with set_profile(stage, profile)."
            )


def _is_of_its_tool(stage: Entry, entry: Entry) -> bool:
    return bool(profiler_of(entry.timings).profilers) and format_of(stage.graph) is profiler_of(entry.timings)


def _may_time(entry: Entry, stage: Entry) -> bool:
    return _is_of_its_tool(stage, entry) or not profiler_of(entry.timings).profilers


def _is_free(stage: Entry, entry: Entry) -> bool:
    """Whether a stage has no timings, or only those of its own file, which a profile beside it refines."""
    graph = stage.graph
    if graph.profile is None:
        return True
    folders = {os.path.dirname(file.path or "") for file in (graph.file, entry.file)}
    return graph.profile.file is graph.file and len(folders) == 1


def _is_twin(stage: Entry, entry: Entry) -> bool:
    """Whether two files are named as one build's are, such as fp16.layers.json and fp16.profile.json."""
    return closeness(stage, entry) == 1


def _check_no_worse(stage: Entry, entry: Entry, found: Fit) -> None:
    """Unless the user names the stage, a profile does not replace one that fits much better."""
    old = stage.graph.profile
    assert old is not None
    old_share = len(old.rows) / (len(old.rows) + len(old.unmatched) or 1)
    if not found.is_same_build and found.row_share < old_share:
        raise fit.misfit(stage.graph, entry.timings, found, _OWN_STAGE)
    if 2 * found.matched < len(old.rows):
        raise StagemapError(
            f"{entry.file.name} times only {found.matched} nodes of {stage.label}, where {old.file.name} "
            f"times {len(old.rows)}, so it does not replace that. To insist: set_profile(stage, profile)."
        )


def _shares_names(rows: Graph, graph: Graph) -> bool:
    modules = {node.module for node in graph.nodes if node.module}
    return any(
        row.hints.cites or row.name in graph.index or row.name in graph.tensors or row.module in modules
        for row in rows.nodes
    )

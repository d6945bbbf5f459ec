"""From what a profiler saw to the time of one inference. No reader drops or averages anything itself."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from stagemap.errors import StagemapError
from stagemap.ir.build import counted
from stagemap.ir.profile import NOT_TIMED, Inference, Profile, Recording, Timing
from stagemap.ir.run import Latency
from stagemap.tools.common.scopes import Namer

Series = tuple[str, Sequence[float]]  # a row's name, and its time in each run

_COLD = 3  # a first run that takes this many times as long as any other was still warming up
# The share by which stalls must lift the means for the medians to take their place. In a file's own figures
# a few stalls look the same as many slow runs, so it takes more there.
_STALLED, _STALLED_BY_OWN_FIGURES = 0.05, 0.25
_ROUNDING = 0.01  # of a file's own total
_MOST_KINDS = 16
_GIVE_RUNS = "Say how many with runs=N, or --runs N."


def summarise(recording: Recording, runs: int | None = None) -> Profile:
    """`runs` is the user's count of inferences, for a file that has none of its own."""
    if not recording.inferences:
        return _of_rows(recording, runs)
    kinds: dict[int, list[Inference]] = {}
    for inference in recording.inferences:
        kinds.setdefault(id(inference.kind), []).append(inference)
    # Of kinds that are equally common, the later one is the likelier to be warm.
    ranked = sorted(kinds, key=lambda kind: len(kinds[kind]))[::-1][:_MOST_KINDS]
    profiles = {kind: _of_kind(recording, kinds[kind]) for kind in kinds if kind in ranked}
    if len(profiles) == 1:
        return profiles[ranked[0]]
    namer, listed = Namer(), []
    for kind, profile in profiles.items():
        name = namer.unique(profile.run.shapes or f"{len(profile.rows)} steps")
        profile.run = replace(profile.run, shapes=name)
        profile.remarks += (f"These are the runs called {name!r}, of {len(kinds)} kinds.",)
        listed.append(f"{name!r} ({counted(len(kinds[kind]), 'run')}, {profile.total:.4g} ms)")
    main = profiles[ranked[0]]
    warning = (
        f"The runs in {recording.file.name} differ in their shapes or layers, as prefill does from decode: "
        f"{'; '.join(listed)}. The times are those of {main.run.shapes!r}. For another kind, call "
        "pick_shapes(stage, name) or pass --shapes."
    )
    return replace(main, other_shapes=list(profiles.values()), warnings=(*main.warnings, warning))


def _of_kind(recording: Recording, inferences: list[Inference]) -> Profile:
    kind = inferences[0].kind
    totals = [sum(each.times_ms.values()) for each in inferences]
    cold, remarks = _warm_up(recording, totals)
    kept = inferences[cold:]
    names = dict.fromkeys(name for each in kept for name in each.times_ms)
    rows = _own_times(recording, [(n, [each.times_ms.get(n, 0.0) for each in kept]) for n in names])
    latencies = [each.latency_ms for each in kept if each.latency_ms is not None]
    latency = Latency.of(latencies, profiled=True) if latencies else None
    run = replace(
        recording.run, shapes=kind.name, first_read=kind.first_read, latency=latency, idle_ms=kind.idle_ms
    )
    profile = _profile(
        replace(recording, run=run, details=kind.details), rows, len(kept), remarks, totals[cold:]
    )
    if recording.warm_up == "first" and not cold:
        profile.has_warm_up = True
        profile.warnings += (
            f"{recording.file.name} holds a single run{f' called {kind.name!r}' if kind.name else ''}, so "
            "its times include warming up. Profile several runs.",
        )
    return profile


def _warm_up(recording: Recording, totals: Sequence[float]) -> tuple[int, list[str]]:
    """How many runs to leave out, from the total of each, with any remark on that."""
    if recording.warm_up == "first" and totals[1:]:
        return 1, ["The first run is left out as the warm-up."]
    if recording.warm_up == "maybe" and len(totals) > 2 and totals[0] > _COLD * max(totals[1:]) > 0:
        factor = totals[0] / max(totals[1:])
        return 1, [f"The first run took {factor:.0f} times as long as any other, and is left out as warm-up."]
    return 0, []


def _of_rows(recording: Recording, given: int | None) -> Profile:
    rows, runs, name = recording.rows, recording.runs, recording.file.name
    is_uncounted = recording.scale == "uncounted"
    if runs is None and rows and recording.scale != "total" and all(row.median_ms is None for row in rows):
        counts = Counter(row.name for row in rows)
        if (repeats := min(statistics.multimode(counts.values()))) > 1:
            odd = next((row for row, count in counts.items() if not _is_regular(count, repeats)), None)
            if given or odd is None:
                return _of_repeats(recording, given or repeats)
            if not is_uncounted:
                raise StagemapError(
                    f"{name} has {repeats} rows for most names, but {counts[odd]} for {odd[:80]!r}. They may "
                    f"be inferences or the turns of a loop. {_GIVE_RUNS.replace('many', 'many inferences')}"
                )
            totals = dict.fromkeys(counts, 0.0)
            for row in rows:
                totals[row.name] += row.time_ms
            rows = [Timing(*total) for total in totals.items()]
    rows, recording = _with_rest(_less_children(rows, recording.parents), recording, recording.total_ms)
    # Any count in a file that is uncounted is inferred from its calls, so the user's own goes first.
    if recording.scale in ("total", "uncounted") and (runs := (is_uncounted and given) or runs or given):
        rows, recording = [row.times(1 / runs) for row in rows], replace(recording, scale="run")
    elif recording.scale == "total":
        raise StagemapError(f"{name} has total times, and does not say of how many inferences. {_GIVE_RUNS}")
    return _profile(recording, rows, runs, [], [])


def _with_rest(
    rows: list[Timing], recording: Recording, total: float | None
) -> tuple[list[Timing], Recording]:
    rest = total and total - sum(row.time_ms for row in rows)
    if total and rest and rest > _ROUNDING * total:
        return [*rows, Timing(NOT_TIMED, rest)], replace(recording, is_whole=False)
    return rows, recording


def _is_regular(count: int, runs: int) -> bool:
    """Whether a name has the same number of rows in each run. A recording may stop within its last."""
    turns = round(count / runs)
    return count % runs == 0 or (runs > 2 and abs(count - turns * runs) <= turns < runs / 4 + 1)


def _of_repeats(recording: Recording, runs: int) -> Profile:
    """Rows that stand once for each run. One in a loop, or a name that layers share, stands more often."""
    by_name: dict[str, list[tuple[int, float]]] = {}
    for position, row in enumerate(recording.rows):
        by_name.setdefault(row.name, []).append((position, row.time_ms))
    placed: list[tuple[int, Series]] = []
    holders = set(recording.parents.values())
    for name, found in by_name.items():
        times, turns = [time for _, time in found], round(len(found) / runs)
        if not _is_regular(len(times), runs):  # the data decides how often it runs
            placed.append((found[0][0], (name, [sum(times) / runs])))
        elif name in holders:  # no row tells in which turn it lies
            sums = [sum(times[start : start + turns]) for start in range(0, len(times), turns)]
            placed.append((found[0][0], (name, sums)))
        else:
            placed += [(found[turn][0], (name, times[turn::turns])) for turn in range(turns)]
    series = [each for _, each in sorted(placed, key=lambda each: each[0])]
    totals = [sum(times[min(n, len(times) - 1)] for _, times in series) for n in range(runs)]
    cold, remarks = _warm_up(recording, totals)
    rows = _own_times(recording, [(name, times[cold:] or times) for name, times in series])
    if recording.total_ms:  # it includes the warm-up, so only its proportion holds
        everything = sum(row.time_ms for row in _less_children(recording.rows, recording.parents))
        share = sum(row.time_ms for row in rows) / (everything or 1)
        rows, recording = _with_rest(rows, recording, recording.total_ms * share)
    if runs > 1:
        remarks.append(f"The rows that repeat are read as {runs} inferences.")
    return _profile(replace(recording, scale="run"), rows, runs - cold, remarks, totals[cold:])


def _own_times(recording: Recording, series: Sequence[Series]) -> list[Timing]:
    """A row for each series, without the time of the rows within it."""
    holders = set(recording.parents.values())
    own = {name: list(times) for name, times in series if name in holders}
    for name, times in series:
        if name in recording.parents and (outer := own.get(recording.parents[name])):
            for run in range(len(outer)):
                outer[run] = max(outer[run] - times[min(run, len(times) - 1)], 0.0)
    rows = (Timing.of_runs(name, own.get(name, times)) for name, times in series)
    return [
        Timing(*row[:4], *recording.roles[row.name]) if row.name in recording.roles else row for row in rows
    ]


def _less_children(rows: list[Timing], parents: Mapping[str, str]) -> list[Timing]:
    inner: dict[str, Timing] = {}
    whole: dict[str, float] = {}
    for row in rows if parents else ():
        whole[row.name] = whole.get(row.name, 0.0) + row.time_ms
        if (parent := parents.get(row.name)) is not None:
            inner[parent] = inner[parent].plus(row) if parent in inner else row

    def less(row: Timing) -> Timing:
        within = inner[row.name].times(row.time_ms / (whole[row.name] or 1))  # a name may have several rows
        median = None if row.median_ms is None else max(row.median_ms - within.ms("median"), 0.0)
        return row._replace(time_ms=max(row.time_ms - within.time_ms, 0.0), median_ms=median)

    return [less(row) if row.name in inner else row for row in rows]


def _profile(
    recording: Recording, rows: list[Timing], runs: int | None, remarks: list[str], totals: list[float]
) -> Profile:
    """`totals` has the time of each run, where the file lists its runs."""
    stalled = _STALLED if totals else _STALLED_BY_OWN_FIGURES
    profile = Profile(rows, recording.file, runs=runs, run=recording.run, details=recording.details)
    profile.is_whole, profile.has_warm_up = recording.is_whole, recording.warm_up == "mixed"
    profile.warnings = tuple(recording.warnings)
    if recording.parents:
        remarks.append("A row that holds others keeps only the time that is not theirs.")
    if recording.assumes_ms:
        profile.assumes_ms = True
        remarks.append("The file names no unit, and its format is in milliseconds.")
    # A row that most runs do not have is no stall.
    usual = [row for row in profile.work if row.median_ms]
    if (excess := sum(row.time_ms - row.ms("median") for row in usual)) > stalled * (profile.total - excess):
        lift = excess / (profile.total - excess)
        remarks.append(f"Stalls lift the means by {lift:.0%}, so the times are medians.")
        profile.stat = "median"
    profile.runs_ms = Latency.of(totals).runs_ms if totals else ()
    if recording.scale != "run":
        why = f"does not say how many runs it adds up. {_GIVE_RUNS}"
        why = (
            "counts cycles, and lacks the rows that give them in time."
            if recording.scale == "cycles"
            else why
        )
        profile.warnings += (f"Only the layers' shares are known, and no times: {recording.file.name} {why}",)
        factor = 100 / (profile.total or 1)
        profile.rows, profile.in_ms = [row.times(factor) for row in rows], False
    profile.remarks = (*recording.remarks, *remarks)
    return profile

"""Whether a build is shown to be within a limit of another's time, shown to be beyond it, or neither."""

from __future__ import annotations

import math
import statistics
from typing import Literal, NamedTuple

from stagemap.analysis import outputs, totals
from stagemap.analysis.builds import Build
from stagemap.ir.profile import Timing

Verdict = Literal["within", "beyond", "unknown"]

_FEWEST_RUNS = 3  # of fewer, one stall moves the median
_MEDIAN_ERROR = 1.2533  # a median's standard error over a mean's, in a normal distribution
_SIGMAS = 2.33  # wrong once in a hundred times, on each side
_INDEPENDENT_RUNS = 25  # clocks and other programs drift, so further runs count for less and less
_WITHOUT_SPREAD = 0.02  # the share by which a time may be off when its file gives one number and no more
_ROUNDING = 1e-9
_GIVE_MORE = "Give whole profiles, or the latencies of both builds."


class Judgement(NamedTuple):
    verdict: Verdict
    reason: str  # in whole sentences
    percent: float | None = None  # of the slowdown, if the times could be compared
    interval: tuple[float, float] | None = None  # that it lies in


class _Time(NamedTuple):
    """The typical time of an inference, and how far below and above that it may truly lie, as shares."""

    ms: float
    below: float
    above: float
    runs: int | None


def judge(old: Build, new: Build, medians: totals.Totals, limit: float) -> Judgement:
    """`limit` is in percent. Medians decide, and the latency where both have one."""
    layers, latency = medians
    name, base = repr(new.stages[0]), repr(old.stages[0])
    if not (latency or layers):
        remedy = "Give each its profile, or its latency."
        return Judgement("unknown", f"The gate needs the times of both {base} and {name}. {remedy}")
    a, b = (_latency(build) if latency else _layers(build) for build in (old, new))
    obstacles = [f"{each} Measure both sides alike." for each in totals.unlike(old, new)]
    for stage, build, time in ((base, old, a), (name, new, b)):
        if build.graph.run.failed:
            obstacles.append(f"The run that timed {stage} ended in a failure. See its log.")
        if not latency and build.gap:
            obstacles.append(
                f"The layers of {stage} are not all of its time. {build.gap.reason} {_GIVE_MORE}"
            )
        if not latency and build.has_warm_up:
            obstacles.append(f"The times of {stage} include warming up. Give the latencies of both builds.")
        if time.runs is not None and time.runs < _FEWEST_RUNS:
            obstacles.append(f"{stage} was timed in fewer than {_FEWEST_RUNS} runs. Time more.")
        elif not time.ms:
            obstacles.append(f"{stage} took no time at all. Check its profile.")
    wrong = outputs.wrong(new.lineage, new.stages[0])
    if obstacles:
        return Judgement("unknown", " ".join(filter(None, (*obstacles, wrong))))

    ratio = b.ms / a.ms
    down, up = 1 + math.hypot(b.below, a.above), 1 + math.hypot(b.above, a.below)
    missing = [] if latency else _missing_rows(old, new)
    if not latency:  # many slow runs show only in the layers' means
        up = max(up, _lean(new) / max(_lean(old), 1))
    # Layers that the profile lacks may cost what they did before.
    most = ratio * up + sum(row.ms("median") for row in missing) / a.ms
    percent, low, high = (100 * (each - 1) for each in (ratio, ratio / down, most))
    amount = f"{abs(percent):.1f}% {'faster' if percent < 0 else 'slower'}"
    found = f"{name} is {amount} by {'latency' if latency else 'the sum of its layers'} than {base}"
    verdict: Verdict = "unknown"
    if low > limit + _ROUNDING:
        verdict, reason = "beyond", f"{found}, above the limit of {limit:g}%. {wrong or ''}".strip()
    elif wrong:
        reason = f"{wrong} Fix that first."
    elif high <= limit + _ROUNDING:
        verdict, reason = "within", f"{found}, within the limit of {limit:g}%."
    elif 100 * (ratio * up - 1) <= limit:
        reason = f"{found}, but its profile lacks {len(missing)} of the rows that {base} has. {_GIVE_MORE}"
    else:
        reason = (
            f"{found}, but the times are so noisy that the change may be from {low:+.1f}% to {high:+.1f}%, "
            f"and the limit is {limit:g}%. Time more runs, or on a quieter machine."
        )
    return Judgement(verdict, reason, percent, (low, high))


def _latency(build: Build) -> _Time:
    latency = build.graph.run.latency
    assert latency is not None
    time = _estimate(latency.ms, latency.spread_ms, latency.runs)
    if not (time.ms and latency.trimmed_ms):
        return time
    # If many runs are slow and not just a stall or two, the median alone does not tell the time.
    lean = latency.trimmed_ms / time.ms
    return time._replace(below=max(time.below, 1 / lean - 1), above=max(time.above, lean - 1))


def _layers(build: Build) -> _Time:
    total, rows = totals.layers(build), build.rows
    runs = min((profile.runs for profile in build.profiles if profile.runs), default=None)
    return _estimate(total.median, total.spread if any(row.median_ms for row in rows) else None, runs)


def _estimate(ms: float, spread_ms: float | None, runs: int | None) -> _Time:
    if spread_ms is None or not ms:
        return _Time(ms, _WITHOUT_SPREAD, _WITHOUT_SPREAD, runs)
    count = max(runs or 0, _FEWEST_RUNS)
    sigmas = _SIGMAS * (1 + 3 / (count - 1))  # near Student's t: few runs tell their spread poorly
    error = sigmas * _MEDIAN_ERROR * spread_ms / ms / min(count, (count * _INDEPENDENT_RUNS) ** 0.5) ** 0.5
    return _Time(ms, error, error, runs)


def _lean(build: Build) -> float:
    """How far slow runs lift its time, or that of a typical layer. A stall in one layer does not."""
    ratios = [row.time_ms / row.median_ms for row in build.rows if row.median_ms]
    return max(statistics.median(ratios or [1.0]), *(profile.lean for profile in build.profiles))


def _missing_rows(old: Build, new: Build) -> list[Timing]:
    """Rows of `old` for work that `new` may still do without a row for it, as when a file is cut off."""
    before, after = ({row.name for row in build.rows} for build in (old, new))
    if after < before:  # a compiler that fuses layers gives them new names
        return [row for row in old.rows if row.name not in after]
    untimed = {new.nodes[i].name for i in new.layers} - after
    lost = new.untimed_sources
    source, parts = old.lineage.graphs[old.source], old.parts(old.source)

    def is_lost(layer: int) -> bool:
        return any(
            part.source is not None and source.nodes[part.source].name in lost for part in parts[layer]
        )

    return [row for layer, row in old.timings.items() if row.name in untimed or is_lost(layer)]

"""How the time of one build as a whole stands to another's, and what their runs show of that."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from stagemap.analysis import noise, ratios, totals
from stagemap.analysis.builds import FEWEST_RUNS, Build
from stagemap.analysis.ratios import Estimate
from stagemap.ir.profile import Timing
from stagemap.ir.run import Latency

GIVE_MORE = "Give whole profiles, or the latencies of both builds."
_ONE_RUN = "A recording is one run, which shows nothing. For a verdict, pass stagemap.compare two callables."
_FEWEST_TO_RANK = 8  # of fewer, not even the fastest and the slowest run bound the median surely enough
_MEDIAN_ERROR = 1.2533  # a median's standard error over a mean's, in a normal distribution
_SIGMAS = statistics.NormalDist().inv_cdf((1 + ratios.CONFIDENCE) / 2)
_WITHOUT_SPREAD = 0.02  # the share by which a time may be off when its file gives one number and no more
# A machine drifts between two recordings by some times as much as its runs vary, up to the second share.
# One whose runs vary by more than that drifts by as much as they do.
_DRIFT_PER_SPREAD, _QUIET_DRIFT = 5.0, 0.02


class Whole(NamedTuple):
    before_ms: float
    after_ms: float
    estimate: Estimate  # unbounded where there are obstacles
    by: str  # "latency", or "the sum of its layers"
    is_paired: bool = False
    obstacles: Sequence[str] = ()  # in sentences, each with its remedy
    lacking: int = 0  # rows that only the first has. The interval allows that they still cost what they did.
    high_without: float = math.inf  # its upper end if they cost nothing

    @property
    def remedy(self) -> str:
        """For an interval that is too wide."""
        if self.is_paired:
            return "Raise the budget, or use a quieter machine."
        return "They were timed apart, so the machine may have drifted. Run the two versions in turns."


class _Time(NamedTuple):
    """The typical time of an inference. The next three are shares of it."""

    ms: float
    below: float  # how far below that it may truly lie
    above: float
    spread: float
    runs: int | None


def whole(old: Build, new: Build) -> Whole | None:
    """Medians decide, and the latency where both have one. None unless both have times."""
    layers, latency = totals.totals(old, new, "median")
    if not (latency or layers):
        return None
    if turns := totals.in_turns(old, new):
        return Whole(*ratios.typical(*turns), ratios.paired(*turns), "latency", is_paired=True)
    a, b = (_latency(build) if latency else _layers(build) for build in (old, new))
    by = "latency" if latency else "the sum of its layers"
    ratio = b.ms / a.ms if a.ms else math.nan
    obstacles = [f"{each} Measure both sides alike." for each in totals.unlike(old, new)]
    obstacles += [*_obstacles(old, a, bool(latency)), *_obstacles(new, b, bool(latency))]
    if obstacles:
        return Whole(a.ms, b.ms, Estimate(ratio), by, obstacles=list(dict.fromkeys(obstacles)))

    spread = max(a.spread, b.spread)
    drift = max(min(_DRIFT_PER_SPREAD * spread, _QUIET_DRIFT), spread)
    down, up = 1 + math.hypot(b.below, a.above, drift), 1 + math.hypot(b.above, a.below, drift)
    if not latency:  # many slow runs show only in the layers' means
        up = max(up, _lean(new) / max(_lean(old), 1))
    # What moved all the unchanged layers may have been the machine, or may have been the change.
    least, most = noise.drift_bounds(old, new)
    down, up = down * most * _stretch(new), up / least * _stretch(old)
    missing = [] if latency else _missing_rows(old, new)
    high = ratio * up + sum(row.ms("median") for row in missing) / a.ms
    estimate = Estimate(ratio, ratio / down, high)
    return Whole(a.ms, b.ms, estimate, by, lacking=len(missing), high_without=ratio * up)


def _obstacles(build: Build, time: _Time, has_latency: bool) -> list[str]:
    stage, found = repr(build.stages[0]), []
    if build.graph.run.failed:
        found.append(f"The run that timed {stage} ended in a failure. See its log.")
    if not has_latency and build.gap:
        found.append(f"The layers of {stage} are not all of its time. {build.gap.reason} {GIVE_MORE}")
    if not has_latency and build.has_warm_up:
        found.append(f"The times of {stage} include warming up. Give the latencies of both builds.")
    if time.runs is not None and time.runs < FEWEST_RUNS:
        is_block = build.graph.is_recording and not has_latency
        found.append(
            _ONE_RUN if is_block else f"{stage} was timed in fewer than {FEWEST_RUNS} runs. Time more."
        )
    elif not time.ms:
        found.append(f"{stage} took no time at all. Check its profile.")
    return found


def _latency(build: Build) -> _Time:
    latency = build.graph.run.latency
    assert latency is not None
    return _time(latency.ms, latency.spread_ms, latency.runs, latency)


def _layers(build: Build) -> _Time:
    total, (first, *others) = totals.layers(build), build.profiles
    runs = min((profile.runs for profile in build.profiles if profile.runs), default=None)
    if first.runs_ms and not others:  # the sum of each run's rows
        sums = Latency.of(first.runs_ms)
        return _time(sums.ms, sums.spread_ms, runs, sums)._replace(ms=total.median)
    return _time(total.median, total.spread if any(row.median_ms for row in build.rows) else None, runs, None)


def _time(ms: float, spread_ms: float | None, runs: int | None, latency: Latency | None) -> _Time:
    if spread_ms is None or not ms:
        return _Time(ms, _WITHOUT_SPREAD, _WITHOUT_SPREAD, 0.0, runs)
    ordered = sorted(latency.runs_ms) if latency else []
    if len(ordered) >= _FEWEST_TO_RANK:
        # How many runs fall below the true median is a matter of coin tosses, whatever their distribution.
        rank = max(math.floor((len(ordered) - _SIGMAS * math.sqrt(len(ordered)) - 1) / 2), 0)
        ends = [ordered[rank], ordered[-1 - rank]]
    else:
        count = max(runs or 0, FEWEST_RUNS)
        error = ratios.student(min(count - 1, 100)) * _MEDIAN_ERROR * spread_ms / math.sqrt(count)
        ends = [ms / (1 + error / ms), ms + error]
    # If many runs are slow and not just a stall or two, the median alone does not tell the time.
    ends += [ms, (latency and latency.trimmed_ms) or ms]
    return _Time(ms, ms / max(min(ends), 1e-12) - 1, max(ends) / ms - 1, spread_ms / ms, runs)


def _stretch(build: Build) -> float:
    return max(build.graph.run.stretch or 1.0, 1.0)


def _lean(build: Build) -> float:
    """How far slow runs lift the time of a typical layer. A stall in one layer does not."""
    return statistics.median([row.time_ms / row.median_ms for row in build.rows if row.median_ms] or [1.0])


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

"""Whether a difference between two measured times is more than noise.

The runs within one profile are not independent samples: clocks, caches, memory placement and other
programs drift between recordings, and more runs do not average that out. So the noise is taken from how
much single runs vary, and not from the standard error, which would call nearly every difference real.
"""

from __future__ import annotations

import bisect
import math
import statistics
from collections.abc import Iterable
from itertools import accumulate
from typing import Literal, NamedTuple

from stagemap.analysis.builds import Build
from stagemap.ir.graph import Node
from stagemap.ir.profile import Stat, Timing
from stagemap.mapping.links import grouped

Verdict = Literal["slower", "faster", "same"]

_SIGMAS = 2.0
_FLOOR = 0.02  # the least share by which two recordings are taken to differ
# A layer that is timed run by run, as on a CPU, also gains or loses by where its memory lies in each process.
_LAYER_FLOOR = 0.1
_MOST_DRIFT = 0.5  # a machine that is shared, or whose clock changes, may run this much slower
_UNSEEN_DRIFT = 0.25  # what is allowed for where too few layers are unchanged to show it
_FEWEST_CONTROLS = 5
_LARGE = 0.8  # the share of the time that the large layers have
_TICK_MS = 0.001  # profilers count in microseconds
# Without a spread, the gap between mean and median stands in for it. A wider one comes from a few stalls.
_WIDEST_GAP = 0.1


class Sum(NamedTuple):
    """Rows of a profile added up. Their noise adds up too, since what slows one layer slows the next."""

    mean: float = 0.0
    median: float = 0.0
    spread: float = 0.0
    rows: float = 0.0
    sampled: float = 0.0  # the part of the median in rows that were seen to vary from run to run

    @classmethod
    def of(cls, shares: Iterable[tuple[Timing, float]]) -> Sum:
        mean = median = spread = rows = sampled = 0.0
        for row, share in shares:
            typical = row.ms("median")
            gap = min(abs(row.time_ms - typical), _WIDEST_GAP * typical)
            mean += share * row.time_ms
            median += share * typical
            spread += share * (gap if row.spread_ms is None else row.spread_ms)
            rows += share
            sampled += share * typical * bool(row.spread_ms)
        return cls(mean, median, spread, rows, sampled)

    def ms(self, stat: Stat) -> float:
        return self.median if stat == "median" else self.mean


class Difference(NamedTuple):
    a_ms: float
    b_ms: float
    noise_ms: float

    @property
    def delta_ms(self) -> float:
        return self.b_ms - self.a_ms

    @property
    def percent(self) -> float | None:
        return 100 * self.delta_ms / self.a_ms if self.a_ms else None

    @property
    def verdict(self) -> Verdict:
        if abs(self.delta_ms) <= self.noise_ms:
            return "same"
        return "slower" if self.delta_ms > 0 else "faster"


def difference(a: Sum, b: Sum, stat: Stat, drift: float | None = None) -> Difference:
    """Give `drift` for a part of a build. For a whole it is what is being measured, and no noise."""
    # Noise grows with time. It is taken at the shorter one, or a layer could hide a slowdown by being slow.
    shorter = min(a.median, b.median)
    varies = _SIGMAS * math.hypot(*(x.spread * (shorter / x.median if shorter else 1) for x in (a, b)))
    rounds = _TICK_MS * math.sqrt(max(a.rows, b.rows))
    floor = _FLOOR * shorter
    drifts = 0.0
    if drift is not None:
        floor = max(floor, _LAYER_FLOOR * min(a.sampled, b.sampled))
        if (drift > 1) == (b.median > a.median):  # it explains a change only in its own direction
            drifts = min(max(drift, 1 / drift) - 1, _MOST_DRIFT) * shorter
    # Stalled runs move the means and not the medians, so a change counts only as far as both show it.
    by_mean, by_median = b.mean - a.mean, b.median - a.median
    stalls = max((by_mean - by_median) * math.copysign(1, by_mean), 0) if stat == "mean" else 0.0
    return Difference(a.ms(stat), b.ms(stat), max(varies, floor, rounds) + drifts + stalls)


def drift_between(a: Build, b: Build) -> float:
    """The factor by which the layers that two builds have in common ran slower in `b`, or 1 if they are few.

    Layers that did not change are the control of the experiment: what moves them all is the machine.
    """
    return statistics.median([after / before for before, after in _control_times(a, b)] or [1.0])


def drift_bounds(a: Build, b: Build) -> tuple[float, float]:
    """The least and the most by which the machine itself may have been slower for `b`."""
    times = sorted(_control_times(a, b), reverse=True)
    if not times:  # a CPU's runs, which are timed one by one, can all be quiet and all be slow
        is_unchecked = any(row.spread_ms for build in (a, b) for row in build.rows)
        return (1 / (1 + _UNSEEN_DRIFT), 1 + _UNSEEN_DRIFT) if is_unchecked else (1.0, 1.0)
    # A neighbour that fills the caches or the vector units slows the large layers, and spares the small.
    sums = list(accumulate(before for before, _ in times))
    large = times[: max(bisect.bisect(sums, _LARGE * sums[-1]) + 1, _FEWEST_CONTROLS)]
    drifts = [1.0, *(statistics.median(after / before for before, after in some) for some in (times, large))]
    return max(min(drifts), 1 / (1 + _MOST_DRIFT)), min(max(drifts), 1 + _MOST_DRIFT)


def _control_times(a: Build, b: Build) -> list[tuple[float, float]]:
    before, after = _controls(a), _controls(b)
    both = [pair for key, times in before.items() for pair in zip(times, after.get(key, ()), strict=False)]
    most = max(sum(map(len, side.values())) for side in (before, after))
    return both if len(both) >= max(_FEWEST_CONTROLS, most / 2) else []


def _controls(build: Build) -> dict[tuple[object, ...], list[float]]:
    def key(node: Node, row: Timing) -> tuple[object, ...]:
        shapes = [build.graph.tensors[name].shape for name in node.inputs if name in build.graph.tensors]
        # The steps of a recording are numbered, so one more would rename all that follow.
        name = [frame.code for frame in node.stack[-1:]] if node.usage else [row.name]
        return *name, node.op, node.precision, row.provider, *shapes

    return grouped(
        (key(build.nodes[i], row), row.ms("median"))
        for i, row in sorted(build.timings.items())
        if row.spread_ms and row.ms("median") > _TICK_MS
    )


def of_one(time: Sum, stat: Stat) -> float | None:
    """The noise of one time by itself, or None if its profile shows no variation."""
    return _SIGMAS * time.spread + abs(time.ms(stat) - time.median) or None

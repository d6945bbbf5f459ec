"""Whether a difference between two measured times is more than noise.

The runs within one profile are not independent samples: clocks, caches, memory placement and other
programs drift between recordings, and more runs do not average that out. So the noise is taken from how
much single runs vary, and not from the standard error, which would call nearly every difference real.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

from stagemap.errors import StagemapError
from stagemap.ir.profile import Stat, Timing

Verdict = Literal["slower", "faster", "same"]

STATS = ("mean", "median")
_SIGMAS = 2.0
_DRIFT = 0.02  # the least share by which two recordings are taken to differ
_TICK_MS = 0.001  # profilers count in microseconds
# Without a spread, the gap between mean and median stands in for it. A wider one comes from a few stalls.
_WIDEST_GAP = 0.1


class Sum(NamedTuple):
    """Rows of a profile added up. Their noise adds up too, since what slows one layer slows the next."""

    mean: float = 0.0
    median: float = 0.0
    spread: float = 0.0
    rows: float = 0.0

    @classmethod
    def of(cls, shares: Iterable[tuple[Timing, float]]) -> Sum:
        mean = median = spread = rows = 0.0
        for row, share in shares:
            typical = row.ms("median")
            gap = min(abs(row.time_ms - typical), _WIDEST_GAP * typical)
            mean += share * row.time_ms
            median += share * typical
            spread += share * (gap if row.spread_ms is None else row.spread_ms)
            rows += share
        return cls(mean, median, spread, rows)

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


def difference(a: Sum, b: Sum, stat: Stat) -> Difference:
    varies = _SIGMAS * math.hypot(a.spread, b.spread)
    drifts = _DRIFT * min(a.median, b.median)
    rounds = _TICK_MS * math.sqrt(max(a.rows, b.rows))
    # A few stalled runs move the means and not the medians, so where the two disagree is noise too.
    stalls = abs((b.mean - a.mean) - (b.median - a.median)) if stat == "mean" else 0.0
    return Difference(a.ms(stat), b.ms(stat), max(varies, drifts, rounds) + stalls)


def of_one(time: Sum, stat: Stat) -> float | None:
    """The noise of one time by itself, or None if its profile shows no variation."""
    return _SIGMAS * time.spread + abs(time.ms(stat) - time.median) or None


def check_stat(stat: str) -> None:
    if stat not in STATS:
        raise StagemapError(f"stat is {stat!r}. Use 'mean' or 'median'.")

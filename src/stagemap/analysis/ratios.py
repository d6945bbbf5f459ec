"""The ratio of two times, the interval that it lies in, and what that shows."""

from __future__ import annotations

import bisect
import math
import statistics
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import Literal, NamedTuple

from stagemap.ir.run import batches

Verdict = Literal["slower", "faster", "same", "unknown"]

SAME = 0.05  # two times are the same if they are shown to be within this share of each other
LEAST = 0.01  # a smaller change is none
CONFIDENCE = 0.99
FEWEST_PAIRS = 4
_BATCHES = 16
# Two copies of one model differ by about this much for good, by where their memory happens to lie.
_LUCK = 0.01


class Estimate(NamedTuple):
    """After over before."""

    ratio: float
    low: float = 0.0
    high: float = math.inf

    @property
    def verdict(self) -> Verdict:
        if self.low > 1 + LEAST:
            return "slower"
        if self.high < 1 / (1 + LEAST):
            return "faster"
        return "same" if self.low >= 1 / (1 + SAME) and self.high <= 1 + SAME else "unknown"

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(self.high)


def paired(before: Sequence[float], after: Sequence[float]) -> Estimate:
    """From times that were taken in turns, so that each pair met the same machine.

    Neighbouring pairs are added up into batches, which are nearly independent, and in which a call that is
    slow every so often counts in full. The extreme batches are trimmed, so that a stall decides nothing.
    """
    ours, theirs = ([max(ms, 1e-12) for ms in batches(side, _BATCHES)] for side in (before, after))
    ranked = sorted((math.log(b / a), a, b) for a, b in zip(ours, theirs, strict=True))
    count, kept = len(ranked), _trimmed([log for log, *_ in ranked])
    middle, cut = statistics.fmean(kept), (count - len(kept)) // 2
    if count < FEWEST_PAIRS:
        return Estimate(math.exp(middle))
    # Tukey and McLaughlin's interval for a trimmed mean
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    error = math.sqrt(statistics.variance(winsorised) * (count - 1) / (len(kept) * (len(kept) - 1)))
    reach = student(len(kept) - 1) * error + _LUCK
    # What was trimmed may be no stall, but a rare slow call. Only more pairs can tell.
    _, a_ms, b_ms = map(sum, zip(*ranked[1:-1], strict=True))
    if cut > 1 and (gap := abs((overall := math.log(b_ms / a_ms)) - middle)) > reach:
        middle, reach = overall, gap + reach
    return Estimate(*(math.exp(middle + step) for step in (0, -reach, reach)))


def typical(before: Sequence[float], after: Sequence[float]) -> tuple[float, float]:
    """The two times in a pair of middling length, so that they stand in the ratio that `paired` gives."""
    pairs = zip(batches(before, _BATCHES), batches(after, _BATCHES), strict=True)
    level, root = (
        statistics.median(math.sqrt(a * b) for a, b in pairs),
        math.sqrt(paired(before, after).ratio),
    )
    return level / root, level * root


def _trimmed(ordered: list[float]) -> list[float]:
    cut = max(len(ordered) - 2, 0) // 5
    return ordered[cut : len(ordered) - cut]


@cache
def student(freedom: int) -> float:
    """How many standard errors an interval reaches to each side, by Student's t."""
    # With t = sqrt(freedom) * tan(angle), the angle's density is a power of its cosine.
    steps = 2000
    width = math.pi / 2 / steps
    mass = list(accumulate(math.cos((i + 0.5) * width) ** (freedom - 1) for i in range(steps)))
    return math.sqrt(freedom) * math.tan((bisect.bisect(mass, CONFIDENCE * mass[-1]) + 0.5) * width)

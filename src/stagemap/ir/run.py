"""Where a graph or a profile was read from, and what is known of a build's runs as a whole."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise


@dataclass(slots=True)
class File:
    name: str  # for messages: the base name, or "<ModelProto>" and the like for an object
    path: str | None = None
    stamp: tuple[int, int] | None = None  # size and mtime_ns when read, to notice a later change
    sha256: str | None = None  # filled in when a bundle is saved: hashing reads every weight


_SIGMA_PER_MAD = 1.4826  # in a normal distribution
_FEWEST_FOR_SPREAD = 3
_MOST_KEPT = 256  # of a latency's runs


@dataclass(frozen=True)
class Latency:
    """The time of one inference, end to end."""

    mean_ms: float
    median_ms: float | None = None
    spread_ms: float | None = None  # as `spread_of` gives it
    trimmed_ms: float | None = None  # the mean without the slowest tenth of the runs
    runs: int | None = None
    profiled: bool = False  # the layer profiler was on, so its overhead is included
    runs_ms: tuple[float, ...] = ()  # in order. Of very many, each stands for some neighbours.
    # Two latencies with the same mark were measured in turns, and their runs are pairs.
    turns: str | None = None

    @classmethod
    def of(cls, times_ms: Sequence[float], *, profiled: bool = False, turns: str | None = None) -> Latency:
        """From one time for each run after the warm-up."""
        kept = sorted(times_ms)[: -math.ceil(len(times_ms) / 10)]
        median, trimmed = (statistics.median(times_ms), statistics.fmean(kept)) if kept else (None, None)
        mean, runs_ms = statistics.fmean(times_ms), tuple(batches(times_ms, _MOST_KEPT))
        return cls(mean, median, spread_of(times_ms), trimmed, len(times_ms), profiled, runs_ms, turns)

    @property
    def ms(self) -> float:
        """The one to show: the median, which no stall moves, or the mean where a file has only that."""
        return self.mean_ms if self.median_ms is None else self.median_ms


@dataclass(frozen=True)
class Run:
    """None or empty is unknown."""

    tool: str | None = None  # what measured the times
    version: str | None = None  # of the runtime, such as "10.16.1"
    device: str | None = None
    flags: tuple[str, ...] = ()  # the settings of the build, as the tool spells them: "--fp16"
    allowed_precisions: str | None = None  # as the tool spells them: "FP32+FP16"
    shapes: str | None = None  # of the inputs in the timed runs: "ids: 1x128, mask: 1x128"
    # Where a profile lists no inputs: the first node that read one, and its size, as in `shapes`.
    first_read: str | None = None
    latency: Latency | None = None
    compute_ms: float | None = None  # the part of the latency in which the device worked, without copies
    enqueue_ms: float | None = None  # what the host took to launch an inference
    idle_ms: float | None = None  # what the device waited for launches, between the first and the last layer
    throughput_qps: float | None = None
    stretch: float | None = None  # how many times as long other programs made the wall time
    failed: bool = False  # the tool said at its end that it had failed

    @property
    def latency_ms(self) -> float | None:
        return self.latency.ms if self.latency else None

    @property
    def benchmark(self) -> Latency | None:
        """The latency, if no profiler slowed it."""
        return self.latency if self.latency and not self.latency.profiled else None

    def updated(self, other: Run) -> Run:
        """With all that `other` knows, save a latency with a profiler's overhead in place of one without."""
        known = {field: value for field, value in vars(other).items() if value}
        if self.benchmark and not other.benchmark:
            known.pop("latency", None)
        return replace(self, **known)

    def of_build(self) -> Run:
        """Only what holds for every run of the build."""
        return Run(version=self.version, flags=self.flags, allowed_precisions=self.allowed_precisions)


def batches(times_ms: Sequence[float], most: int) -> list[float]:
    """The times themselves, or the means of so many stretches of them."""
    count = min(len(times_ms), most)
    ends = [len(times_ms) * i // count for i in range(count + 1)] if count else []
    return [statistics.fmean(times_ms[start:end]) for start, end in pairwise(ends)]


def spread_of(times_ms: Sequence[float]) -> float | None:
    """How much a time varies from run to run, or None if the runs are too few.

    It is a standard deviation, taken from the median absolute deviation so that stalled runs do not count.
    """
    if len(times_ms) < _FEWEST_FOR_SPREAD:
        return None
    median = statistics.median(times_ms)
    return _SIGMA_PER_MAD * statistics.median([abs(time - median) for time in times_ms])

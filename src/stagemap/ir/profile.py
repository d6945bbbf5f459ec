"""The measured times of a graph's nodes."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from stagemap.ir.file import File

Stat = Literal["mean", "median"]
# What a row's time is. A device works while the host goes on, so a profiler on the host may see only the
# "launch" of a node's work, and later a "wait" for the work of other nodes. Neither is the node's own cost.
Measures = Literal["work", "launch", "wait"]

ALL_SHAPES = "all"  # among `Profile.other_shapes`, the mean over every kind of run

_SIGMA_PER_MAD = 1.4826  # in a normal distribution
_FEWEST_FOR_SPREAD = 3


class Timing(NamedTuple):
    """One row of a profile. All times are per inference."""

    name: str
    time_ms: float  # the mean
    median_ms: float | None = None
    # How much the time varies from run to run: a standard deviation, taken from the median absolute
    # deviation so that stalled runs do not count.
    spread_ms: float | None = None
    provider: str | None = None  # what ran the node, where the profile says
    measures: Measures = "work"

    @classmethod
    def of_runs(cls, name: str, times_ms: Sequence[float]) -> Timing:
        """The row of a node that took these times, one for each run."""
        median = statistics.median(times_ms) if len(times_ms) > 1 else None
        return cls(name, statistics.fmean(times_ms), median, spread_of(times_ms))

    def ms(self, stat: Stat) -> float:
        """The mean or the median. The mean stands in for a median that is not known."""
        return self.median_ms if stat == "median" and self.median_ms is not None else self.time_ms


def spread_of(times_ms: Sequence[float]) -> float | None:
    """`Timing.spread_ms` for these runs, or None if they are too few."""
    if len(times_ms) < _FEWEST_FOR_SPREAD:
        return None
    median = statistics.median(times_ms)
    return _SIGMA_PER_MAD * statistics.median(abs(time - median) for time in times_ms)


@dataclass(slots=True)
class Profile:
    """Timings as read, or joined to a graph. Once joined, `rows` go by the graph's node names.

    A profile without rows is a benchmark: it has only `facts`, such as the latency.
    """

    rows: list[Timing]
    file: File
    unmatched: list[Timing] = field(default_factory=list)  # rows that name no node
    runs: int | None = None
    # JSON values only. `ir/measurement.py` lists the keys that every tool shares.
    facts: dict[str, Any] = field(default_factory=dict)
    # Where the file's runs differ in their input shapes, as prefill and decode do: a profile for each kind,
    # not joined, with its name in `facts["shapes"]`.
    other_shapes: list[Profile] = field(default_factory=list)

    @property
    def total_ms(self) -> float:
        return sum(row.time_ms for row in (*self.rows, *self.unmatched))

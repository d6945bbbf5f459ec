"""What a profiler saw, as a `Recording`, and the time of each of its rows, as a `Profile`."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from stagemap.ir.run import File, Run, spread_of

if TYPE_CHECKING:
    from stagemap.ir.graph import Graph

Stat = Literal["mean", "median"]
# What a row's time is. A device works while the host goes on, so a profiler on the host may see only the
# "launch" of a node's work, and later a "wait" for the work of other nodes. Neither is the node's own cost.
Measures = Literal["work", "launch", "wait"]
NodeShapes = dict[str, tuple[list[list[int]], list[list[int]]]]  # of each node's inputs and outputs

NOT_TIMED = "(not timed)"  # the row for the part of an inference that a profile leaves out


class Timing(NamedTuple):
    """One row of a profile."""

    name: str
    time_ms: float  # the mean
    median_ms: float | None = None
    spread_ms: float | None = None  # as `spread_of` gives it
    provider: str | None = None  # what ran the node, where the profile says
    measures: Measures = "work"

    @classmethod
    def of_runs(cls, name: str, times_ms: Sequence[float]) -> Timing:
        """The row of a node that took these times, one for each run."""
        if len(times_ms) == 1:
            return cls(name, float(times_ms[0]))
        return cls(name, statistics.fmean(times_ms), statistics.median(times_ms), spread_of(times_ms))

    def ms(self, stat: Stat) -> float:
        """The mean or the median. The mean stands in for a median that is not known."""
        return self.median_ms if stat == "median" and self.median_ms is not None else self.time_ms

    def times(self, factor: float) -> Timing:
        mean, median, spread = (ms and ms * factor for ms in (self.time_ms, self.median_ms, self.spread_ms))
        return self._replace(time_ms=mean or 0.0, median_ms=median, spread_ms=spread)

    def plus(self, other: Timing) -> Timing:
        is_known = self.median_ms is not None and other.median_ms is not None
        median = self.ms("median") + other.ms("median") if is_known else None
        spread = None if self.spread_ms is None else self.spread_ms + (other.spread_ms or 0.0)
        return self._replace(time_ms=self.time_ms + other.time_ms, median_ms=median, spread_ms=spread)


class Kind(NamedTuple):
    """Runs that did the same work, such as the decode steps of a generation."""

    name: str | None = None  # by the shapes that tell it from other kinds: "1x128"
    first_read: str | None = None  # as in `Run`
    details: object = None  # as in `Profile`
    idle_ms: float | None = None  # as in `Run`


class Inference(NamedTuple):
    """One run of the model."""

    times_ms: Mapping[str, float]  # by the row's name, in the order in which they ran
    latency_ms: float | None = None  # with the profiler on
    kind: Kind = Kind()  # one object for all runs of a kind


@dataclass
class Recording:
    """The times in a file, before anything is dropped or averaged. Without any, it is a benchmark.

    A reader fills in either `inferences` or `rows`.
    """

    file: File
    run: Run = field(default_factory=Run)
    # The file's own figures. Where it counts no runs, rows that repeat are those of successive runs.
    rows: list[Timing] = field(default_factory=list)
    runs: int | None = None  # how many inferences are behind `rows`
    # What a time in `rows` is. "run": of one inference. "total": of all `runs`. "uncounted": the same, in a
    # format that cannot count its runs, so that any `runs` is inferred and gives way to the user's.
    # "cycles": no time at all.
    scale: Literal["run", "total", "uncounted", "cycles"] = "run"
    assumes_ms: bool = False  # the file names no unit, though its format is in milliseconds
    inferences: list[Inference] = field(default_factory=list)
    # For the rows of `inferences`: what ran each and what its time is, where that is not the default.
    roles: Mapping[str, tuple[str | None, Measures]] = field(default_factory=dict)
    # Whether the first run of a kind is the warm-up. A "mixed" one is in the file's own means.
    warm_up: Literal["first", "maybe", "none", "mixed"] = "maybe"
    parents: Mapping[str, str] = field(default_factory=dict)  # for a row, the one whose time includes it
    total_ms: float | None = None  # of all rows, by the file's own account and in the scale of `rows`
    is_whole: bool = False  # the format has a row for every layer that ran
    details: object = None  # as in `Profile`
    warnings: list[str] = field(default_factory=list)  # these two as in `Profile`
    remarks: list[str] = field(default_factory=list)
    # Where it takes the model, or the user's count of runs, to read the file: how to read it with those.
    # It is called if the recording becomes a stage, and raises StagemapError if a doubt is left.
    settle: Callable[[Graph | None, int | None], Recording] | None = None


@dataclass(slots=True)
class Profile:
    """The times of one inference. Once joined to a graph, `rows` go by the names of its nodes."""

    rows: list[Timing]
    file: File
    unmatched: list[Timing] = field(default_factory=list)  # rows that name no node
    runs: int | None = None
    run: Run = field(default_factory=Run)
    stat: Stat = "mean"  # what tables show unless they are told: the median where stalls moved the means
    runs_ms: tuple[
        float, ...
    ] = ()  # the sum of the rows in each run, as in `Latency`, if the file lists them
    in_ms: bool = True  # otherwise only the rows' shares are known, and they are percentages
    assumes_ms: bool = False  # as in `Recording`
    has_warm_up: bool = False  # the times include a run that was still warming up
    is_whole: bool = False  # by its own account, it has a row for every layer that ran
    node_shapes: NodeShapes = field(default_factory=dict)
    details: object = None  # what only its tool needs to join it, of the type `Tool.profile_details`
    warnings: tuple[str, ...] = ()  # kept, so that a saved page can show them
    remarks: tuple[str, ...] = ()  # what was done to the times, in sentences
    # Where the file's runs differ in their input shapes, as prefill and decode do: a profile for each kind,
    # not joined, with its name in `run.shapes`.
    other_shapes: list[Profile] = field(default_factory=list)

    @property
    def work(self) -> list[Timing]:
        """The rows that time work, whether or not they name a node."""
        return [row for row in (*self.rows, *self.unmatched) if row.measures == "work"]

    @property
    def total(self) -> float:
        return sum(row.ms(self.stat) for row in self.work)

    @property
    def total_ms(self) -> float | None:
        return self.total if self.in_ms and self.work else None

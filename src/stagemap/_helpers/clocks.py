"""The clocks of a timed call, and which of them tells the program's own time on a busy machine."""

from __future__ import annotations

import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import NamedTuple

_STRETCHED, _FULL = 1.03, 0.95
_POLL_S, _MOST_POLLS = 0.004, 75  # the system adds up other threads' time only once in a tick


class Turn(NamedTuple):
    """The mean of some calls in a row."""

    wall_ms: float
    cpu_ms: float  # of the calling thread
    all_cpu_ms: float  # of all threads
    has_waited: bool  # by its own doing: for a file, a lock, a device or a sleep


class Times(NamedTuple):
    before: list[float]
    after: list[float]
    stretch: float  # how many times as long other programs made the wall time
    is_cpu_time: bool


if sys.platform == "win32":

    def _waits() -> float:
        return time.perf_counter()  # unknown, so it always counts as having waited

else:
    import resource

    def _waits() -> float:
        return resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)).ru_nvcsw


def timed(run: Callable[[], object], count: int = 1) -> Turn:
    waits, everyone, cpu, wall = _waits(), time.process_time(), time.thread_time(), time.perf_counter()
    for _ in repeat(None, count):
        run()
    wall, cpu, everyone = time.perf_counter() - wall, time.thread_time() - cpu, time.process_time() - everyone
    return Turn(1000 * wall / count, 1000 * cpu / count, 1000 * everyone / count, _waits() != waits)


def times_of(before: Sequence[Turn], after: Sequence[Turn]) -> Times:
    """Wall times, unless other programs have stretched those and CPU time can stand in.

    It can for one thread that never waits, since that is on the processor whenever it is let. For a program
    that sleeps, reads or spreads its work, CPU time would hide the very change that is asked about.
    """
    stretch = stretch_of([*before, *after])
    is_cpu_time = stretch > 1 and all(map(_only_computes, (before, after)))
    a, b = (
        [turn.cpu_ms if is_cpu_time and not turn.has_waited else turn.wall_ms for turn in side]
        for side in (before, after)
    )
    return Times(a, b, stretch, is_cpu_time)


def stretch_of(turns: Sequence[Turn]) -> float:
    """How many times as long other programs made the wall time. A turn that waited cannot tell."""
    working = [turn for turn in turns if not turn.has_waited]
    wall_ms, cpu_ms = sum(turn.wall_ms for turn in working), sum(turn.cpu_ms for turn in working)
    is_own_doing = (
        sum(turn.all_cpu_ms for turn in working) > _FULL * _processors() * wall_ms
    )  # too many threads
    return wall_ms / cpu_ms if wall_ms > _STRETCHED * cpu_ms > 0 and not is_own_doing else 1.0


def _processors() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _only_computes(turns: Sequence[Turn]) -> bool:
    is_alone = sum(turn.all_cpu_ms for turn in turns) < 1.1 * sum(turn.cpu_ms for turn in turns)
    return is_alone and statistics.fmean(turn.has_waited for turn in turns) <= 0.1


def wait_for_own_threads() -> bool:
    """Until this process's other threads are idle. False if they go on."""
    for _ in range(_MOST_POLLS):
        start = time.process_time()
        time.sleep(_POLL_S)
        if time.process_time() - start < _POLL_S / 4:
            return True
    return False

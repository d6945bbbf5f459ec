"""The clocks of a timed call, and which of them tells the program's own time on a busy machine."""

from __future__ import annotations

import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import NamedTuple

_STRETCHED, _FULL, _FEW = 1.03, 0.95, 0.1
_POLL_S, _MOST_POLLS = 0.004, 75  # the system adds up other threads' time only once in a tick


class Turn(NamedTuple):
    """The mean of some calls in a row."""

    wall_ms: float
    cpu_ms: float  # of the calling thread
    all_cpu_ms: float  # of all threads
    # What the calling thread would have taken with a processor always free for it. None is unknown.
    own_ms: float | None


class Times(NamedTuple):
    before: list[float]
    after: list[float]
    stretch: float  # how many times as long other programs made the wall time
    is_taken_off: bool  # the times are without that


if sys.platform == "win32":

    def _waits() -> float:
        return time.perf_counter()  # unknown, so it always counts as having waited

else:
    import resource

    def _waits() -> float:
        return resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)).ru_nvcsw


def _queued_s() -> float | None:
    """How long this thread has been ready to run, with no processor free. Only Linux tells."""
    try:
        with open("/proc/thread-self/schedstat", "rb", buffering=0) as counts:
            return int(counts.read().split()[1]) / 1e9
    except OSError:
        return None


def timed(run: Callable[[], object], count: int = 1) -> Turn:
    # The clocks that cost the most to read are the outermost.
    queued, waits = _queued_s(), _waits()
    everyone, cpu, wall = time.process_time(), time.thread_time(), time.perf_counter()
    for _ in repeat(None, count):
        run()
    wall, cpu, everyone = time.perf_counter() - wall, time.thread_time() - cpu, time.process_time() - everyone
    own: float | None = cpu  # if it never waited by its own doing: for a file, a lock or a sleep
    if _waits() != waits:
        now_queued = _queued_s()
        own = None if queued is None or now_queued is None else max(wall - (now_queued - queued), cpu)
    ms = 1000 / count
    return Turn(ms * wall, ms * cpu, ms * everyone, None if own is None else ms * own)


def times_of(before: Sequence[Turn], after: Sequence[Turn]) -> Times:
    """Wall times, less what other programs took of them where that is known.

    It is known of a program with one thread. Several wait for each other as well, and CPU time is no way out
    there: it would hide the gain from spreading the work.
    """
    stretch = stretch_of([*before, *after])
    is_taken_off = stretch > 1 and all(map(_is_known, (before, after)))
    a, b = ([(is_taken_off and turn.own_ms) or turn.wall_ms for turn in side] for side in (before, after))
    return Times(a, b, stretch, is_taken_off)


def stretch_of(turns: Sequence[Turn]) -> float:
    """How many times as long other programs made the wall time."""
    wall_ms, own_ms = sum(turn.wall_ms for turn in turns), sum(turn.own_ms or turn.wall_ms for turn in turns)
    has_too_many_threads = sum(turn.all_cpu_ms for turn in turns) > _FULL * _processors() * wall_ms
    return wall_ms / own_ms if wall_ms > _STRETCHED * own_ms > 0 and not has_too_many_threads else 1.0


def _processors() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _is_known(turns: Sequence[Turn]) -> bool:
    others_ms = sum(turn.all_cpu_ms - turn.cpu_ms for turn in turns)
    is_alone = others_ms < _FEW * sum(turn.own_ms or 0 for turn in turns)
    return is_alone and statistics.fmean(turn.own_ms is None for turn in turns) <= _FEW


def wait_for_own_threads() -> bool:
    """Until this process's other threads are idle. False if they go on."""
    for _ in range(_MOST_POLLS):
        start = time.process_time()
        time.sleep(_POLL_S)
        if time.process_time() - start < _POLL_S / 4:
            return True
    return False

"""What each kind of event costs the recorder, here and now. The clock follows this file's lines."""

from __future__ import annotations

import calendar
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stagemap.measure.recorder.clock import Clock, Suspended
from stagemap.measure.recorder.followed import Modules
from stagemap.measure.recorder.operators import Profiler
from stagemap.measure.recorder.places import Cost, Cursor, Places

_REPEATS = 5
_MOST_SLOWING = 2.0


def _lines() -> None:
    total, seen = 0, dict[int, int]()
    for i in range(200):
        key = i & 15
        total += seen.get(key, 0)
        seen[key] = i


def _smaller(a: tuple[int, int], b: int) -> int:
    return min(a[0], b)


def _calls() -> None:
    for i in range(200):
        _smaller((i, 1), 2)


def _hidden_calls() -> None:
    for _ in range(200):
        calendar.isleap(1999)


class _Settings:
    """With short names, so that one line can do much."""

    def __init__(self) -> None:
        self.n, self.d, self.s = 1, {"a": 2}, self


def _long_lines() -> None:
    s = _Settings()
    for _ in range(100):
        s.n = (
            s.s.s.n * s.s.n + len(s.s.d) * s.s.d["a"] - s.s.s.s.n + min(s.s.n, s.s.s.n) * abs(s.s.n) and s.s.n
        )


def _usual(work: Callable[[], object]) -> float:
    """In microseconds."""
    spent = []
    for _ in range(_REPEATS):
        start = time.perf_counter_ns()
        work()
        spent.append(time.perf_counter_ns() - start)
    return statistics.median(spent) / 1000


def clock_costs() -> NDArray[np.float64]:
    """The microseconds of an event of each `Cost`, and last by how much tracing slows Python itself."""
    extra, counts = [], []
    previous = Suspended()  # a debugger would slow the plain runs
    try:
        for work in (_lines, _calls, _hidden_calls, _long_lines):
            work()  # Python specialises code that has run for a while
            plain = _usual(work)
            clock, places = Clock({}, Modules(), lambda frame: None), Places()
            clock.start()
            traced = _usual(work)
            clock.stop()
            kinds = places.of_moves(places.replay(Cursor(), clock.take().log))[1]
            extra.append(traced - plain)
            counts.append([*np.bincount(kinds, minlength=len(Cost)) / _REPEATS, plain])
    finally:
        previous.resume()
    # A disturbed run must not make one figure absurd, and the others with it.
    table, extras = np.array(counts), np.array(extra)
    slowing = np.clip(np.linalg.solve(table, extras)[-1], 0, _MOST_SLOWING)
    costs = np.linalg.solve(table[:-1, :-1], (extras - slowing * table[:, -1])[:-1])
    return np.append(costs.clip(0), slowing)


def profiler_cost() -> float:
    """The microseconds of an event of torch's profiler, with shapes and allocations."""
    torch: Any = sys.modules["torch"]
    data, weight = torch.ones(1, 4, 16, device="cpu"), torch.ones(16, 16, device="cpu")

    def work() -> None:
        for _ in range(6):
            result = torch.nn.functional.linear(data, weight) * 2
            result.transpose(1, 2)[:, :4].mean(-1)

    # The caller's modes, such as one that counts operators, are to see the program alone.
    with (
        torch._C._DisableTorchDispatch(),
        torch._C.DisableTorchFunction(),
        torch.autocast("cpu", enabled=False),
    ):
        plain, profiler = _usual(work), Profiler(detailed=True)
        profiler.start()
        try:
            profiled = _usual(work)
        finally:
            profiler.stop()
    return max(profiled - plain, 0) / (len(profiler.read(0).events) / _REPEATS)

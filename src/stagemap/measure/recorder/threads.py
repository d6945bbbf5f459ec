"""Runs the clock and the profiler on a block's threads, and hands their events to a tally in stretches."""

from __future__ import annotations

import contextlib
import functools
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from types import FrameType
from typing import Any

import numpy as np

from stagemap._helpers.garbage_collection import collector_paused
from stagemap.errors import StagemapError
from stagemap.measure.recorder import calibration, operators
from stagemap.measure.recorder.clock import Clock
from stagemap.measure.recorder.followed import Modules
from stagemap.measure.recorder.operators import Profiler, Seen, ThreadProfiler
from stagemap.measure.recorder.tally import Strand, Tally

# Of the clock, in one stretch. Short ones need less memory, but the end of each waits for the device.
_MOST_EVENTS, _MOST_EVENTS_WITH_DEVICE = 9_000, 400_000
_GRACE_S = 0.05  # for a thread that is still running when the block ends, to hand in its events

_MOST_EVENTS_WITHIN = 500_000  # where a stretch cannot end. Beyond them the profiler stops until it can.

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(signal, name)]

_DISPLACED = (
    "A debugger or an interrupt took the recorder's place within the block. All that ran from then on is on "
    "that line, and in uncertain_ms. Record without breakpoints."
)
_OWN_PROFILER = (
    "The program starts torch's profiler itself, and there can be only one. From then on its lines are timed "
    "without operators or memory, and are in uncertain_ms. Take that profiler out."
)
_TOO_LONG = (
    "One compiled function or operator ran too many lines of Python to keep. The rest of that call is timed "
    "without operators or memory, and is in uncertain_ms. Record a shorter call."
)

_active: Recorder | None = None


class Recorder:
    """It may be started again, for a further pass into the same tally."""

    def __init__(self, *, keeps_order: bool = False, folds: bool = True) -> None:
        _check_alone()
        self.tally = Tally(calibration.clock_costs(), keeps_order=keeps_order, folds=folds)
        self.kinds: dict[int, Any] = {}
        self.modules = Modules()
        self.lock = threading.RLock()  # for the tally
        self.warnings: dict[str, None] = {}
        self._others: dict[int, _Thread] = {}

    def start(self, frame: FrameType | None = None) -> None:
        """`frame` holds the block. Without one, only what is called from here on is followed."""
        global _active
        _check_alone()
        self._main = _Thread(self, is_main=True)
        self._main.start_profiler()
        _active, self._hook, self._submit = self, threading.gettrace(), ThreadPoolExecutor.submit
        threading.settrace(self._on_new_thread)

        # A pool's threads may be older than the block, and no trace function can be set from outside.
        def submit(pool: Any, task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            return self._submit(pool, functools.partial(self._run_task, task), *args, **kwargs)

        ThreadPoolExecutor.submit = submit  # type: ignore[method-assign]
        gc.callbacks.append(self._main.clock.on_collection)
        self._main.start_clock(frame)

    def stop(self, *, has_failed: bool = False) -> None:
        global _active
        try:
            self._main.stop()
        finally:
            _active = None
            with contextlib.suppress(ValueError):
                gc.callbacks.remove(self._main.clock.on_collection)
            if self._main.clock.was_displaced and not has_failed:  # an interrupt takes the clock away too
                self.warnings[_DISPLACED] = None
            threading.settrace(self._hook)
            ThreadPoolExecutor.submit = self._submit  # type: ignore[method-assign]
            running = list(self._others.values())
            for thread in running:
                thread.ask_to_stop()
            for number, thread in enumerate(running):
                thread.abandon(0 if number else _GRACE_S)
            self._others.clear()

    def _follow(self) -> _Thread:
        thread = self._others[threading.get_ident()] = _Thread(self, is_main=False)
        thread.start_profiler()
        return thread

    def _leave(self, thread: _Thread) -> None:
        thread.stop()
        self._others.pop(threading.get_ident(), None)

    def _run_task(self, task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if _active is not self or threading.get_ident() in self._others:
            return task(*args, **kwargs)
        thread = self._follow()
        thread.start_clock(None)
        try:
            return task(*args, **kwargs)
        finally:
            self._leave(thread)

    def _on_new_thread(self, frame: FrameType, event: Any, arg: Any) -> Any:
        """`frame` is that of the thread's `run`."""
        sys.settrace(self._hook)
        if _active is not self or is_of_pool(threading.current_thread()):  # there, each task is followed
            return self._hook and self._hook(frame, event, arg)
        thread = self._follow()
        thread.start_clock(None)
        on_line = sys.gettrace()(frame, event, arg)  # type: ignore[misc]

        def until_return(frame: FrameType, event: Any, arg: Any) -> Any:
            if on_line:
                on_line(frame, event, arg)
            if event == "return":
                self._leave(thread)
            return until_return

        return until_return


class _Thread:
    def __init__(self, recorder: Recorder, *, is_main: bool) -> None:
        self._recorder, self._tally, self._is_main = recorder, recorder.tally, is_main
        self.clock = Clock(recorder.kinds, recorder.modules, self._on_due)
        self._profiler: Profiler | None = None
        self._is_asked_to_stop = False
        self._is_blind = False  # operators may run, but no profiler does
        self._handed_in = threading.Event()

    def start_profiler(self) -> None:
        if not operators.has_torch():
            return
        operators.never_compile(self.clock.codes)
        if self._is_main:
            self._tally.profiler_cost = self._tally.profiler_cost or calibration.profiler_cost()
        elif sys.modules["torch"].autograd._profiler_enabled():  # the thread has one of its own
            return
        profiler = (Profiler if self._is_main else ThreadProfiler)(detailed=True)
        profiler.start()
        self._profiler = profiler

    def start_clock(self, frame: FrameType | None) -> None:
        running = self.clock.running(frame)
        with self._recorder.lock:
            self._strand = Strand(self._tally.places.cursor(running), self._is_main)
        self.clock.start()

    def stop(self) -> None:
        """On the thread itself."""
        if not self.clock.is_stopped:
            self.clock.stop()
            self._hand_in(blind=None)

    def ask_to_stop(self) -> None:
        self._is_asked_to_stop = True
        self.clock.wake()

    def abandon(self, patience_s: float) -> None:
        """From another thread, which cannot stop this one's profiler. Its lines still count."""
        self._handed_in.wait(patience_s)
        with self._recorder.lock:
            if not self._handed_in.is_set():
                self._handed_in.set()
                # Whether it has worked or waited since its last event is unknown.
                self._tally.add(self._strand, self.clock.take(), Seen(), slice(None))

    def _on_due(self, frame: FrameType) -> None:
        profiler, count = self._profiler, len(self.clock)
        most = _MOST_EVENTS_WITH_DEVICE if profiler and profiler.uses_device else _MOST_EVENTS
        # Another thread hands in often, since it may be asleep when the block ends.
        is_due = count > most or not self._is_main
        if self.clock.met_profiler:
            self._recorder.warnings[_OWN_PROFILER] = None
            if profiler or is_due:
                self._hand_in(blind=True)
            if self._is_asked_to_stop:
                self.stop()
        elif is_due or (profiler is None and operators.has_torch()):
            if profiler and not profiler.can_stop:
                return
            if self._is_asked_to_stop:
                self.stop()
            elif not operators.has_torch() or operators.is_between_operators(frame):
                self._hand_in(blind=False)
            elif count > (_MOST_EVENTS_WITHIN if profiler else most):
                self._recorder.warnings[_TOO_LONG] = None
                self._hand_in(blind=True)

    def _hand_in(self, *, blind: bool | None) -> None:
        """End a stretch. `blind` is whether the next goes without a profiler, or None if none follows."""
        # A range must not outlast the profiler that saw it begin.
        ranges, start = self.clock.open_ranges[:] if self._profiler else [], time.perf_counter_ns()
        self.clock.note_wait()
        with _signals_held(), collector_paused(), self._recorder.lock:
            profiler, self._profiler = self._profiler, None
            ticks = None if self._handed_in.is_set() else self.clock.take(start)
            for opened in reversed(ranges):
                opened.__exit__(None, None, None)
            if profiler:
                profiler.stop()
            if ticks:
                unseen = (
                    slice(None)
                    if self._is_blind
                    else slice(-1, None)
                    if self.clock.was_displaced
                    else slice(0)
                )
                self._tally.add(
                    self._strand, ticks, profiler.read(ticks.stamps[0]) if profiler else Seen(), unseen
                )
            if blind is None:
                self._handed_in.set()
            elif not blind:
                self.start_profiler()
            self._is_blind = bool(blind)
            for opened in ranges:
                opened.__enter__()
            if not self._is_main:  # the block's thread may be waiting for this too
                self._tally.waits.add_work(np.array([start, time.perf_counter_ns()]) / 1000, np.zeros(1))
            self.clock.mark()


def is_of_pool(thread: threading.Thread) -> bool:
    return getattr(getattr(thread, "_target", None), "__module__", "") == ThreadPoolExecutor.__module__


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    """Ctrl-C or an alarm takes effect afterwards. Among small operators, reading takes most of the time."""
    is_main = threading.current_thread() is threading.main_thread()
    handlers: dict[int, Any] = {
        n: handler for n in _SIGNALS if is_main and callable(handler := signal.getsignal(n))
    }
    held: dict[int, FrameType | None] = {}
    for number in handlers:
        signal.signal(number, held.__setitem__)
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    for number, frame in held.items():
        handlers[number](number, frame)


def _check_alone() -> None:
    if _active is not None:
        raise StagemapError(
            "A block is being recorded already, and there can be only one. End that one first."
        )


def _after_fork() -> None:
    """A child, such as a DataLoader's worker, is not recorded: nothing would ever read its events."""
    global _active
    if _active is not None:
        recorder, _active = _active, None
        with contextlib.suppress(AttributeError):
            recorder._main.clock.stop()
        sys.settrace(None)
        if operators.has_torch():
            sys.modules["torch"].autograd._enable_record_function(False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

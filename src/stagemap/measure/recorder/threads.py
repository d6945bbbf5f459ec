"""Runs the clock and the profiler on a block's threads, and hands their events to a tally in stretches."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import FrameType
from typing import Any

from stagemap._helpers.garbage_collection import collector_paused
from stagemap.errors import StagemapError
from stagemap.measure.recorder import calibration, operators
from stagemap.measure.recorder.clock import Clock
from stagemap.measure.recorder.followed import Modules
from stagemap.measure.recorder.operators import Profiler, Seen, ThreadProfiler
from stagemap.measure.recorder.tally import Strand, Tally

# Of the clock, in one stretch. Short ones are quicker to read, but the end of each waits for the device.
_MOST_EVENTS, _MOST_EVENTS_WITH_DEVICE = 20_000, 400_000
_GRACE_S = 0.05  # for a thread that is still running when the block ends, to hand in its events

_active: Recorder | None = None


class Recorder:
    """It may be started again, for a further pass into the same tally."""

    def __init__(self, *, keeps_order: bool = False, folds: bool = True) -> None:
        _check_alone()
        self.tally = Tally(calibration.clock_costs(), keeps_order=keeps_order, folds=folds)
        self.kinds: dict[int, Any] = {}
        self.modules = Modules()
        self.lock = threading.RLock()  # for the tally
        self.was_displaced = False  # by a debugger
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
        self._main.start_clock(frame)

    def stop(self) -> None:
        global _active
        try:
            self._main.stop()
        finally:
            _active, self.was_displaced = None, self._main.clock.was_displaced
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
        target = getattr(threading.current_thread(), "_target", None)
        if _active is not self or getattr(target, "__module__", "") == ThreadPoolExecutor.__module__:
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
            self._hand_in(goes_on=False)

    def ask_to_stop(self) -> None:
        self._is_asked_to_stop = True
        self.clock.wake()

    def abandon(self, patience_s: float) -> None:
        """From another thread, which cannot stop this one's profiler. Its lines still count."""
        self._handed_in.wait(patience_s)
        with self._recorder.lock:
            if not self._handed_in.is_set():
                self._handed_in.set()
                ticks = self.clock.take()
                ticks.stamps[-1] = ticks.stamps[-2]  # whether it has worked or waited since is unknown
                self._tally.add(self._strand, ticks, Seen(), is_blind=True)

    def _on_due(self, frame: FrameType) -> None:
        lacks_profiler = self._is_main and self._profiler is None and operators.has_torch()
        most = _MOST_EVENTS_WITH_DEVICE if self._profiler and self._profiler.uses_device else _MOST_EVENTS
        if not (self._is_asked_to_stop or lacks_profiler or len(self.clock) > most):
            return
        if self._profiler and not operators.is_between_operators(frame):
            self.clock.wake()
        elif self._is_asked_to_stop:
            self.stop()
        else:
            self._hand_in(goes_on=True)
            self.clock.mark()

    @collector_paused()
    def _hand_in(self, *, goes_on: bool) -> None:
        # A range must not outlast the profiler that saw it begin.
        ranges, profiler, self._profiler = self.clock.open_ranges[:], self._profiler, None
        self.clock.note_wait()
        start = time.perf_counter_ns()
        try:
            with self._recorder.lock:
                ticks = None if self._handed_in.is_set() else self.clock.take()
                for opened in reversed(ranges):
                    opened.__exit__(None, None, None)
                if profiler:
                    profiler.stop()
                if ticks:
                    seen = profiler.read(ticks.stamps[0]) if profiler else Seen()
                    self._tally.add(self._strand, ticks, seen, is_blind=self.clock.was_displaced)
                if not self._is_main:  # the block's thread may be waiting for this too
                    self._tally.others_us += (time.perf_counter_ns() - start) / 1000
                if not goes_on:
                    self._handed_in.set()
            if goes_on:
                self.start_profiler()
        finally:
            for opened in ranges:
                opened.__enter__()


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

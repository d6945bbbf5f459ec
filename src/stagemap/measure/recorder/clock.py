"""The line clock. It logs a time at each line, call and return of one thread, and does nothing else.

An event makes no tuple or other container: the garbage collector would run, and be charged to the user.
"""

from __future__ import annotations

import inspect
import sys
import threading
import time
from array import array
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

from stagemap.measure.recorder.followed import Function, Kind, Modules, is_own, kind_of

RETURN, SKIP, RANGE_END = object(), object(), object()

_LONG_NS = 200_000  # after an interval this long the CPU clocks are read, which takes a system call
_PERIOD_NS = 10_000_000  # between two calls of `on_due`
_DUE, _DONE = -1, -2  # a collection that is under way has its first interval instead
_RESUMES = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

Tracer = Callable[[FrameType, str, Any], Any]


class Ticks(NamedTuple):
    """A stretch of events. Interval `i` lies between events `i` and `i + 1`.

    An event is a line's number, a `Function`, `Module` or `Kind` that is entered, a range's name, or one of
    the three constants above. A negative number is the line at which a generator goes on.
    """

    log: list[object]
    stamps: array[int]  # nanoseconds
    # The rest are by interval, and have only those that have any.
    waits: dict[int, tuple[int, int]]  # nanoseconds off the CPU, and those of other threads on it meanwhile
    own: dict[int, int]  # nanoseconds of the clock's own slow work
    unlogged: dict[int, int]  # calls within an import or a compilation


class Clock:
    """`on_due` is called now and then from within the trace function, with the frame that runs."""

    def __init__(self, kinds: dict[int, Any], modules: Modules, on_due: Callable[[FrameType], None]) -> None:
        self.open_ranges: list[Any] = []  # the record_function objects
        self.is_stopped = self.was_displaced = self.met_profiler = False
        self._ticks = Ticks([], array("q"), {}, {}, {})
        self._kinds, self._modules, self._on_due = kinds, modules, on_due
        self._traced: list[tuple[FrameType, Any]] = []
        self._thread, self._collection = threading.get_ident(), _DONE
        self._on_call, self._on_line, self.wake = self._tracers()

    def __len__(self) -> int:
        return len(self._ticks.log)

    def running(self, frame: FrameType | None) -> list[tuple[Function, int]]:
        """`frame` and its callers, outermost first, with their lines. The clock will follow them too."""
        running = []
        if frame and is_own(str(frame.f_globals.get("__name__"))):  # as for a script or a cell
            frame = None
        while frame:
            if isinstance(kind := self._learn(frame), Function):
                running.append((kind, frame.f_lineno))
                self._traced.append((frame, frame.f_trace))
            frame = frame.f_back
        return running[::-1]

    def start(self) -> None:
        """On this thread."""
        self._previous = Suspended()
        for frame, _ in self._traced:
            frame.f_trace = self._on_line
        self.mark()
        sys.settrace(self._on_call)

    def stop(self) -> None:
        """On its own thread. Whatever traced it before, such as a debugger, goes on."""
        current = sys.gettrace()
        self.was_displaced = current is not self._on_call
        for frame, tracer in self._traced:
            if frame.f_trace is self._on_line:
                frame.f_trace = tracer
        if current is None or not self.was_displaced:
            self._previous.resume()
        self._traced.clear()
        self.is_stopped = True
        self.wake()

    def mark(self) -> None:
        """An event that changes nothing. Each stretch begins and ends with one."""
        self._ticks.stamps.append(self.wake(False))
        self._ticks.log.append(SKIP)
        self._collection = _DUE

    def on_collection(self, phase: str, info: dict[str, int]) -> None:
        """For `gc.callbacks`. The next collection of generation 1 goes through the recorder's objects."""
        if info["generation"] == 1 and threading.get_ident() == self._thread:
            stamps = self._ticks.stamps
            if phase == "start" and self._collection == _DUE:
                self._collection = len(stamps) - 1
            elif self._collection >= 0:
                for interval in range(self._collection, len(stamps) - 1):
                    self._ticks.own[interval] = stamps[interval + 1] - stamps[interval]
                self._collection = _DONE

    def take(self, end: int = 0) -> Ticks:
        """The events so far, and a last one at `end` or later. The clock goes on after the next `mark`."""
        log, stamps, waits, own, unlogged = self._ticks
        count = min(len(log), len(stamps))  # an interrupt may have come between the two
        taken = Ticks([*log[:count], SKIP], stamps[:count], dict(waits), dict(own), dict(unlogged))
        taken.stamps.append(max(end, taken.stamps[-1]))
        del log[:], stamps[:]
        for each in (waits, own, unlogged):
            each.clear()
        return taken

    def note_wait(self) -> None:
        """Before `take`, on its own thread: the last interval may have been a wait too."""
        self._note_wait()

    def _learn(self, frame: FrameType) -> Function | Kind:
        # Hashing a code object is slow, so it goes by its id, which must then stay in use.
        if (key := id(frame.f_code)) not in self._kinds:
            self._kinds[key], self._kinds[-key] = kind_of(frame), frame.f_code
        kind: Function | Kind = self._kinds[key]
        return kind

    def _tracers(self) -> tuple[Tracer, Tracer, Callable[..., int]]:
        """Closures, whose variables are quicker to reach than attributes."""
        log, stamps, waits, own, unlogged = self._ticks
        add, stamp, now = log.append, stamps.append, time.perf_counter_ns
        kind_by_id, module_by_id = self._kinds.get, self._modules.known.get
        hidden, module_call = Kind.HIDDEN, Kind.MODULE
        last = due = off_cpu = others_cpu = muted_calls = 0
        muted: FrameType | None = None

        def note_wait() -> None:
            nonlocal off_cpu, others_cpu
            t, ours = now(), time.thread_time_ns()
            before, others = (off_cpu, others_cpu), time.process_time_ns() - ours
            off_cpu, others_cpu = t - ours, others
            if log and (wait := off_cpu - before[0]) > _LONG_NS // 4:
                waits[len(log) - 1] = wait, others - before[1]

        def wake(at_once: bool = True) -> int:
            """Have the next event call `on_due`, or else begin a new period."""
            nonlocal last, due
            if not at_once:
                note_wait()
                last = now()
            due = 0 if at_once else last + _PERIOD_NS
            return last

        def pause(frame: FrameType, t: int) -> int:
            """The slow path. Return the time of the event, which is later if a new stretch has begun."""
            nonlocal due
            if t - last > _LONG_NS:
                note_wait()
            if t > due and not self.is_stopped:
                due = t + _PERIOD_NS
                self._on_due(frame)
            if self.is_stopped:  # a generator's frame keeps its trace function
                del log[:], stamps[:]
                return t
            t, begun = now(), max(t, last)
            own[len(log) - 1] = own.get(len(log) - 1, 0) + t - begun
            return t

        def on_line(frame: FrameType, event: str, arg: Any) -> Any:
            nonlocal last
            t = now()
            if t - last > _LONG_NS or t > due:
                t = pause(frame, t)
            last = t
            if event == "line":
                stamp(t)
                add(frame.f_lineno)
            elif event == "return":
                stamp(t)
                add(RETURN)
            return on_line

        def on_call(frame: FrameType, event: str, arg: Any) -> Any:
            nonlocal last, muted_calls
            if muted is not None:
                muted_calls += 1
                return None
            t = now()
            if t - last > _LONG_NS or t > due:
                t = pause(frame, t)
            last = t
            stamp(t)
            kind = kind_by_id(id(frame.f_code))
            if kind is hidden:
                add(SKIP)
                return None
            if kind.__class__ is Function and not kind.code.co_flags & _RESUMES:
                add(kind)
                return on_line
            # Reading f_locals keeps a frame's variables alive, so it is read in no frame of the user's.
            if kind is module_call and (module := module_by_id(id(frame.f_locals["self"]))):
                frame.f_trace_lines = False
                add(module)
                return on_line
            tracer = on_rare_call(frame, t)
            own[len(log) - 1] = now() - t
            return tracer

        def on_rare_call(frame: FrameType, t: int) -> Any:
            nonlocal muted, muted_calls
            kind = self._learn(frame)
            if isinstance(kind, Function):
                add(kind)
                if kind.code.co_flags & _RESUMES and frame.f_lineno != kind.code.co_firstlineno:
                    stamp(t)
                    add(-(frame.f_lineno or 1))
                return on_line
            if kind in (Kind.MODULE, Kind.COMPILING, Kind.IMPORTING):
                frame.f_trace_lines = False
                if kind is Kind.MODULE:
                    module = frame.f_locals["self"]
                    add(module_by_id(id(module)) or self._modules.learn(module))
                    return on_line
                muted, muted_calls = frame, 0
                add(kind)
                return on_muted
            add(SKIP if kind in (hidden, Kind.PROFILER) else self._range(kind, frame.f_locals))
            if kind is Kind.PROFILER and not self.is_stopped:
                self.met_profiler = True
                self._on_due(frame)
            return None

        def on_muted(frame: FrameType, event: str, arg: Any) -> Any:
            nonlocal muted, due
            if event == "return":
                muted, unlogged[len(log) - 1] = None, muted_calls
                on_line(frame, event, arg)
                due = 0  # torch may just have been imported
            return on_muted

        self._note_wait = note_wait
        self.codes = [each.__code__ for each in (on_call, on_line, on_muted, Clock.on_collection)]
        return on_call, on_line, wake

    def _range(self, kind: Kind, variables: dict[str, Any]) -> object:
        opened = variables.get("self")
        if opened is None:  # NVTX
            return str(variables.get("msg")) if kind is Kind.RANGE_START else RANGE_END
        if not hasattr(opened, "run_callbacks_on_exit"):  # another class of record_function's module
            return SKIP
        is_named = not str(opened.name).startswith("## ")  # as Inductor marks the call of a graph
        if kind is Kind.RANGE_START:
            self.open_ranges.append(opened)
            return str(opened.name) if is_named else SKIP
        if opened not in self.open_ranges:
            return SKIP
        self.open_ranges.remove(opened)
        return RANGE_END if is_named else SKIP


class Suspended:
    """The thread's trace function as of now, such as a debugger's or coverage's."""

    def __init__(self) -> None:
        self._tracer: Any = sys.gettrace()
        sys.settrace(None)
        # One in C, as coverage's is, keeps a stack of its own. It gets no event until that can be put right.
        self._has_stack = self._tracer is not None and not inspect.isroutine(self._tracer)
        self._depth = len(frames := _frames())
        for frame in frames if self._has_stack else ():
            frame.f_trace = None

    def resume(self) -> None:
        frames, tracer = _frames(), self._tracer
        if self._has_stack:
            for frame in frames:
                frame.f_trace = frame.f_trace or tracer
            missed = len(frames) - self._depth
            for event in ["call"] * missed + ["return"] * -missed:
                tracer(frames[0], event, None)
        sys.settrace(tracer)


def _frames() -> list[FrameType]:
    """The caller's, and then its callers'."""
    frames = [sys._getframe(1)]
    while frames[-1].f_back:
        frames.append(frames[-1].f_back)
    return frames

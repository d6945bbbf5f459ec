"""torch's profiler, started and stopped without a word, with its events on the line clock's time."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import glob
import os
import re
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stagemap.errors import StagemapError
from stagemap.tools.torch.eager import shapes
from stagemap.tools.torch.eager.events import Call, Event, Thread
from stagemap.tools.torch.eager.memory import Allocation
from stagemap.tools.torch.eager.steps import COPY, Timed, is_operator, timelines

_ANCHOR, _ANCHORS = "stagemap anchor", 5
_MEMORY = "[memory]"
_CHATTER = re.compile(
    rb"^(?:(?:USDT|STAGE|INFO|WARNING|ERROR):\d{4}-\d\d-\d\d |.*between all profiler and kineto events).*\n?",
    re.M,
)
_WITHIN_OPERATORS = (
    "torch._ops", "torch._library", "torch.library", "torch.autograd", "torch._tensor", "torch.jit",
    "torch._jit", "torch._inductor", "torch._functorch", "torch._higher_order_ops",
)  # fmt: skip
_LAUNCH = re.compile(r"(?:cuda|cu|hip|ur|ze)[A-Z][A-Za-z0-9_]*")


class Seen(NamedTuple):
    """Times are in microseconds from the origin that `Profiler.read` was given."""

    steps: list[Timed] = []  # noqa: RUF012
    elsewhere: list[Timed] = []  # noqa: RUF012  # on threads that torch itself runs, as for `jit.fork`
    allocations: list[Allocation] = []  # noqa: RUF012
    events: NDArray[np.float64] = np.zeros(0)  # when the profiler noted anything, which cost it time
    kernels: list[tuple[float, float]] = []  # noqa: RUF012  # their starts and ends


class _Live(Event, gc=False):
    known: Call = Call()

    def call(self) -> Call:
        return self.known


def has_torch() -> bool:
    """Whether the program has imported it. It may want to set the environment first, or not need it."""
    return hasattr(getattr(sys.modules.get("torch"), "autograd", None), "profiler")


def is_between_operators(frame: FrameType | None) -> bool:
    """Whether nothing that the profiler watches can be under way.

    If it ended under the next profiler, it would write to the memory of this one, which is freed by then.
    """
    compiled = getattr(sys.modules.get("torch._dynamo.utils"), "orig_code_map", ())
    while frame:
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        if module.startswith(_WITHIN_OPERATORS) or code.co_name == "__torch_dispatch__" or code in compiled:
            return False
        frame = frame.f_back
    return True


def never_compile(codes: Iterable[CodeType]) -> None:
    """Within a compiled function, Dynamo would try to compile the clock's own functions."""
    frames = sys.modules["torch"]._C._dynamo.eval_frame
    for code in codes:
        if hasattr(frames, "set_code_exec_strategy"):
            skip = frames._FrameAction.SKIP
            frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))
        else:
            frames.skip_code(code)


class Profiler:
    """It sees the thread that starts it, autograd's threads, and every kernel on a device."""

    def __init__(self, *, detailed: bool) -> None:
        """`detailed` adds shapes and allocations."""
        self._torch, self._detailed = sys.modules["torch"], detailed
        self._anchors: list[int] = []
        self._device: str | None = None
        self._tensor = self._torch._C._profiler._TensorMetadata

    @property
    def uses_device(self) -> bool:
        return bool(self._device and getattr(self._torch, self._device).is_initialized())

    @property
    def can_stop(self) -> bool:
        """Waiting for the device would spoil a CUDA graph that is being captured."""
        return not (
            self._device == "cuda" and self.uses_device and self._torch.cuda.is_current_stream_capturing()
        )

    def start(self) -> None:
        torch = self._torch
        if torch.autograd._profiler_enabled():
            raise StagemapError(
                "torch's profiler is running already, and there can be only one. End that `with` block first."
            )
        self._device = next(
            (k for k in ("cuda", "xpu") if hasattr(torch, k) and getattr(torch, k).is_available()), None
        )
        self._profiler = torch.autograd.profiler.profile(
            use_kineto=True,
            record_shapes=self._detailed,
            profile_memory=self._detailed,
            **({"use_device": self._device} if self._device else {}),
        )
        # Kineto copies each event, to join it to a device's. Without one that is a third of the reading.
        if not self._device and hasattr(self._profiler, "activity_filters"):
            self._profiler.activity_filters = {torch._C._profiler.ProfilerActivity.CPU: {"USER_ANNOTATION"}}
        # torch would print a warning when a tensor from before the recording is freed.
        self._log_level, _log_level().value = _log_level().value, max(_log_level().value, 2)
        with _quiet():
            self._profiler.__enter__()
        self._anchor()

    def stop(self) -> None:
        self._anchor()
        if not self.uses_device:
            self._profiler.use_device = None  # or it would start the device, only to wait for it
        elif self._device == "cuda":  # it waits only for the current GPU, and would miss the others' kernels
            for gpu in filter(self._torch.cuda.memory_reserved, range(self._torch.cuda.device_count())):
                self._torch.cuda.synchronize(gpu)
        _log_level().value = self._log_level
        with _quiet():
            self._profiler.__exit__(None, None, None)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """It notes no operator of this thread."""
        self._torch.autograd._enable_record_function(False)
        try:
            yield
        finally:
            self._torch.autograd._enable_record_function(True)

    def read(self, origin_ns: int) -> Seen:
        """Through the tree of events, which is private. `events()` takes many times as long as the block."""
        roots = self._profiler.kineto_results.experimental_event_tree()
        anchors = _find_anchors(roots)
        ours = self._converter(sorted((each.start_time_ns, each.end_time_ns) for each in anchors), origin_ns)
        threads: dict[int, Thread] = defaultdict(Thread)
        own = threads[anchors[0].start_tid]
        allocations, events, has_device = [], [], bool(self._device or sys.platform == "darwin")
        operator_tag = self._torch._C._profiler._EventType.TorchOp
        scopes = self._torch._C._profiler.RecordScope
        by_id = functools.cache(
            lambda: {
                each.correlation_id(): each
                for each in self._profiler.kineto_results.events()
                if "conv" in each.name()
            }
        )

        def allocated(event: Any) -> int:
            fields, start = event.extra_fields, event.start_time_ns
            on_device = has_device and fields.device.type != "cpu"
            allocations.append(Allocation(ours(start), fields.ptr, fields.alloc_size, on_device))
            return int(start)

        def visit(children: list[Any], spans: list[Event] | None) -> None:
            for event in children:
                # A name is much quicker to get than a tag.
                if (name := event.name) == _MEMORY:
                    events.append(allocated(event))
                elif name[:6] == "aten::" or event.tag == operator_tag:
                    events.append(start := event.start_time_ns)
                    own = threads[event.start_tid].spans if spans is None else spans
                    is_step = is_operator(name)
                    if name != _ANCHOR and (
                        is_step or name[:3] == "## " or event.extra_fields.scope != scopes.USER_SCOPE
                    ):
                        own.append(self._span(name, event, ours(start), by_id))
                    if not is_step:
                        visit(event.children, own)
                    elif inner := event.children:
                        count = within(inner, own, (name, COPY) if self._detailed else ())
                        events.extend([start + event.duration_time_ns // 2] * count)

        def within(children: list[Any], spans: list[Event], wanted: tuple[str, ...]) -> int:
            """How many events lie within an operator. Of most, only that is needed."""
            count = len(children)
            for event in children:
                if (name := event.name) == _MEMORY:
                    allocated(event)
                elif name[:6] != "aten::" and event.tag != operator_tag:
                    count -= 1
                else:
                    if name in wanted:
                        spans.append(self._span(name, event, ours(event.start_time_ns), by_id))
                    if inner := event.children:
                        count += within(inner, spans, wanted)
            return count

        visit(roots, None)
        kernels = (
            _add_launches(self._profiler.kineto_results.events(), threads, own, ours)
            if self.uses_device
            else []
        )
        allocations.sort()
        # These functions refer to themselves, and so would keep all events until the next collection.
        by_id.cache_clear()
        del self._profiler
        return _seen(list(threads.values()), allocations, ours(np.array(events)), kernels)

    def _span(self, name: str, event: Any, start: float, by_id: Callable[[], dict[int, Any]]) -> Event:
        fields, tensors, values = event.extra_fields, [], tuple[str, ...]()
        for given in fields.inputs if self._detailed else ():
            for each in given if given.__class__ is list else (given,):
                if each.__class__ is self._tensor and (sizes := each.sizes):
                    tensors.append((tuple(sizes), each.dtype))
        if tensors and "conv" in name and (flat := by_id().get(event.correlation_id)):
            values = tuple(map(str, flat.concrete_inputs()))  # the tree lacks lists of numbers
        call = Call(*_tensors(name, tuple(tensors), values), fields.sequence_number)
        return _Live("X", "cpu_op", name, ts=start, dur=event.duration_time_ns / 1000, known=call)

    def _anchor(self) -> None:
        """Events at known times, which tie the profiler's clock to ours."""
        for _ in range(_ANCHORS):
            with self._torch._C._profiler._RecordFunctionFast(_ANCHOR):
                self._anchors.append(time.perf_counter_ns())

    def _converter(self, marks: list[tuple[int, int]], origin_ns: int) -> Callable[[Any], Any]:
        """Of each end's anchors the tightest counts. The two clocks may drift apart between them."""
        pairs = [
            (end - start, (start + end) // 2, at)
            for (start, end), at in zip(marks, self._anchors, strict=True)
        ]
        (_, first, ours), (_, last, ours_last) = min(pairs[:_ANCHORS]), min(pairs[_ANCHORS:])
        rate, offset = (ours_last - ours) / max(last - first, 1) / 1000, (ours - origin_ns) / 1000
        return lambda ns: offset + (ns - first) * rate


class ThreadProfiler(Profiler):
    """For the program's other threads. Only torch's older profiler can run on a thread by itself.

    Its newer one can watch all threads, but then it sees no allocation.
    """

    def start(self) -> None:
        settings = self._torch._C._profiler
        config = settings.ProfilerConfig(
            settings.ProfilerState.CPU, True, True, False, False, False, settings._ExperimentalConfig()
        )
        self._torch.autograd._enable_profiler_legacy(config)
        self._anchor()

    def stop(self) -> None:
        self._anchor()
        self._lists = self._torch.autograd._disable_profiler_legacy()

    def read(self, origin_ns: int) -> Seen:
        zero = next(event for events in self._lists for event in events)
        ran, allocated = [], []
        for thread, events in enumerate(self._lists):
            begun = {}
            for event in events:
                kind, ns = event.kind(), round(1000 * zero.cpu_elapsed_us(event))
                if kind == "push":
                    begun[event.handle()] = ns, event
                elif kind == "pop" and event.handle() in begun:
                    start, push = begun.pop(event.handle())
                    ran.append((start, ns, push.name(), thread, push))
                elif kind == "memory_alloc":
                    allocated.append((ns, event.cuda_memory_usage(), event.cpu_memory_usage()))
        ours = self._converter(sorted(each[:2] for each in ran if each[2] == _ANCHOR), origin_ns)
        threads = [Thread() for _ in self._lists]
        for start, end, name, thread, push in ran:
            tensors = tuple((tuple(sizes), None) for sizes in push.shapes() if sizes)
            call = Call(*_tensors(name, tensors, ()), push.sequence_nr())
            threads[thread].spans.append(
                _Live("X", "", name, ts=ours(start), dur=(end - start) / 1000, known=call)
            )
        allocations = [
            Allocation(ours(ns), None, device or host, bool(device)) for ns, device, host in allocated
        ]
        return _seen(threads, allocations, ours(np.array([each[0] for each in (*ran, *allocated)])), [])


def _seen(
    threads: list[Thread],
    allocations: list[Allocation],
    events: NDArray[np.float64],
    kernels: list[tuple[float, float]],
) -> Seen:
    first, *others = [each.steps for each in timelines(threads, {})] or [[]]
    return Seen(first, [timed for steps in others for timed in steps], allocations, np.sort(events), kernels)


def _find_anchors(level: list[Any]) -> list[Any]:
    """Where the profiler was stopped within an operator or a compiled function, the last lie in that."""
    found: list[Any] = []
    while level:
        found += (event for event in level if event.name == _ANCHOR)
        level = [child for event in level for child in event.children] if len(found) < 2 * _ANCHORS else []
    return found


@functools.lru_cache(maxsize=8192)
def _tensors(
    name: str, tensors: tuple[tuple[shapes.Sizes, Any], ...], values: tuple[str, ...]
) -> tuple[tuple[shapes.Operand, ...], shapes.Sizes | None]:
    given = tuple(
        (sizes, dtype and str(dtype).removeprefix("torch.").replace("qint", "int").replace("quint8", "uint8"))
        for sizes, dtype in tensors
    )
    return given, shapes.result(name, given, values)


def _add_launches(
    events: Iterable[Any], threads: dict[int, Thread], own: Thread, ours: Callable[[Any], Any]
) -> list[tuple[float, float]]:
    """Give each thread its launches, with the work that each started. Return when the device worked.

    A launch has the correlation id of its work, and the thread of the operator that it is linked to.
    """
    work: dict[int, list[Event]] = defaultdict(list)
    launches = []
    for each in events:
        is_work = str(each.device_type()) != "DeviceType.CPU"
        if each.is_user_annotation() or each.name() == _MEMORY:
            continue
        if is_work or _LAUNCH.fullmatch(each.name()):
            event = _Live("X", "", each.name(), ts=ours(each.start_ns()), dur=each.duration_ns() / 1000)
            if is_work:
                work[each.correlation_id()].append(event)
            else:
                launches.append((each.correlation_id(), each.start_thread_id(), event))
    busy = [(event.ts, event.end) for started in work.values() for event in started]
    for correlation, thread, event in launches:
        if correlation in work:
            threads.get(thread, own).launches.append((event, work.pop(correlation)))
    return sorted(busy)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The profiler's library writes to the process's stderr at each start and stop. All else is passed on."""
    try:
        stderr = os.dup(2)
    except OSError:  # it is closed
        yield
        return
    with tempfile.TemporaryFile() as kept:
        os.dup2(kept.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
            kept.seek(0)
            if said := _CHATTER.sub(b"", kept.read()):
                os.write(2, said)


@functools.cache
def _log_level() -> ctypes.c_int:
    """The least severity that torch's C++ code prints. Python has no setter for it."""
    for path in glob.glob(os.path.join(glob.escape(sys.modules["torch"].__path__[0]), "lib", "libc10.*")):
        with contextlib.suppress(OSError, ValueError):
            return ctypes.c_int.in_dll(ctypes.CDLL(path), "FLAGS_caffe2_log_level")
    return ctypes.c_int()

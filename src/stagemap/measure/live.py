"""The user's own callable, timed in the user's process and under its settings."""

from __future__ import annotations

import contextlib
import copy
import ctypes
import functools
import threading
from collections.abc import Callable, Iterator
from pkgutil import resolve_name
from typing import Any

import torch

from stagemap.analysis.outputs import TOLERANCE_16_BITS
from stagemap.errors import StagemapError
from stagemap.measure import agreement, structures
from stagemap.measure.child import cause_of
from stagemap.measure.export import Call
from stagemap.measure.held import checked_tensors, held_by
from stagemap.measure.module_state import borrowed, rewinder, state_kept
from stagemap.measure.recorder import passes
from stagemap.measure.torch_source import first_outputs, named_outputs
from stagemap.tools.common.job import Job, Measured, Result
from stagemap.tools.torch.eager import recorded
from stagemap.tools.torch.torch_profiler import name_of, wait_for


class _Late(BaseException):
    """Not an Exception, which the model's code might swallow."""


class Subject:
    def __init__(self, function: Any, call: Call) -> None:
        self.is_module = isinstance(function, torch.nn.Module)
        self.function = (
            getattr(function, "_orig_mod", function) if self.is_module else function
        )  # what torch.compile wraps
        self.call = call
        self.expected: agreement.Expected | None = None  # once it has run, unless its outputs are random
        self._models, self._owners, self._data = held = held_by(self.function)
        tensors = checked_tensors(held, call)
        self.device = next((str(each.device) for each in tensors if each.device.type != "cpu"), "cpu")
        self._is_narrow = bool(autocasts()) or any(
            each.dtype in (torch.bfloat16, torch.float16) for each in tensors
        )

    def measure(self, runner: str, job: Job, timeout: float | None) -> Result:
        """`runner` is a `Runtime.live`."""
        function, (args, kwargs) = self._on(job.device)
        models, data = (
            [function] if self.is_module else [*self._models, *self._owners],
            (args, kwargs, self._data),
        )

        def first_run() -> None:
            job.step("running the model")
            expected, is_random = first_outputs(lambda: function(*args, **kwargs))
            expected = expected._replace(tolerance=TOLERANCE_16_BITS) if self._is_narrow else expected
            self.expected = None if is_random or not expected.outputs else expected

        def run(timed: Callable[..., Any]) -> Any:
            result = timed(*args, **kwargs)
            if job.device != "cpu":
                wait_for(torch.device(job.device))
            elif torch.cuda.is_initialized():  # a function may find its GPU by itself
                torch.cuda.synchronize()
            return result

        keeping = borrowed(function, data) if self.is_module else state_kept(models, data)
        with _threads(job.threads), keeping as kept, _deadline(timeout):
            rewind = rewinder(models, data, kept, first_run)
            try:
                with resolve_name(runner)(function, job) as (timed, files):
                    rewind()
                    once = functools.partial(run, timed)
                    outputs = list(named_outputs(once()).values()) if timed is not function else None
                    job.step("warming up")
                    job.warm_up(once, rewind)
                    job.step("profiling")
                    # A compilation's calls are known by their order, so its loops stay unrolled.
                    latencies, steps = passes.timed(once, rewind, job.turns(), folds=timed is function)
            except Exception as error:  # each runtime raises types of its own
                raise StagemapError(cause_of(error)) from error
        steps.write(job.folder / recorded.FILE)
        if outputs is None:
            outputs = list(self.expected.outputs.values()) if self.expected else []
        device = name_of(torch.device(job.device)) or steps.device
        return Result(
            [*files, recorded.FILE], Measured(outputs, latencies), f"torch {torch.__version__}", device
        )

    def _on(self, device: str) -> tuple[Any, Call]:
        """The callable and its arguments: copies, if they are on another device."""
        try:
            if torch.empty(0, device=device).device == torch.device(self.device):
                return self.function, self.call
            if not self.is_module:
                raise StagemapError(
                    f"Only a module can be moved to {device}. Move what the function uses, and leave device "
                    "out."
                )
            return copy.deepcopy(self.function).to(device), structures.rebuilt(
                self.call, lambda t: t.to(device)
            )
        except Exception as error:
            raise StagemapError(cause_of(error)) from error


def autocasts() -> list[str]:
    """The kinds of device for which the caller has autocast on."""
    return [kind for kind in ("cpu", "cuda", "xpu") if torch.is_autocast_enabled(kind)]


@contextlib.contextmanager
def without_autocast() -> Iterator[None]:
    """ONNX has no autocast, so an export is in the model's own types."""
    with contextlib.ExitStack() as stack:
        for kind in autocasts():
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield


@contextlib.contextmanager
def _threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    try:
        if count not in (None, before):
            torch.set_num_threads(count or before)
        yield
    finally:
        if torch.get_num_threads() != before:
            torch.set_num_threads(before)


@contextlib.contextmanager
def _deadline(seconds: float | None) -> Iterator[None]:
    """It ends the block at its next line of Python. A call that never returns to Python cannot be stopped."""
    thread = ctypes.c_ulong(threading.get_ident())
    timer = threading.Timer(
        min(seconds or threading.TIMEOUT_MAX, threading.TIMEOUT_MAX),
        ctypes.pythonapi.PyThreadState_SetAsyncExc,
        [thread, ctypes.py_object(_Late)],
    )
    timer.daemon = True
    try:
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
    except _Late:
        raise StagemapError(f"It was stopped after {seconds:g} s. To wait longer, raise timeout.") from None

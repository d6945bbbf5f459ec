"""One thread's events as steps: the outermost operators, each with all the time that it caused."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from stagemap.tools.torch.eager import shapes
from stagemap.tools.torch.eager.details import Step
from stagemap.tools.torch.eager.events import MODULE, Event, Thread, arguments
from stagemap.tools.torch.eager.shapes import Operand, Sizes

GAP = "(between calls)"  # stands for generated CPU kernels in a trace that has no events for them
GENERATED = re.compile(r"cpp_\w+|triton_\w*")
CPU_TEMPLATE = "cpp_tem_"  # begins the step of a product that max-autotune wrote, as in cpp_tem_gemm_m8n8k8

_CPU_KERNEL = re.compile(r"graph_\d+_(?:(cpp_\w+)|(\w*?)_?kernel)")  # the number counts compilations
_OPERATOR = re.compile(r"(?!autograd::|torch::autograd)\w+::[\w.]+|aoti_torch_\w+")
_REGION = re.compile(r"Torch-Compiled Region(?:: (\S+))?")
_GRAPH_CALL = "## Call CompiledFxGraph"
_NODE = "node:"  # stagemap.profile puts each node of a program in a range of this name
_NOT_A_RUN = ("## ", "Torch-Compiled", "TorchDynamo", "Compiled", "autograd::", _NODE)
_TICK = 0.002  # microseconds. Timestamps are so large that their sums are no more exact than this.


class Timed(NamedTuple):
    """A step as it ran once. Times are in microseconds."""

    step: Step
    start: float
    host_us: float
    device_us: float = 0.0
    device_end: float = 0.0


class Mark(NamedTuple):
    """A named range, which may be one inference."""

    name: str
    start: float
    end: float


class Timeline(NamedTuple):
    steps: list[Timed]
    marks: list[Mark]  # by start, an outer one before those inside it


def timeline(thread: Thread, *, with_gaps: bool) -> Timeline:
    """`with_gaps` makes a step of the time between the calls that a compiled graph makes."""
    walk = _Walk(with_gaps)
    spans: list[tuple[Event, list[Event] | None]] = [(span, None) for span in thread.spans]
    # A launch sorts after an operator that starts in the same microsecond.
    in_order = sorted([*spans, *thread.launches], key=lambda pair: (pair[0].ts, bool(pair[1]), -pair[0].dur))
    for event, work in in_order:
        if work:
            walk.launch(event, work)
        else:
            walk.span(event)
    walk.leave_ranges(None)
    return Timeline(walk.steps, walk.marks)


@lru_cache(maxsize=4096)
def is_operator(name: str) -> bool:
    return bool(_OPERATOR.fullmatch(name) or GENERATED.fullmatch(step_name(name)))


@lru_cache(maxsize=4096)
def step_name(event: str) -> str:
    kernel = _CPU_KERNEL.fullmatch(event)
    return kernel[1] or CPU_TEMPLATE + kernel[2] if kernel else event


class _Walk:
    """Events have no parents. Their nesting follows from their times, when they come in order."""

    def __init__(self, with_gaps: bool) -> None:
        self.steps: list[Timed] = []
        self.marks: list[Mark] = []
        self._with_gaps = with_gaps
        self._ranges: list[tuple[Event, Step]] = []  # the open ones, each with what it says of a step inside
        self._operator: Event | None = None
        self._opens = False
        self._idle_since = 0.0
        self._tensors: dict[tuple[str, str], tuple[tuple[Operand, ...], Sizes | None]] = {}

    def span(self, event: Event) -> None:
        if self._operator and _inside(event, self._operator):
            if event.name == "aten::copy_" and not (last := self.steps[-1]).step.copies:
                self.steps[-1] = last._replace(step=last.step._replace(copies=True))
            return
        self.leave_ranges(event)
        if not is_operator(event.name):
            self._enter_range(event)
            return
        self._add_gap(event.ts)
        self._operator, self._idle_since = event, event.end
        step = self._step(step_name(event.name), *self._tensors_of(event))
        self.steps.append(Timed(step, event.ts, event.dur))

    def launch(self, event: Event, work: list[Event]) -> None:
        if self._operator and event.ts <= self._operator.end:
            timed = self.steps[-1]
            self.steps[-1] = timed._replace(
                step=timed.step._replace(kernels=(*timed.step.kernels, *(kernel.name for kernel in work))),
                device_us=timed.device_us + sum(kernel.dur for kernel in work),
                device_end=max(timed.device_end, *(kernel.end for kernel in work)),
            )
            return
        self._operator = None
        self.leave_ranges(event)
        for kernel in sorted(work, key=lambda kernel: kernel.ts):
            step = self._step(kernel_name(kernel.name))
            step = step._replace(kernels=(kernel.name,), replayed="GraphLaunch" in event.name)
            self.steps.append(Timed(step, event.ts, event.dur / len(work), kernel.dur, kernel.end))

    def leave_ranges(self, event: Event | None) -> None:
        """Close the ranges that end before this event."""
        while self._ranges and not (event and _inside(event, self._ranges[-1][0])):
            ended = self._ranges[-1][0]
            is_empty = not self.steps or self.steps[-1].start < ended.ts
            if ended.name.startswith(_GRAPH_CALL):
                self._add_gap(ended.end)
                self._opens = False
            elif is_empty and ended.cat == "cpu_op" and ended.name.isidentifier():
                # An autograd.Function that calls an extension has its class's name, and no operator inside.
                self.steps.append(
                    Timed(self._step(ended.name, *self._tensors_of(ended)), ended.ts, ended.dur)
                )
            self._ranges.pop()

    def _enter_range(self, event: Event) -> None:
        name, context = event.name, self._context
        if region := _REGION.fullmatch(name):
            context, self._opens = context._replace(frame=region[1] or ""), True
        elif name.startswith(_GRAPH_CALL):
            context, self._opens, self._idle_since = context._replace(compiled=True), True, event.ts
        elif name.startswith(_NODE):
            context = context._replace(node=name.removeprefix(_NODE))
        elif name.startswith(MODULE):
            if context.module is None:
                self.marks.append(Mark(name, event.ts, event.end))
            inner = "" if context.module is None else f"{context.module}.{name.removeprefix(MODULE)}"
            context = context._replace(module=inner.removeprefix("."))
        elif not name.startswith(_NOT_A_RUN):
            self.marks.append(Mark(name, event.ts, event.end))
        self._ranges.append((event, context))

    @property
    def _context(self) -> Step:
        return self._ranges[-1][1] if self._ranges else Step("")

    def _step(self, name: str, operands: tuple[Operand, ...] = (), result: Sizes | None = None) -> Step:
        opens, self._opens, context = self._opens, False, self._context
        return Step(
            name, operands, result, context.frame, context.compiled, opens, context.node, context.module
        )

    def _add_gap(self, until: float) -> None:
        if self._with_gaps and self._context.compiled:
            self.steps.append(Timed(self._step(GAP), self._idle_since, max(until - self._idle_since, 0)))

    def _tensors_of(self, event: Event) -> tuple[tuple[Operand, ...], Sizes | None]:
        details = arguments(event.args)
        key = event.name, repr(details)
        if key not in self._tensors:
            given = shapes.operands(details.dims or details.old_dims, details.types)
            self._tensors[key] = given, shapes.result(event.name, given, details.values)
        return self._tensors[key]


def _inside(event: Event, outer: Event) -> bool:
    return event.ts < outer.end - _TICK or event.end <= outer.end + _TICK


@lru_cache(maxsize=4096)
def kernel_name(name: str) -> str:
    """`softmax_kernel` for `void at::native::softmax_kernel<float, 4>(float*, int)`."""
    bare = name.replace("(anonymous namespace)::", "").removeprefix("void ").removesuffix(".kd")
    return re.split(r"[<(]", bare)[0].rpartition("::")[2].strip() or name

"""The events of an ONNX Runtime profile, sorted into runs of the model, and those into kinds by shape."""

from __future__ import annotations

import bisect
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from stagemap.errors import StagemapError
from stagemap.tools.common import limits
from stagemap.tools.onnxruntime.providers import Typed

CONTROL_FLOW = ("If", "Loop", "Scan")
_NODE_SUFFIX = "_kernel_time"
_NO_SHAPES = msgspec.Raw(b"[]")
_DTYPES = {"float": "float32", "double": "float64", "string": "str"}
_NEAR = 16  # groups, which a run is compared with


class Arguments(msgspec.Struct, gc=False):
    op_name: str = ""
    provider: str = ""
    node_index: str | int | None = None
    graph_index: str | int | None = None  # what older releases call node_index
    parent_name: str = ""  # of a device's kernel: the event that launched it
    # These stay JSON text, since nearly every run repeats them.
    input_type_shape: msgspec.Raw = _NO_SHAPES
    output_type_shape: msgspec.Raw = _NO_SHAPES


class Event(msgspec.Struct, gc=False):
    """Times are in microseconds."""

    cat: str = ""
    name: str = ""
    tid: int | str = 0
    ts: float = 0.0
    dur: float | None = None
    args: Arguments | None = None


class Step(NamedTuple):
    """A node of the session's graph. An unnamed one is called `<op>_<index>` here."""

    name: str
    op: str
    provider: str
    position: str  # its index, within its own graph or subgraph
    owner: Step | None  # the If, Loop or Scan that it ran within


Shapes = tuple[bytes, bytes]  # of the inputs and of the outputs, as JSON


@dataclass(slots=True)
class Call:
    """One call of `session.run`. Its steps are in the order in which they first ended."""

    latency_us: float | None = None
    host_us: dict[Step, float] = field(default_factory=dict)
    device_us: dict[Step | None, float] = field(default_factory=dict)  # None: launched by no node
    shapes: dict[Step, Shapes] = field(default_factory=dict)


@dataclass(slots=True)
class _Execution:
    """One execution of a node, or the kernel of no node."""

    start: float
    host_us: float
    thread: int | str
    step: Step | None
    shapes: Shapes = (b"[]", b"[]")
    device_us: float | None = None


def read_runs(events: Iterable[Event], name: str) -> list[Call]:
    """The runs in which some node ran, in order."""
    calls, spans = _scan(events, name)
    calls.sort(key=lambda call: (call.start, -call.host_us))
    calls = _nest(calls)
    nodes = [call for call in calls if call.step]
    if not nodes:
        raise StagemapError(
            f"{name} is an ONNX Runtime profile in which no node ran. "
            "Call session.run a few times before session.end_profiling()."
        )
    spans.sort(key=lambda span: span.ts)
    # The profiler stops recording at a million events, which may be within a run.
    end = max((span.ts + (span.dur or 0) for span in spans), default=float("inf"))
    if not spans:  # a run then begins whenever the first node does
        spans = [Event(ts=call.start) for call in nodes if call.step == nodes[0].step]
    runs = [Call(span.dur) for span in spans]
    everyone = [span.ts for span in spans], runs
    by_thread: dict[int | str, tuple[list[float], list[Call]]] = {}  # threads may run a session at once
    for span, run in zip(spans, runs, strict=True):
        starts, own = by_thread.setdefault(span.tid, ([], []))
        starts.append(span.ts)
        own.append(run)
    for call in calls:
        if call.start <= end:
            starts, own = by_thread.get(call.thread, everyone)
            _add(own[max(bisect.bisect_right(starts, call.start) - 1, 0)], call)
    return [run for run in runs if run.host_us]  # the replay of a CUDA graph runs no node


def _scan(events: Iterable[Event], name: str) -> tuple[list[_Execution], list[Event]]:
    calls: list[_Execution] = []
    spans: list[Event] = []
    steps: dict[Step, Step] = {}  # these two keep one copy of what every run repeats
    shapes: dict[Shapes, Shapes] = {}
    latest: dict[str, _Execution] = {}
    no_arguments = Arguments()
    for event in events:
        args, duration = event.args or no_arguments, event.dur
        if duration is None:
            continue
        if not 0 <= duration < 1e18 or not abs(event.ts) < 1e30:
            raise StagemapError(f"{name} gives {event.name[:80]!r} a time of {duration}. Profile again.")
        if event.cat == "Node" and event.name.endswith(_NODE_SUFFIX):
            index = args.graph_index if args.node_index is None else args.node_index
            step = Step(event.name.removesuffix(_NODE_SUFFIX), args.op_name, args.provider, str(index), None)
            both = bytes(args.input_type_shape), bytes(args.output_type_shape)
            call = _Execution(
                event.ts, duration, event.tid, steps.setdefault(step, step), shapes.setdefault(both, both)
            )
            calls.append(call)
            latest[event.name] = call
        elif event.cat == "Kernel":
            # A kernel stands right after the event that launched it, however much later it ran.
            if launcher := latest.get(args.parent_name):
                launcher.device_us = (launcher.device_us or 0) + duration
            elif latest:  # the kernels before the first node belong to loading the model
                calls.append(_Execution(event.ts, 0, event.tid, None, device_us=duration))
        elif event.name == "model_run":
            spans.append(Event(tid=event.tid, ts=event.ts, dur=duration))
    limits.check_nodes(len(steps), name)
    return calls, spans


def _nest(calls: list[_Execution]) -> list[_Execution]:
    """An If, Loop or Scan lasts as long as the nodes inside it, which have events of their own.

    Take their time out of it, and put it after them, which is its place in a graph.
    """
    ordered: list[_Execution] = []
    open_by_thread: dict[int | str, list[tuple[float, _Execution]]] = {}
    for call in calls:
        around = open_by_thread.setdefault(call.thread, [])
        end = call.start + call.host_us
        while around and (around[-1][0] < end or around[-1][0] <= call.start):
            ordered.append(around.pop()[1])
        if around and call.step:
            owner = around[-1][1]
            owner.host_us = max(owner.host_us - call.host_us, 0)
            call.step = call.step._replace(owner=owner.step)
        if call.step and call.step.op in CONTROL_FLOW and len(around) < limits.MAX_NESTING:
            around.append((end, call))
        else:
            ordered.append(call)
    return ordered + [call for around in open_by_thread.values() for _, call in reversed(around)]


def _add(run: Call, call: _Execution) -> None:
    step = call.step
    if step:
        run.host_us[step] = run.host_us.get(step, 0) + call.host_us
        run.shapes.setdefault(step, call.shapes)
    if call.device_us is not None:
        run.device_us[step] = run.device_us.get(step, 0) + call.device_us


def parse(text: bytes) -> list[Typed]:
    """`[{"float": [1, 8]}]` gives `[("float32", [1, 8])]`. Weights that were repacked are not listed."""
    found: Any = json.loads(text)
    return [
        (_DTYPES.get(dtype, dtype.lower()), sizes)
        for entry in (found if isinstance(found, list) else ())
        if isinstance(entry, dict)
        for dtype, sizes in entry.items()
        if isinstance(sizes, list) and all(type(size) is int and 0 <= size < 1 << 62 for size in sizes)
    ]


def changed_share(a: Call, b: Call) -> float:
    """Of the time in the nodes that both runs ran, the share in nodes whose shapes differ."""
    if a.shapes == b.shapes:
        return 0.0
    shared = {step: a.host_us[step] + b.host_us[step] + 1 for step in a.shapes if step in b.shapes}
    changed = sum(time for step, time in shared.items() if a.shapes[step] != b.shapes[step])
    return changed / sum(shared.values()) if shared else 1.0


def groups(runs: list[Call]) -> list[list[Call]]:
    """Runs that do mostly the same work. Decode steps are one group, although their cache grows."""
    found: list[list[Call]] = []
    exact: dict[tuple[Shapes, ...], list[Call]] = {}
    for run in runs:
        key = tuple(run.shapes.values())
        home = exact.get(key) or next((group for group in found[-_NEAR:] if _continues(group[-1], run)), None)
        if home is None:
            found.append(home := [])
        home.append(run)
        exact[key] = home
    return found


def _continues(earlier: Call, run: Call) -> bool:
    """Whether it does mostly the same, or only a few nodes see a cache that has grown by one."""
    if changed_share(earlier, run) < 0.5:
        return True
    changed = [(old, new) for step, new in run.shapes.items() if (old := earlier.shapes.get(step)) != new]
    if 2 * len(changed) > len(run.shapes) or earlier.shapes.keys() != run.shapes.keys():
        return False
    sizes = (
        [[size for side in shapes or () for _, dims in parse(side) for size in dims] for shapes in pair]
        for pair in set(changed)
    )
    return all(
        len(old) == len(new) and all(a == b or 1 < a == b - 1 for a, b in zip(old, new, strict=True))
        for old, new in sizes
    )


def labels(firsts: list[Call]) -> list[str]:
    """A name for each group, such as "1x128". A profile does not list the model's inputs, so the name
    gives the tensors that tell the groups apart at the first node that has such.
    """
    for side in (0, 1):
        for step in firsts[0].shapes:
            seen: list[Shapes] = [run.shapes[step] for run in firsts if step in run.shapes]
            tensors = [[sizes for _, sizes in parse(shapes[side])] for shapes in seen]
            varying = [column for column in zip(*tensors, strict=False) if len(set(map(tuple, column))) > 1]
            names = [", ".join(dict.fromkeys(map(_spell, row))) for row in zip(*varying, strict=True)]
            if len(set(names)) == len(firsts):
                return names
    return [f"group {number}" for number in range(1, len(firsts) + 1)]


def first_read(run: Call) -> str | None:
    """The first node that reads more than weights, with the size of what it reads."""
    for step, (inputs, _) in run.shapes.items():
        read = parse(inputs)[step.op == "Gather" :]  # whose first input is a table of embeddings
        if read and step.op != "DequantizeLinear":
            return f"{step.name}: {_spell(read[0][1])}"
    return None


def _spell(sizes: list[int]) -> str:
    return "x".join(map(str, sizes)) or "scalar"

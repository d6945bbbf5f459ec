"""The events of a torch.profiler trace that bear on times. Its host name and paths are never read."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import msgspec

from stagemap.errors import StagemapError
from stagemap.tools.common import chrome
from stagemap.tools.common.files import Content

MODULE = "nn.Module: "  # with_stack=True marks each call of a module as "nn.Module: Conv2d_1"

# The capitalised spellings are those of torch 1.x, whose oldest traces give operators no category at all.
_HOST = frozenset({"cpu_op", "user_annotation", "Operator", ""})
_LAUNCH = frozenset({"cuda_runtime", "cuda_driver", "xpu_runtime", "xpu_driver", "Runtime"})
_DEVICE = frozenset({"kernel", "gpu_memcpy", "gpu_memset", "Kernel", "Memcpy", "Memset"})
# What PyTorch's products and convolutions call within themselves, which shows where they ran.
_ON_DEVICE = re.compile(r"cudnn|cublas|miopen|_efficient_attention|_flash_attention_forward")
_ON_CPU = re.compile(r"mkldnn|_for_cpu|resolve_conj|thnn_conv|slow_conv|nnpack|quantized::|_cpp_fused")


class Event(msgspec.Struct, gc=False):
    """Times are in microseconds. `args` is decoded on demand, since most events lie inside an operator."""

    ph: str = ""
    cat: str = ""
    name: str = ""
    pid: int | str = 0
    tid: int | str = 0
    ts: float = 0.0
    dur: float = 0.0
    args: msgspec.Raw = msgspec.Raw(b"{}")

    @property
    def end(self) -> float:
        return self.ts + self.dur


class Arguments(msgspec.Struct, gc=False):
    correlation: int | None = None  # equal for a launch and for the work that it started
    device: int | None = None
    dims: list[Any] = msgspec.field(default=[], name="Input Dims")
    old_dims: list[Any] = msgspec.field(default=[], name="Input dims")
    types: list[str] = msgspec.field(default=[], name="Input type")
    values: list[str] = msgspec.field(default=[], name="Concrete Inputs")


class _Device(msgspec.Struct):
    id: int = 0
    name: str = ""


class _Header(msgspec.Struct):
    devices: list[_Device] = msgspec.field(default=[], name="deviceProperties")


arguments = msgspec.json.Decoder(Arguments).decode


@dataclass
class Thread:
    spans: list[Event] = field(default_factory=list)  # operators and the ranges around them
    launches: list[tuple[Event, list[Event]]] = field(default_factory=list)  # each with its device work


@dataclass
class Trace:
    threads: list[Thread]
    device_us: float  # all work on accelerators, also where its launch was not recorded
    device: str | None  # the accelerator that did that work
    only_launches: bool  # the operators ran on an accelerator, or may have, and no work on it was recorded


def read(content: Content) -> Trace:
    name = content.file.name
    threads: dict[tuple[int | str, int | str], Thread] = defaultdict(Thread)
    work: dict[int | None, list[Event]] = defaultdict(list)
    launches = []
    used = set()
    for event in chrome.events(content, Event):
        if event.ph != "X":
            continue
        if event.cat in _HOST or event.name.startswith(MODULE):
            if event.pid != "CUDA functions":  # the oldest traces list each operator again, for the device
                threads[event.pid, event.tid].spans.append(event)
        elif event.cat in _LAUNCH:
            launches.append(event)
        elif event.cat in _DEVICE:
            details = arguments(event.args)
            work[details.correlation].append(event)
            used.add(details.device)
        else:
            continue
        if not 0 <= event.dur < 1e15:
            raise StagemapError(
                f"{name} gives {event.name[:80]!r} a duration of {event.dur:g} microseconds. Record it again."
            )

    device_us = sum(event.dur for events in work.values() for event in events)
    busiest = max(threads.values(), key=lambda thread: len(thread.spans), default=None) or threads[0, 0]
    for launch in launches:
        if started := work.pop(arguments(launch.args).correlation, None):
            # Some releases number a launch's thread in another way than an operator's.
            threads.get((launch.pid, launch.tid), busiest).launches.append((launch, started))
    devices = chrome.header(content, _Header).devices
    names = dict.fromkeys(device.name for device in devices if device.id in used and device.name)
    only_launches = not device_us and bool(devices or launches) and _left_the_host(busiest.spans, launches)
    return Trace(list(threads.values()), device_us, ", ".join(names) or None, only_launches)


def _left_the_host(spans: list[Event], calls: list[Event]) -> bool:
    """For a trace from a machine with an accelerator. Without calls of its runtime, the operators tell."""
    if calls:
        return any("launch" in call.name.lower() for call in calls)
    names = " ".join({span.name for span in spans})
    return bool(_ON_DEVICE.search(names) or not _ON_CPU.search(names))

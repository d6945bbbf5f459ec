"""What the runners of eager PyTorch and of Inductor share: timing a callable, and tracing it."""

from __future__ import annotations

import gzip
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile, record_function, schedule

from stagemap.tools.common.job import Job, Measured, Result

TRACE = "trace.json.gz"

_PRIVATE_KEY = rb'"(?:host_name|traceName)"\s*:\s*"(?:[^"\\]|\\.)*"'
_PRIVATE = re.compile(rb",\s*%s|%s\s*," % (_PRIVATE_KEY, _PRIVATE_KEY))  # with the comma on either side
_ENDS_BYTES = 1 << 16  # the keys beside the events lie this near to one end of the file


def waiting(
    function: Callable[..., Sequence[Any]], args: Sequence[Any], job: Job
) -> Callable[[], Sequence[Any]]:
    """One inference, which returns only when the device has finished it."""
    device = torch.device(job.device)

    def run() -> Sequence[Any]:
        outputs = function(*args)
        if device.type != "cpu":
            torch.get_device_module(device).synchronize()
        return outputs

    return run


def record(run: Callable[[], object], job: Job) -> None:
    """Write `TRACE`, without the name of this machine or of a folder on it."""
    kind = torch.device(job.device).type.upper()
    activities = {ProfilerActivity.CPU, getattr(ProfilerActivity, kind, ProfilerActivity.CPU)}
    # The profiler's first run pays for its own buffers, so that one is not kept.
    phases = schedule(wait=0, warmup=1, active=1, repeat=1)
    path = job.scratch / "trace.json"
    with profile(activities=activities, record_shapes=True, schedule=phases) as profiler:
        job.rewind()
        run()
        profiler.step()
        for _ in range(job.runs):
            job.rewind()
            with record_function("run"):
                run()
    profiler.export_chrome_trace(str(path))
    text = path.read_bytes()
    ends = min(_ENDS_BYTES, len(text) // 2)
    head, tail = (_PRIVATE.sub(b"", part) for part in (text[:ends], text[-ends:]))
    with gzip.open(job.folder / TRACE, "wb", compresslevel=2) as stream:
        stream.writelines((head, memoryview(text)[ends:-ends], tail))


def result(files: list[str], measured: Measured, job: Job) -> Result:
    device, name = torch.device(job.device), None
    if device.type != "cpu":
        name_of = getattr(torch.get_device_module(device), "get_device_name", str)
        name = str(name_of(device))
    return Result(files, measured, f"torch {torch.__version__}", name)

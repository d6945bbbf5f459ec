"""What the runners of eager PyTorch and of Inductor share: timing a callable, and tracing it."""

from __future__ import annotations

import gzip
import re
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile, record_function, schedule

from stagemap.errors import StagemapError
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
            wait_for(device)
        return outputs

    return run


def wait_for(device: Any) -> None:
    """Without an argument torch waits for the current device, which need not be this one."""
    module = torch.get_device_module(device)
    module.synchronize() if device.type == "mps" else module.synchronize(device)  # a Mac has only one


def record(run: Callable[[], object], job: Job, measured: Measured) -> None:
    """Write `TRACE`, without the name of this machine or of a folder on it."""
    kind = torch.device(job.device).type
    is_added = kind == torch._C._get_privateuse1_backend_name()
    activity = getattr(ProfilerActivity, "PrivateUse1" if is_added else kind.upper(), None)
    if activity is None:
        raise StagemapError(
            f"An inference takes {statistics.median(measured.latencies_ms):.3g} ms on {kind}, but torch's "
            "profiler cannot time that device's kernels, only their launches. For layers, give device='cpu'."
        )
    activities = {ProfilerActivity.CPU, activity}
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
    return Result(files, measured, f"torch {torch.__version__}", name_of(torch.device(job.device)))


def name_of(device: Any) -> str | None:
    """As `Result.device` has it."""
    if device.type == "cpu":
        return None
    return str(getattr(torch.get_device_module(device), "get_device_name", str)(device))

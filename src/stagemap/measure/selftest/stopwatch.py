"""The time of one inference, by a method that trusts none of stagemap's waits and no profiler.

It times a few runs and then many, each time until the last output has been read on the host. That output
cannot come early, and the cost of reading it drops out of the difference.
"""

from __future__ import annotations

import re
import statistics
import subprocess
import time
from collections.abc import Callable
from typing import Any

from stagemap.errors import StagemapError
from stagemap.tools.common import cuda
from stagemap.tools.common.job import Job, Measured, Result
from stagemap.tools.onnxruntime.runner import load_cuda

_FEW, _MANY, _ROUNDS = 2, 12, 5


def ms_per_run(launch: Callable[[], Any], read: Callable[[Any], object]) -> float:
    """`read` is given what the last `launch` returned."""

    def seconds(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            result = launch()
        read(result)
        return time.perf_counter() - start

    seconds(_FEW)
    return statistics.median(1e3 * (seconds(_MANY) - seconds(_FEW)) / (_MANY - _FEW) for _ in range(_ROUNDS))


def of_torch(function: Callable[[Any], Any], tensor: Any) -> float:
    import torch

    with torch.no_grad():
        return ms_per_run(lambda: function(tensor), lambda result: result[0, 0].item())


# These run in a child, as runners do.


def of_onnxruntime(job: Job) -> Result:
    import onnxruntime as ort

    kind, index = job.device.partition(":")[0], cuda.index_of(job.device)
    if kind == "cuda":
        load_cuda(ort)
    provider = ("CUDAExecutionProvider", {"device_id": index}) if kind == "cuda" else "CPUExecutionProvider"
    options = ort.SessionOptions()
    options.intra_op_num_threads = job.threads or 0
    session = ort.InferenceSession(str(job.model), options, providers=[provider])
    binding, value = session.io_binding(), ort.OrtValue.ortvalue_from_numpy(job.feeds()["input"], kind, index)
    binding.bind_ortvalue_input("input", value)
    binding.bind_output("output", kind, index)
    return _result(
        ms_per_run(lambda: session.run_with_iobinding(binding), lambda _: binding.copy_outputs_to_cpu())
    )


def of_tensorrt(job: Job) -> Result:
    import tensorrt

    from stagemap.tools.tensorrt.api_runner import Engine

    engine = Engine(tensorrt, job)
    return _result(ms_per_run(engine.launch, lambda _: engine.outputs()))


def of_trtexec(job: Job) -> Result:
    """By its throughput without copies, which it takes from the host's clock."""
    flags = [f"--onnx={job.model}", f"--device={cuda.index_of(job.device)}", "--noDataTransfers"]
    log = subprocess.run(["trtexec", *flags], capture_output=True, text=True, errors="replace").stdout
    if not (rate := re.search(r"Throughput: ([\d.]+) qps", log)):
        raise StagemapError(f"trtexec gave no throughput. {log[-300:]}")
    return _result(1e3 / float(rate[1]))


def _result(ms: float) -> Result:
    return Result([], Measured([], [ms]), "")

"""The checks: each measures the workload through the public API, and times it with the stopwatch."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from stagemap.measure import builds, child
from stagemap.measure.paired.compare import compare
from stagemap.measure.profiling import profile
from stagemap.measure.recorder.block import record
from stagemap.measure.selftest import stopwatch
from stagemap.measure.selftest.verdict import Figure, Reading
from stagemap.measure.selftest.workload import Bench
from stagemap.tools.common import arrays
from stagemap.tools.common.job import Job
from stagemap.workspace import Workspace

_BUILD = "build"  # the name of the stage that `_profiled` times
_RECORDED_RUNS = 10
_TIMEOUT_S = 900


class Check(NamedTuple):
    run: Callable[[Bench], Reading]
    lacks: tuple[Callable[[Bench], str | None], ...]  # each says why it cannot run here, or gives None


def _record(bench: Bench) -> Reading:
    module, tensor = bench.module, bench.tensor
    expected = stopwatch.of_torch(module, tensor)
    with record() as workspace:  # which must itself wait for the GPU as it ends
        for _ in range(_RECORDED_RUNS):
            module(tensor)
    total, share = _layers(workspace, "eager")
    device = workspace["eager"]._graph.run.device or "no device"
    return Reading([Figure("sum of lines", total / _RECORDED_RUNS, expected)], share, device)


def _live(runtime: str, bench: Bench) -> Reading:
    import torch

    workspace = _profiled(bench, bench.module, bench.tensor, runtime)
    function = torch.compile(bench.module) if runtime == "inductor" else bench.module
    return _reading(workspace, stopwatch.of_torch(function, bench.tensor))


def _compare(bench: Bench) -> Reading:
    module, tensor = bench.module, bench.tensor
    change = compare(lambda: module(tensor), lambda: [module(tensor) for _ in range(2)][-1])
    expected, (before, after) = stopwatch.of_torch(module, tensor), change.workspace.summary()["latency_ms"]
    figures = [Figure("one call", before, expected), Figure("two calls", after, 2 * expected)]
    device = change.workspace["after"]._graph.run.device or "no device"
    faults = () if change.verdict == "slower" else (f"The verdict on two calls is {change.verdict}.",)
    return Reading(figures, _layers(change.workspace, "after")[1], device, change.output_error, faults)


def _program(bench: Bench) -> Reading:
    import torch

    workspace = _profiled(bench, torch.export.export(bench.module, (bench.tensor,)), None, "eager")
    return _reading(workspace, stopwatch.of_torch(bench.module, bench.tensor))


def _onnxruntime(bench: Bench) -> Reading:
    workspace = _profiled(bench, bench.file, bench.array, "onnxruntime")
    return _reading(workspace, _in_child(bench, "of_onnxruntime", bench.file))


def _export(bench: Bench) -> Reading:
    """From a module on the device, by way of its export, to a runtime that reads ONNX."""
    runtime = "onnxruntime" if _no_tensorrt(bench) else "tensorrt"
    workspace = _profiled(bench, bench.module, bench.tensor, runtime)
    return _reading(workspace, _in_child(bench, f"of_{runtime}", bench.file))


def _tensorrt(precision: str, bench: Bench) -> Reading:
    workspace = _profiled(bench, bench.file, bench.array, "tensorrt", precision=precision)
    file = Path(workspace[workspace.parents[_BUILD] or ""]._graph.file.path or "")
    reading = _reading(workspace, _in_child(bench, "of_tensorrt", file, precision=precision))
    if ("float16" in set(workspace[_BUILD].nodes["precision"].dropna())) != (precision == "fp16"):
        return reading._replace(faults=(*reading.faults, f"The layers are not in {precision}."))
    return reading


def _trtexec(bench: Bench) -> Reading:
    workspace = _profiled(bench, bench.file, bench.array, "tensorrt", flags=[])
    return _reading(workspace, _in_child(bench, "of_trtexec", bench.file))


def _profiled(bench: Bench, model: Any, inputs: Any, runtime: str, **settings: object) -> Workspace:
    runtimes = {_BUILD: {"runtime": runtime, **settings}}
    return profile(
        model, inputs, runtimes=runtimes, device=bench.device, threads=bench.threads, progress=False
    )


def _reading(workspace: Workspace, expected_ms: float) -> Reading:
    graph, (total, share) = workspace[_BUILD]._graph, _layers(workspace, _BUILD)
    figures = [
        Figure("latency", graph.run.latency_ms or 0, expected_ms),
        Figure("sum of layers", total, expected_ms),
    ]
    return Reading(figures, share, graph.run.device or "no device", graph.about.output_error, graph.warnings)


def _layers(workspace: Workspace, stage: str) -> tuple[float, float]:
    """Their time, and the heavy module's share of it."""
    table = workspace.timings(stage, by="module", depth=1).set_index("module")["time_ms"]
    total = float(table.drop("(not timed)", errors="ignore").sum())
    return total, float(table.get("heavy", 0)) / (total or 1)


def _in_child(bench: Bench, function: str, file: Path, **settings: object) -> float:
    scratch = Path(tempfile.mkdtemp(dir=bench.folder))
    arrays.save(scratch / "inputs.npz", {"input": bench.array})
    job = Job(
        file,
        scratch,
        scratch,
        scratch / "inputs.npz",
        device=bench.device,
        threads=bench.threads,
        settings=settings,
    )
    return child.run(f"{stopwatch.__name__}:{function}", job, _TIMEOUT_S).measured.latencies_ms[0]


# Why a check cannot run


def _no_torch(bench: Bench) -> str | None:
    if remedy := builds.missing("eager"):
        return remedy
    import torch

    if bench.gpu and not torch.cuda.is_available():
        return f"torch {torch.__version__} cannot use CUDA. Install a build of it for this driver."
    return None


def _no_exporter(bench: Bench) -> str | None:
    return builds.missing_exporter()


def _no_onnxruntime(bench: Bench) -> str | None:
    if (remedy := builds.missing("onnxruntime")) or not bench.gpu:
        return remedy
    from stagemap.tools.onnx.running import runtime

    if "CUDAExecutionProvider" not in runtime().get_available_providers():
        return "This ONNX Runtime has no CUDA. Uninstall it, and pip install onnxruntime-gpu."
    return None


def _no_gpu(bench: Bench) -> str | None:
    return None if bench.gpu else "TensorRT runs only on a GPU."


def _no_tensorrt(bench: Bench) -> str | None:
    remedy = "The package tensorrt is not installed: pip install tensorrt"
    return _no_gpu(bench) or (None if builds.is_installed("tensorrt") else remedy)


def _no_trtexec(bench: Bench) -> str | None:
    remedy = "trtexec is not on the PATH. Only builds that give flags need it."
    return _no_gpu(bench) or (None if shutil.which("trtexec") else remedy)


def _no_reader(bench: Bench) -> str | None:
    lacks = _no_tensorrt(bench), _no_onnxruntime(bench)
    return "It needs TensorRT or ONNX Runtime for this device." if all(lacks) else None


CHECKS = {
    "record": Check(_record, (_no_torch,)),
    "compare": Check(_compare, (_no_torch,)),
    "eager": Check(partial(_live, "eager"), (_no_torch,)),
    "inductor": Check(partial(_live, "inductor"), (_no_torch,)),
    "program": Check(_program, (_no_torch,)),
    "onnxruntime": Check(_onnxruntime, (_no_onnxruntime,)),
    "tensorrt": Check(partial(_tensorrt, "fp32"), (_no_tensorrt,)),
    "tensorrt-fp16": Check(partial(_tensorrt, "fp16"), (_no_tensorrt,)),
    "trtexec": Check(_trtexec, (_no_trtexec,)),
    "export": Check(_export, (_no_torch, _no_exporter, _no_reader)),
}

"""Runs an ONNX model on OpenVINO, and saves its runtime graph and its counters."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from stagemap.tools.common.job import Job, Result, checked_count

_ROUNDS = 5  # compiled models that are profiled
_GRAPH, _COUNTERS = "runtime.xml", "counters.json"


def capture(job: Job) -> Result:
    ov = imported()
    core, feeds = ov.Core(), job.feeds()
    # OpenVINO has no CUDA. Its own devices are written in capitals: GPU, NPU.
    device = job.device if job.device[:1].isupper() else "CPU"
    config: dict[str, Any] = {"PERFORMANCE_HINT": "LATENCY"}
    if device == "CPU":
        # By default it computes in bfloat16 on a CPU that can, and the other runtimes do not.
        config["INFERENCE_PRECISION_HINT"] = "f32"
        config |= {"INFERENCE_NUM_THREADS": job.threads} if job.threads else {}
    config |= job.settings.get("config", {})
    rounds = checked_count("rounds", job.settings.get("rounds", _ROUNDS))

    def compiled(counting: bool) -> tuple[Any, Callable[[], list[Any]]]:
        job.step("compiling")
        model = core.compile_model(core.read_model(job.model), device, config | {"PERF_COUNT": counting})
        request = model.create_infer_request()
        taken = {name for port in model.inputs for name in port.get_names()}
        fed = {name: value for name, value in feeds.items() if name in taken}
        return request, lambda: list(request.infer(fed, share_inputs=True, share_outputs=True).to_tuple())

    measured = job.measure(compiled(counting=False)[1])
    # A compiled model keeps one mean for each layer, which a single stall spoils. Several give a spread.
    tables = []
    for _ in range(rounds):
        request, run = compiled(counting=True)
        tables.append(_counters(job, request, run))
        if len(tables) == 1:
            runtime_model = request.get_compiled_model().get_runtime_model()
            ov.serialize(runtime_model, job.folder / _GRAPH, job.scratch / "empty.bin")
            del runtime_model
        del request, run  # before the next one is compiled, since each holds the weights
    (job.folder / _COUNTERS).write_text(json.dumps(_report(tables)), encoding="utf-8")
    name = None if device == "CPU" else _device_name(core, device)
    flags = [f"{key}={value}" for key, value in config.items()]
    return Result(
        [_GRAPH, _COUNTERS], measured, f"openvino {ov.__version__.partition('-')[0]}", name, flags=flags
    )


def imported() -> Any:
    # The package imports its model converter if it can, and that calls a telemetry client as it loads.
    for module in ("openvino.tools.ovc", "openvino.tools.mo", "openvino_telemetry"):
        sys.modules[module] = None  # type: ignore[assignment]
    import openvino

    return openvino


def _device_name(core: Any, device: str) -> str:
    try:
        return str(core.get_property(device, "FULL_DEVICE_NAME"))
    except RuntimeError:  # AUTO and HETERO stand for several
        return device


def _counters(job: Job, request: Any, run: Callable[[], object]) -> list[dict[str, Any]]:
    """Each layer's mean over the timed runs. The counters cannot be reset, so the warm-up is subtracted."""
    job.step("profiling")
    means = []
    for count in (job.warmup, job.runs):
        for _ in range(count):
            run()
        means.append([layer.real_time / timedelta(milliseconds=1) for layer in request.profiling_info])
    return [
        {
            "name": layer.node_name,
            "node_type": layer.node_type,
            "status": str(layer.status),
            "exec_type": layer.exec_type,
            "real_time": f"{max(overall + (overall - warm) * job.warmup / job.runs, 0):.4f}",
        }
        for layer, warm, overall in zip(request.profiling_info, *means, strict=True)
    ]


def _report(tables: list[list[dict[str, Any]]]) -> dict[str, Any]:
    """In the form of benchmark_app's detailed report, with a table for each compiled model.

    Generated names hold a serial number that goes on counting, so all tables take the first one's names.
    """
    first = tables[0]
    alike = [table for table in tables if [r["node_type"] for r in table] == [r["node_type"] for r in first]]
    renamed = [[row | {"name": named["name"]} for row, named in zip(t, first, strict=True)] for t in alike]
    return {"report_type": "detailed", "detailed_performance": [{"nodes": table} for table in renamed]}

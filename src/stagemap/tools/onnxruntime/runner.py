"""Runs an ONNX model on ONNX Runtime: one session for the latency, and one with the profiler."""

from __future__ import annotations

import gzip
import json
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from stagemap.errors import StagemapError
from stagemap.tools.common import arrays, cuda
from stagemap.tools.common.job import Job, Measured, Result

_CPU = "CPUExecutionProvider"
_ON_CUDA = ("CUDAExecutionProvider", "TensorrtExecutionProvider", "NvTensorRTRTXExecutionProvider")
_FLOATS = {"tensor(float16)": "float16", "tensor(float)": "float32", "tensor(double)": "float64"}
_GRAPH, _PROFILE = "optimized.onnx", "profile.json.gz"


def capture(job: Job) -> Result:
    ort = _import()
    providers, feeds = _providers(ort, job), job.feeds()
    if any(_name(provider) in _ON_CUDA for provider in providers):
        load_cuda(ort)
    job.step("compiling")
    session = _session(ort, job, _options(ort, job), providers)
    device = _device(session)
    measured = job.measure(*_runner(ort, session, feeds))
    del session

    files = [_GRAPH, _PROFILE]
    options = _options(ort, job)
    options.enable_profiling, options.profile_file_prefix = True, str(job.scratch / "profile")
    options.optimized_model_filepath = str(job.folder / _GRAPH)
    # In a file of their own, the weights may pass protobuf's 2 GB.
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", f"{_GRAPH}.data"
    )
    try:
        session = _session(ort, job, options, providers)
    except Exception as error:
        if "compiled nodes" not in str(error):
            raise
        # A provider that compiles its part of the graph cannot save it. The profile then is the graph.
        options.optimized_model_filepath, files = "", [_PROFILE]
        session = _session(ort, job, options, providers)
    run = _runner(ort, session, feeds)[0]
    for _ in range(job.warmup + job.runs):
        run()
    job.step("saving")
    _save_profile(Path(session.end_profiling()), job.folder / _PROFILE, job.runs)
    return Result(files, measured, f"onnxruntime {ort.__version__}", device)


def reference(job: Job) -> Result:
    """The outputs of the file as it is written, with no optimisation."""
    ort = _import()
    options = _options(ort, job)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    job.step("running")
    session = _session(ort, job, options, [_CPU])
    outputs = session.run(None, _fitted(session, job.feeds()))
    return Result([], Measured(list(map(arrays.to_numpy, outputs)), []), f"onnxruntime {ort.__version__}")


def _import() -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for Windows; elsewhere the child's environment does it
    return onnxruntime


def load_cuda(ort: Any) -> None:
    """CUDA's libraries from pip are not on the loader's path. Before 1.21 only importing torch finds them."""
    if hasattr(ort, "preload_dlls"):
        ort.preload_dlls()
    elif find_spec("torch"):
        import_module("torch")


def _fitted(session: Any, feeds: dict[str, Any]) -> dict[str, Any]:
    """Another build's file may take floats of another width, or have dropped an input that nothing reads."""
    types = {
        value.name: value.type for value in (*session.get_inputs(), *session.get_overridable_initializers())
    }
    return {
        name: value.astype(_FLOATS.get(types[name], value.dtype), copy=False)
        for name, value in feeds.items()
        if name in types
    }


def _runner(
    ort: Any, session: Any, feeds: dict[str, Any]
) -> tuple[Callable[[], Any], Callable[[], list[Any]] | None]:
    """The arguments of `Job.measure`. On a GPU the inputs and outputs stay there, as torch's do."""
    feeds, gpu = _fitted(session, feeds), _gpu(session)
    if gpu is None:
        return lambda: session.run(None, feeds), None
    kinds = [value.type for value in (*session.get_inputs(), *session.get_outputs())]
    if not all(kind.startswith("tensor(") and kind != "tensor(string)" for kind in kinds):
        return lambda: session.run(None, feeds), None  # no GPU holds text or sequences
    binding = session.io_binding()
    for name, value in feeds.items():
        binding.bind_ortvalue_input(name, ort.OrtValue.ortvalue_from_numpy(value.copy(), "cuda", gpu))
    for output in session.get_outputs():
        binding.bind_output(output.name, "cuda", gpu)
    binding.synchronize_inputs()

    def run() -> None:
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()

    return run, binding.copy_outputs_to_cpu


def _gpu(session: Any) -> int | None:
    """The index of the NVIDIA GPU that the session runs on."""
    first = session.get_providers()[0]
    return int(session.get_provider_options()[first].get("device_id", 0)) if first in _ON_CUDA else None


def _device(session: Any) -> str | None:
    if (gpu := _gpu(session)) is not None:
        return cuda.name(gpu)
    first: str = session.get_providers()[0]
    return None if session.get_providers() == [_CPU] else first.removesuffix("ExecutionProvider")


def _providers(ort: Any, job: Job) -> list[Any]:
    kind, _, index = job.device.partition(":")
    defaults = {"cpu": [_CPU], "cuda": [("CUDAExecutionProvider", {"device_id": index or "0"}), _CPU]}
    given: Any = job.settings.get("providers") or defaults.get(kind)
    if not given:
        raise StagemapError(
            f"No provider is known for the device {job.device!r}. Give the setting providers."
        )
    providers = [
        p if isinstance(p, str) else tuple(p) for p in ([given] if isinstance(given, str) else given)
    ]
    for name in map(_name, providers):
        if name not in ort.get_available_providers():
            raise StagemapError(
                f"This ONNX Runtime has no {name}, only {', '.join(ort.get_available_providers())}. "
                "Install the package that has it, such as onnxruntime-gpu for CUDA."
            )
    return providers


def _name(provider: Any) -> str:
    return str(provider if isinstance(provider, str) else provider[0])


def _options(ort: Any, job: Job) -> Any:
    options = ort.SessionOptions()
    if job.threads:
        options.intra_op_num_threads = job.threads
    for name, value in job.settings.get("options", {}).items():
        members = getattr(
            getattr(options, name), "__members__", None
        )  # an enum is given by its member's name
        setattr(options, name, members[value] if members else value)
    for key, value in job.settings.get("config", {}).items():
        options.add_session_config_entry(key, str(int(value) if isinstance(value, bool) else value))
    return options


def _session(ort: Any, job: Job, options: Any, providers: list[Any]) -> Any:
    session = ort.InferenceSession(str(job.model), options, providers=providers)
    session.disable_fallback()
    for name in map(_name, providers):
        if name not in session.get_providers():  # it would go on, and time the CPU in its place
            raise StagemapError(
                f"{name} could not start. Check that its libraries and drivers are installed."
            )
    return session


def _save_profile(source: Path, target: Path, runs: int) -> None:
    """Keep the timed runs and the last warm-up run: whoever reads such a profile drops its first."""
    events = json.loads(source.read_bytes())
    starts = sorted(event["ts"] for event in events if event["name"] == "model_run")
    first = starts[-runs - 1] if len(starts) > runs else 0
    kept = [event for event in events if event["ts"] >= first]
    target.write_bytes(gzip.compress(json.dumps(kept, separators=(",", ":")).encode(), 1, mtime=0))

"""An engine built and timed through TensorRT's Python API, with the names that 8.6, 10 and 11 share.

After using a new name, add it to the tests' stand-in and run scripts/tensorrt_names.py.
"""

from __future__ import annotations

import gzip
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stagemap.errors import StagemapError
from stagemap.tools import onnx
from stagemap.tools.common import arrays, cuda
from stagemap.tools.common.files import open_file
from stagemap.tools.common.job import Job, Result
from stagemap.tools.tensorrt import precision

_LAYERS, _PROFILE = "layers.json", "profile.json.gz"
_TYPES = {
    "FLOAT": "float32", "HALF": "float16", "BF16": "bfloat16", "INT8": "int8", "UINT8": "uint8",
    "INT32": "int32", "INT64": "int64", "BOOL": "bool",
}  # fmt: skip
_ERRORS_TOLD = 3


def version(trt: Any) -> str:
    return f"TensorRT {'.'.join(trt.__version__.split('.')[:3])}"


def capture(trt: Any, job: Job) -> Result:
    engine = Engine(trt, job)
    measured = job.measure(engine.run, outputs=engine.outputs)
    times = engine.layer_times(job.runs)  # last, since from here on each run waits for its layers
    (job.folder / _PROFILE).write_bytes(gzip.compress(json.dumps(times).encode(), 1, mtime=0))
    (job.folder / _LAYERS).write_text(engine.layers(), encoding="utf-8")
    return Result([_LAYERS, _PROFILE], measured, version(trt), engine.gpu.name, flags=engine.flags)


class Engine:
    """The job's model, built for the sizes of its inputs. Inputs and outputs stay on the GPU."""

    def __init__(self, trt: Any, job: Job) -> None:
        self._trt, self._errors = trt, list[str]()
        self.gpu = cuda.Gpu(cuda.index_of(job.device))
        content, feeds = open_file(job.model), job.feeds()
        model = onnx.read(content.data, content.file)
        self._major = precision.major_of(version(trt))
        flags = precision.build_flags(self._major, job.settings, model)
        # Advice takes a build of 11 to run in a CUDA graph, as trtexec's does, unless it is told.
        self.flags = flags + ["--noCudaGraph"] * (self._major >= 11)
        # TensorRT keeps only pointers to the logger, the runtime and the buffers, so they are kept here.
        self._logger = _logger(trt, self._errors)
        trt.init_libnvinfer_plugins(self._logger, "")
        job.step("building the engine")
        plan = self._plan(job.model, feeds, flags)
        self._runtime = trt.Runtime(self._logger)
        self._engine = self._done(self._runtime.deserialize_cuda_engine(plan), "load the engine")
        self._context = self._done(self._engine.create_execution_context(), "make room for the engine")
        self._kept: list[Any] = []

        names = [self._engine.get_tensor_name(i) for i in range(self._engine.num_io_tensors)]
        inputs = [name for name in names if self._engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT]
        for name in inputs:  # first, since the outputs' sizes follow from them
            self._bind_input(name, feeds[name])
        readers = {name: self._bind_output(name) for name in names if name not in inputs}
        self._readers = [readers[name] for name in model.outputs if name in readers]

    def launch(self) -> None:
        self._done(self._context.execute_async_v3(self.gpu.stream), "run the engine")

    def run(self) -> None:
        self.launch()
        self.gpu.wait()

    def outputs(self) -> list[NDArray[Any]]:
        """Of the last run, in the model's order."""
        return [read() for read in self._readers]

    def layer_times(self, runs: int) -> dict[str, list[Any]]:
        """A table with a row for each layer in each run."""
        names: list[str] = []
        times: list[float] = []

        class Profiler(self._trt.IProfiler):  # type: ignore[misc, name-defined]
            def report_layer_time(self, layer_name: str, ms: float) -> None:
                names.append(layer_name)
                times.append(ms)

        self._kept.append(profiler := Profiler())
        self._context.profiler = profiler
        self.run()  # which pays for the profiler's own events
        cold = len(names)
        for _ in range(runs):
            self.run()
        self._done(bool(names), "time the layers")
        return {"name": names[cold:], "self_ms": times[cold:]}

    def layers(self) -> str:
        inspector = self._engine.create_engine_inspector()
        inspector.execution_context = self._context  # for the sizes that the model leaves open
        return str(inspector.get_engine_information(self._trt.LayerInformationFormat.JSON))

    def _plan(self, model: Path, feeds: Mapping[str, NDArray[Any]], flags: list[str]) -> Any:
        trt = self._trt
        builder, kinds = trt.Builder(self._logger), trt.NetworkDefinitionCreationFlag
        kind = 1 << int(kinds.EXPLICIT_BATCH) if self._major < 10 else 0
        if "--stronglyTyped" in flags:
            kind, flags = 1 << int(kinds.STRONGLY_TYPED), []
        network = builder.create_network(kind)
        parser = trt.OnnxParser(network, self._logger)
        if not parser.parse_from_file(str(model)):
            # The log has the same errors, after a dump of the node.
            self._errors[:] = [str(parser.get_error(i)) for i in range(parser.num_errors)] or self._errors
            self._done(False, "read the ONNX file")
        config = builder.create_builder_config()
        config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
        for flag in flags:
            config.set_flag(getattr(trt.BuilderFlag, flag.removeprefix("--").upper()))

        tensors = [network.get_input(i) for i in range(network.num_inputs)]
        if missing := [tensor.name for tensor in tensors if tensor.name not in feeds]:
            raise StagemapError(
                f"This build's model takes {missing[0]!r}, and the inputs are {', '.join(feeds)}. Give a "
                "model with the same inputs."
            )
        if open_ones := [tensor for tensor in tensors if tensor.is_shape_tensor or -1 in tuple(tensor.shape)]:
            profile = builder.create_optimization_profile()
            for tensor in open_ones:
                value = feeds[tensor.name]
                if tensor.is_shape_tensor:
                    sizes = [int(size) for size in value.flat]
                    profile.set_shape_input(tensor.name, sizes, sizes, sizes)
                else:
                    profile.set_shape(tensor.name, value.shape, value.shape, value.shape)
            config.add_optimization_profile(profile)
        return self._done(builder.build_serialized_network(network, config), "build the engine")

    def _bind_input(self, name: str, value: NDArray[Any]) -> None:
        self._done(self._context.set_input_shape(name, value.shape), f"take {name!r} as {list(value.shape)}")
        self._place(name, arrays.to_raw(value, self._dtype(name)))

    def _bind_output(self, name: str) -> Callable[[], NDArray[Any]]:
        """A function that reads it."""
        dtype, shape = self._dtype(name), tuple(self._context.get_tensor_shape(name))
        if -1 in shape:  # the data decides, as after NMS
            self._kept.append(buffer := _allocator(self._trt, self.gpu))
            self._done(self._context.set_output_allocator(name, buffer), f"take a buffer for {name!r}")
            return lambda: self._fetched(buffer.address, buffer.shape, dtype)
        raw = np.zeros(shape, arrays.raw_type(dtype))
        address = self._place(name, raw)
        if self._is_on_host(name):
            return lambda: arrays.from_raw(raw, dtype)
        return lambda: self._fetched(address, shape, dtype)

    def _place(self, name: str, raw: NDArray[Any]) -> int:
        if self._is_on_host(name):  # as a tensor that holds a shape is
            self._kept.append(raw)
            address = int(raw.ctypes.data)
        else:
            address = self.gpu.upload(raw)
        self._done(self._context.set_tensor_address(name, address), f"take a buffer for {name!r}")
        return address

    def _fetched(self, address: int, shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
        raw = np.empty(shape, arrays.raw_type(dtype))
        self.gpu.download(address, raw)
        return arrays.from_raw(raw, dtype)

    def _is_on_host(self, name: str) -> bool:
        return bool(self._engine.get_tensor_location(name) == self._trt.TensorLocation.HOST)

    def _dtype(self, name: str) -> str:
        """The engine's, which need not be the model's: 8.6 narrows INT64."""
        kind = self._engine.get_tensor_dtype(name).name
        if kind not in _TYPES:
            raise StagemapError(
                f"{name!r} is of the type {kind}, which NumPy lacks. Cast it within the model."
            )
        return _TYPES[kind]

    def _done(self, result: Any, what: str) -> Any:
        """TensorRT tells of a failure by None or False, and of its cause in the log."""
        if result is None or result is False:
            raise StagemapError(" ".join([f"TensorRT could not {what}.", *self._errors[:_ERRORS_TOLD]]))
        self._errors.clear()  # such as those of a tactic that was skipped
        return result


def _logger(trt: Any, errors: list[str]) -> Any:
    class Logger(trt.ILogger):  # type: ignore[misc]
        def log(self, severity: Any, msg: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.WARNING):
                print(msg)  # into the log that a failed build leaves
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                errors.append(msg)

    return Logger()


def _allocator(trt: Any, gpu: cuda.Gpu) -> Any:
    class Allocator(trt.IOutputAllocator):  # type: ignore[misc]
        """It keeps its memory, so that only the first run pays for it."""

        address, size = 0, -1
        shape: tuple[int, ...] = (0,)

        def reallocate_output(self, tensor_name: str, memory: int, size: int, alignment: int) -> int:
            if size > self.size:
                if self.address:
                    gpu.free(self.address)
                self.address, self.size = gpu.allocate(size), size
            return self.address

        def notify_shape(self, tensor_name: str, shape: Any) -> None:
            self.shape = tuple(shape)

    return Allocator()

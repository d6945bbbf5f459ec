"""Whether a stage can run, and running it with every tensor kept."""

from __future__ import annotations

import importlib
import os
from typing import Any

import numpy as np

from stagemap.analysis.accuracy.saved import Run
from stagemap.analysis.accuracy.values import Values
from stagemap.errors import StagemapError, warn
from stagemap.formats.values import BLOCKED
from stagemap.formats.weights import Handle, itemsize, read_source
from stagemap.ir.graph import Graph

_RUNTIMES = {"pytorch": "torch", "onnx": "onnxruntime"}


def check(stage: str, graph: Graph, trust: bool) -> None:
    """Refuse before anything is run or unpickled."""
    subject, handle = f"The stage {stage!r} ({graph.file.name})", graph.handle
    if graph.format not in _RUNTIMES:
        raise StagemapError(
            f"{subject} cannot be run here: only .pt2 and ONNX stages can. Pass its values as outputs=. "
            "For TensorRT: polygraphy run model.onnx --onnxrt --trt --onnx-outputs mark all "
            "--trt-outputs mark all --save-outputs outputs.json"
        )
    if not isinstance(handle, Handle):
        raise StagemapError(
            f"{subject} cannot be run: it comes from a bundle, a log or a pickle, without its weights. "
            "Load the model's own file, or pass its values as outputs=."
        )
    if graph.format == "pytorch" and handle.live is None and not trust:
        raise StagemapError(
            f"{subject} can only be run by unpickling it, which executes any code that its author put in. "
            "Pass trust=True if you trust the file, or give the live ExportedProgram."
        )
    if graph.format == "onnx" and handle.missing:
        raise StagemapError(
            f"{subject} cannot be run, because weights are missing: {handle.missing[0]!r} cannot be read. "
            "Use a model with its weights in the file or in its folder."
        )
    if any(tensor.layout == BLOCKED for tensor in graph.tensors.values()):
        warn(
            f"{subject} is laid out in blocks for one kind of CPU. On another, its numbers are wrong, and "
            "blocked tensors are never compared. Save it at the level ORT_ENABLE_EXTENDED instead."
        )
    runtime = _RUNTIMES[graph.format]
    try:
        importlib.import_module(runtime)
    except ImportError as error:
        raise StagemapError(
            f"{subject} needs {runtime} to run, which is the extra stagemap[{runtime}]: pip install {runtime}"
        ) from error


def run(graph: Graph, inputs: Run) -> Values:
    handle: Handle = graph.handle
    data = read_source(handle.model) if handle.model else b""
    if data is None:
        raise StagemapError(f"{graph.file.name} has changed or gone since it was read. Load it again.")
    try:
        if graph.format == "onnx":
            return _run_onnx(graph, data, inputs)
        from stagemap.analysis.accuracy.pytorch import run_program

        return run_program(handle.live or data, inputs)
    except Exception as error:  # the runtimes raise types of their own, and custom operators anything
        runtime, detail = _RUNTIMES[graph.format], str(error).strip().partition("\n")[0][:400]
        raise StagemapError(
            f"{runtime} cannot run {graph.file.name} ({type(error).__name__}: {detail}). "
            f"Check that its weights are there and that this {runtime} knows its version and operators. "
            "If it needs particular inputs, pass inputs=."
        ) from error


def _run_onnx(graph: Graph, data: bytes, inputs: Run) -> Values:
    import onnx
    import onnxruntime

    model = onnx.ModelProto.FromString(data)
    present = {output.name for output in model.graph.output}
    for name in dict.fromkeys(name for node in model.graph.node for name in node.output):
        if name and name not in present and _reaches_numpy(graph.tensors[name].dtype):
            model.graph.output.add().name = name
    options: Any = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # run it as written
    options.log_severity_level = 4
    if graph.file.path:
        folder = os.path.dirname(graph.file.path)
        if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < (1, 21):
            onnx.load_external_data_for_model(model, folder)
        else:  # which also works past protobuf's 2 GB
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    names = [output.name for output in session.get_outputs()]
    results = zip(names, session.run(names, inputs), strict=True)
    return Values({name: value for name, value in results if isinstance(value, np.ndarray)})


def _reaches_numpy(dtype: str | None) -> bool:
    return dtype is None or (itemsize(dtype) is not None and dtype != "bfloat16")

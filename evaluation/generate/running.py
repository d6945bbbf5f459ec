"""Run a model with ONNX Runtime, to see its tensors or to get the files that a session writes."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

Array = NDArray[Any]
Feed = dict[str, Any]


def session(model: Path | bytes, level: str = "DISABLE_ALL", **settings: Any) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_{level}")
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    for key, value in settings.items():
        setattr(options, key, value)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def all_values(model: onnx.ModelProto, feed: Feed) -> dict[str, Array]:
    """Every tensor of one run, the inputs and weights too."""
    exposed = onnx.ModelProto.FromString(model.SerializeToString())
    known = {value.name for value in model.graph.output}
    inner = (name for node in model.graph.node for name in node.output if name and name not in known)
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
    results = session(exposed.SerializeToString()).run(None, feed)
    values = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer} | feed
    pairs = zip(exposed.graph.output, results, strict=True)
    return values | {value.name: result for value, result in pairs if isinstance(result, np.ndarray)}


def optimise(model: Path, target: Path, level: str = "ENABLE_ALL") -> None:
    session(model, level, optimized_model_filepath=str(target))


def profile(model: Path, optimised: Path, target: Path, feed: Feed, runs: int = 3) -> None:
    """The optimised model and the profile of one session."""
    settings = {"optimized_model_filepath": str(optimised), "profile_file_prefix": str(target)}
    runner = session(model, "ENABLE_ALL", enable_profiling=True, **settings)
    for _ in range(runs):
        runner.run(None, feed)
    Path(runner.end_profiling()).replace(target)

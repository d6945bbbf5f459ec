import json
import os
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper


@pytest.fixture
def onnx_file(tmp_path):
    """x[batch, 64] -> MatMul -> Relu -> MatMul -> y, with its weights in a file beside it."""
    random = np.random.default_rng(0)
    nodes = [
        helper.make_node("MatMul", ["x", "up.weight"], ["a"], "/up/MatMul"),
        helper.make_node("Relu", ["a"], ["b"], "/act/Relu"),
        helper.make_node("MatMul", ["b", "down.weight"], ["y"], "/down/MatMul"),
    ]
    weights = [
        numpy_helper.from_array(random.standard_normal((64, 64), np.float32), f"{name}.weight")
        for name in ("up", "down")
    ]
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", 64]) for name in "xy")
    graph = helper.make_graph(nodes, "synthetic", [x], [y], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, tmp_path / "net.onnx", save_as_external_data=True, location="net.weights")
    return tmp_path / "net.onnx"


@pytest.fixture
def batch():
    return {"x": np.random.default_rng(1).standard_normal((256, 64), np.float32)}


@pytest.fixture
def trtexec(tmp_path, monkeypatch):
    """Puts the stand-in on the PATH. Returns a function that gives the flags of each call so far."""
    if sys.platform == "win32":
        pytest.skip("the stand-in is a shell script")
    program, calls = tmp_path / "bin" / "trtexec", tmp_path / "calls.jsonl"
    program.parent.mkdir()
    script = Path(__file__).with_name("trtexec_stand_in.py")
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{script}" "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("TRT_CALLS", str(calls))
    return lambda: [json.loads(line) for line in calls.read_text().splitlines()]

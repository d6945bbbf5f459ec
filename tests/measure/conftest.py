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


@pytest.fixture
def gpu(tmp_path, monkeypatch):
    """Gives child processes two synthetic GPUs and the stand-in for TensorRT's bindings.

    Returns a function that gives the events of one kind so far.
    """
    folder, events = str(Path(__file__).with_name("synthetic_gpu")), tmp_path / "events.jsonl"
    events.touch()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", folder, prepend=os.pathsep)
    monkeypatch.setenv("GPU_EVENTS", str(events))
    monkeypatch.setenv("TRT_VERSION", "11.4.0.106")
    return lambda kind: [e for e in map(json.loads, events.read_text().splitlines()) if e["event"] == kind]


@pytest.fixture
def write_model(tmp_path):
    """Saves a synthetic model. Inputs and outputs are {name: (type, shape)}, and weights {name: array}."""

    def write(nodes, inputs, outputs, weights=(), name="small.onnx", opset=17):
        ports = [
            [helper.make_tensor_value_info(n, *port) for n, port in each.items()]
            for each in (inputs, outputs)
        ]
        tensors = [numpy_helper.from_array(value, key) for key, value in dict(weights).items()]
        graph = helper.make_graph(nodes, "synthetic", *ports, tensors)
        opsets = [
            helper.make_opsetid(d, opset if not d else 1) for d in sorted({"", *(n.domain for n in nodes)})
        ]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), tmp_path / name)
        return tmp_path / name

    return write


@pytest.fixture
def awkward(write_model):
    """A model and its inputs: one holds a shape, and one is of int64 and holds none.

    One output's size depends on the data. Another is of uint8, with the codes of `]`, `,` and a line's end.
    """
    nodes = [
        helper.make_node("Expand", ["x", "size"], ["grown"], "grow"),
        helper.make_node("NonZero", ["grown"], ["where"], "find"),
        helper.make_node("Cast", ["codes"], ["bytes"], "narrow", to=onnx.TensorProto.UINT8),
    ]
    kinds = onnx.TensorProto
    inputs = {"x": (kinds.FLOAT, [1, 4]), "size": (kinds.INT64, [2]), "codes": (kinds.INT64, [4])}
    outputs = {
        "grown": (kinds.FLOAT, ["h", "w"]),
        "where": (kinds.INT64, [2, "n"]),
        "bytes": (kinds.UINT8, [4]),
    }
    feeds = {
        "x": np.array([[0, 3, 0, 7]], "f"),
        "size": np.array([2, 4]),
        "codes": np.array([93, 44, 10, 200]),
    }
    return write_model(nodes, inputs, outputs), feeds

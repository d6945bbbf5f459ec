"""TensorRT's Python API, through a stand-in that is held to the names of each version's real bindings."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto as T
from onnx.helper import make_node

import stagemap
from stagemap import StagemapError

V8, V10_0, V10, V11 = json.loads(Path(__file__).with_name("synthetic_gpu").joinpath("names.json").read_text())
QUICK = {"runs": 4, "warmup": 2, "progress": False}
pytestmark = pytest.mark.filterwarnings("error::stagemap.StagemapWarning")


def builds(*precisions):
    return {each: {"runtime": "tensorrt", "precision": each} for each in precisions}


@pytest.mark.parametrize(
    ("version", "flags", "parent"),
    [
        (V8, [["EXPLICIT_BATCH"], ["EXPLICIT_BATCH", "FP16"]], "onnx"),
        (V10, [[], ["FP16"]], "onnx"),
        (V11, [[], []], "fp16_onnx"),
    ],
)
def test_one_call_compares_fp32_with_fp16(
    gpu, onnx_file, batch, monkeypatch, tmp_path, version, flags, parent
):
    monkeypatch.setenv("TRT_VERSION", version)
    ws = stagemap.profile(
        onnx_file, batch, runtimes=builds("fp32", "fp16"), device="cuda:1", folder=tmp_path / "run", **QUICK
    )
    assert [(e["flags"], e["gpu"], e["shapes"]) for e in gpu("build")] == [
        (f, 1, {"x": [256, 64]}) for f in flags
    ]
    assert (ws.parents["fp32"], ws.parents["fp16"]) == ("onnx", parent)
    table = ws.compare_all(by="module").set_index("module")
    assert table.loc["act"].to_dict() == {"fp32": 0.25, "fp16": 0.125}
    assert table.sum().to_dict() == {"fp32": 4.25, "fp16": 2.5 if version == V11 else 2.125}  # with two casts
    row = ws.summary().set_index("stage").loc["fp16"]
    assert row.device == "Second synthetic GPU"
    assert row.latency_ms >= 2.125  # which passes only once the stream is waited for
    assert row.output_error < 1e-3
    # Of each build: the warm-up and the timed runs, then one more and as many with the profiler.
    assert [event["profiled"] for event in gpu("run")] == ([False] * 6 + [True] * 5) * 2
    assert (len(gpu("upload")), len(gpu("download"))) == (4, 2)  # whatever the number of runs

    monkeypatch.setitem(sys.modules, "tensorrt", None)
    reopened = stagemap.Workspace(tmp_path / "run")
    assert reopened.compare_all(by="module").set_index("module").equals(table)
    assert reopened["fp32"].profile.median_ms.tolist() == [2, 0.25, 2]


@pytest.mark.parametrize("version", [V8, V10_0, V11])
def test_inputs_that_hold_shapes_and_outputs_whose_size_the_data_decides(gpu, awkward, monkeypatch, version):
    pytest.importorskip("onnxruntime")
    monkeypatch.setenv("TRT_VERSION", version)
    ws = stagemap.profile(*awkward, runtimes=["tensorrt"], **QUICK)
    assert gpu("build")[0]["values"] == {"size": [2, 4]}
    assert ws.summary().output_error.iloc[-1] == 0


@pytest.mark.parametrize(("version", "flags"), [(V8, ["EXPLICIT_BATCH", "FP16"]), (V10, ["STRONGLY_TYPED"])])
def test_an_fp16_file_is_built_in_fp16_unless_fp32_is_asked_for(
    gpu, write_model, monkeypatch, version, flags
):
    monkeypatch.setenv("TRT_VERSION", version)
    port = T.FLOAT16, [4, 8]
    file = write_model([make_node("Relu", ["x"], ["y"], "n")], {"x": port}, {"y": port})
    ws = stagemap.profile(file, runtimes={"tensorrt": {}, **builds("fp32")}, **QUICK)
    assert gpu("build")[0]["flags"] == flags
    assert [ws[name].nodes.precision[0] for name in ("tensorrt", "fp32")] == ["float16", "float32"]
    assert ws.summary().output_error.iloc[-1] == 0


def test_a_quantised_file_gets_int8_and_is_not_converted(gpu, write_model, monkeypatch):
    nodes = [
        make_node("QuantizeLinear", ["x", "scale", "zero"], ["q"], "quantize"),
        make_node("DequantizeLinear", ["q", "scale", "zero"], ["y"], "dequantize"),
    ]
    port, weights = (T.FLOAT, [4, 8]), {"scale": np.float32(0.1), "zero": np.int8(0)}
    file = write_model(nodes, {"x": port}, {"y": port}, weights, opset=19)
    with pytest.raises(StagemapError, match="A quantised model cannot be converted to float16"):
        stagemap.profile(file, runtimes=builds("fp16"), **QUICK)
    monkeypatch.setenv("TRT_VERSION", V10)
    stagemap.profile(file, runtimes={"tensorrt": {}, **builds("bf16")}, **QUICK)
    assert [event["flags"] for event in gpu("build")] == [["STRONGLY_TYPED"], ["BF16", "INT8"]]


def test_it_is_used_by_default_and_trtexec_only_for_flags_or_in_its_place(
    gpu, trtexec, onnx_file, batch, monkeypatch
):
    for other in ("onnxruntime", "openvino"):
        monkeypatch.setitem(sys.modules, other, None)
    assert list(stagemap.profile(onnx_file, batch, **QUICK).parents) == ["onnx", "tensorrt"]
    stagemap.profile(onnx_file, batch, runtimes={"tensorrt": {"flags": []}}, **QUICK)
    monkeypatch.setenv("GPU_FAULT", "import")
    stagemap.profile(onnx_file, batch, **QUICK)
    assert (len(gpu("build")), len(trtexec())) == (1, 2)


@pytest.mark.parametrize(
    ("environment", "settings", "message"),
    [
        (
            {},
            {"precision": "int8"},
            "no precision 'int8'. It has fp32, fp16, bf16. For 8 bits, give a quantised",
        ),
        ({}, {"flags": "--fp16"}, "flags are for trtexec, which is not on the PATH"),
        ({}, {"opset": 17}, "runs an ONNX file that you gave, so opset has no effect"),
        ({}, {"device": "cuda:2"}, "There is no cuda:2: CUDA counts 2"),
        ({"TRT_VERSION": V8}, {"precision": "bf16"}, "TensorRT 8.6.1 has no bf16"),
        ({"GPU_FAULT": "import"}, {}, r"The package tensorrt does not load \(libnvinfer.so"),
        (
            {"GPU_FAULT": "build"},
            {},
            "could not build the engine. Could not find any implementation for node",
        ),
        ({"GPU_FAULT": "full"}, {}, "CUDA failed in cuMemAlloc_v2: out of memory"),
    ],
)
def test_a_failure_gives_its_cause(gpu, onnx_file, batch, monkeypatch, environment, settings, message):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    for name, value in {"PATH": os.devnull, **environment}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(StagemapError, match=message):
        stagemap.profile(onnx_file, batch, runtimes={"tensorrt": settings}, **QUICK)


def test_a_node_that_the_parser_rejects_is_named(gpu, write_model):
    port = T.FLOAT, [4, 8]
    file = write_model([make_node("Mine", ["x"], ["y"], "n", domain="own")], {"x": port}, {"y": port})
    with pytest.raises(
        StagemapError, match=r"could not read the ONNX file\. In node n: no importer for Mine"
    ):
        stagemap.profile(file, runtimes=["tensorrt"], **QUICK)


def module(torch):
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.up = torch.nn.Linear(8, 9, bias=False)

        def forward(self, x):
            first, *_, last = torch.nn.functional.gelu(self.up(x)).chunk(2, -1)
            return first.mean(-1, keepdim=True) + last

    torch.manual_seed(0)
    return Net(), torch.randn(4, 8)


def test_version_8_gets_an_export_of_its_own_opset(gpu, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setenv("TRT_VERSION", V8)
    runtimes = {"tensorrt": {}, "onnxruntime": {}, "older": {"runtime": "onnxruntime", "opset": 17}}
    ws = stagemap.profile(*module(torch), runtimes=runtimes, **QUICK)
    assert (ws.parents["tensorrt"], ws.parents["tensorrt_onnx"]) == ("tensorrt_onnx", "pytorch")
    assert ["Gelu" in set(ws[name].nodes.op) for name in ("onnx", "tensorrt_onnx", "older_onnx")] == [
        True,
        False,
        False,
    ]
    assert ws.summary().output_error.max() < 1e-6
    assert ws.timings("tensorrt").set_index("module").time_ms["up"] == 2


def test_tensorrt_keeps_the_bfloat16_that_others_get_widened(gpu, monkeypatch):
    torch = pytest.importorskip("torch")
    pytest.importorskip("onnx", "1.19", "the stand-in computes in bfloat16 with ONNX's evaluator")
    monkeypatch.setenv("TRT_VERSION", V10)
    model, x = torch.nn.Sequential(torch.nn.Linear(8, 8, bias=False)).bfloat16(), torch.ones(4, 8).bfloat16()
    ws = stagemap.profile(model, x, runtimes=["onnxruntime", "tensorrt"], **QUICK)
    assert list(ws.compare_all())[1:] == ["onnxruntime (float32)", "tensorrt"]
    assert set(ws["tensorrt"].nodes.precision) == {"bfloat16"}
    assert gpu("build")[0]["flags"] == ["STRONGLY_TYPED"]
    assert ws.summary().output_error.iloc[-1] < 0.01

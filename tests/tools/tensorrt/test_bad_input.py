"""Bad input gets one error that names the file, what it is and what to do."""

import gzip
import json
import pickle
import warnings

import pytest
from engine_texts import (
    ENGINE,
    TIMES,
    layer_list,
    logged,
    nvtx_projection,
    ort_trace,
    parser_lines,
    profile_rows,
    profile_table,
    trtexec_log,
    write,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic_layers import two_blocks

import stagemap
from stagemap import StagemapError, Workspace, examples
from stagemap.tools.common import files, limits
from stagemap.tools.common.files import Upload

NOISE = bytes(range(256)) * 4


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.bin", b"ftrt\0\0\0\0" + NOISE, "serialized TensorRT engine.*trtexec --loadEngine=model.bin"),
        ("yolo", b'\x08\0\0\0{"a": 1}ptrt' + NOISE, "serialized TensorRT engine"),
        ("model.plan", NOISE, "serialized TensorRT engine"),
        (
            "times.json",
            '[{"startComputeMs": 1, "computeMs": 2, "latencyMs": 3}]',
            "whole inferences.*after the layers",
        ),
        ("profile.json", '[{"count": 0}]', "no layer in it"),
        ("model.pt", pickle.dumps({"weight": [1.0]}, 2), "checkpoint.*torch.export.save"),
        ("model.safetensors", b'\x10\0\0\0\0\0\0\0{"w":{}}', "weights but no graph"),
        ("model.onnx", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        ("model.onnx", "<!DOCTYPE html><html>", "web page"),
        ("run.nsys-rep", b"NVIDIA Tegra Profiler Report" + NOISE, "nsys stats"),
        ("layers.json", "", "empty"),
        ("layers.json", "\r\n".encode("utf-16"), "empty"),
        ("layers.json", json.dumps(ENGINE)[:300], "cut off"),
        ("layers.json", '{"Layers": []}', "lists no layers"),
        ("layers.json", '{"Layers": [{"LayerType": "kgen"}]}', "layer 1 lacks a Name"),
        ("config.json", '{"model_type": "bert"}', "neither layers nor.*'model_type'"),
        ("build.log", logged("[TRT] Error Code 4: no tactic", level="E"), "failed build.*no tactic"),
        ("build.log", trtexec_log(logged("Engine built")), "neither layers nor timings.*--dumpLayerInfo"),
        ("notes.txt", "Dear diary\n", "no known format.*Dear diary"),
        ("blob", NOISE, "binary file of no known format"),
        ("deep.json", "[" * 200 + "]" * 200, "nested deeper than the limit"),
        ("deep.json", "[" * 1_000_000, "nested deeper than the limit"),
    ],
    ids=range(22),
)
def test_a_wrong_file_is_named_with_its_remedy(tmp_path, name, content, message):
    with pytest.raises(StagemapError, match=message) as caught:
        Workspace([write(tmp_path, content, name)])
    assert name in str(caught.value)

    ws = Workspace([two_blocks()])
    before = ws.summary()
    with pytest.raises(StagemapError, match=name):
        ws.add(tmp_path / name)
    assert ws.summary().equals(before)


def test_a_wrong_path_or_object(tmp_path):
    write(tmp_path, "{}", "layers.json")
    Workspace([ENGINE]).save(tmp_path / "saved")
    for source, message in [
        (tmp_path / "layer.json", "does not exist. Did you mean 'layers.json'"),
        (tmp_path, "is a folder"),
        (tmp_path / "saved", "stagemap.open"),
        (42, "Cannot read an object of type int"),
        ("https://example.invalid/model.onnx", "web address. Download"),
        (type("Module", (), {"named_parameters": None})(), "torch.export.export"),
        ((ENGINE, ENGINE), "holds a graph and no per-layer timings"),
        ((profile_rows(), ENGINE), "timings but no graph"),
        ((ENGINE, profile_rows(), None), "Pass a pair"),
    ]:
        with pytest.raises(StagemapError, match=message):
            stagemap.load(source)


def test_a_real_failed_build(cases):
    with pytest.raises(StagemapError, match=r"failed build.*Turing"):
        stagemap.load(cases / "tensorrt-rtx/resnet/build.failed.log")


def test_the_limits_hold(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_NODES", 2)
    with pytest.raises(StagemapError, match="more nodes than the limit"):
        stagemap.load(ENGINE)
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1000)
    for content in (b"x" * 1001, gzip.compress(b"x" * 1001)):
        with pytest.raises(StagemapError, match="past the limit"):
            stagemap.load(write(tmp_path, content))


def test_a_tensor_that_every_layer_reads_and_writes_is_refused():
    ends = {"Inputs": [{"Name": "t"}], "Outputs": [{"Name": "t"}]}
    with pytest.raises(StagemapError, match="1,000,000 edges"):
        stagemap.load([{"Name": f"k{i}", "LayerType": "kgen", **ends} for i in range(1000)])


@pytest.mark.parametrize(
    "tensor",
    [
        {"Name": "__mye" + "1" * 500_000},
        {"Name": "_constant" + " _ " * 500_000},
        {"Name": "_constantA" * 100_000 + "."},
        {"Name": "x", "Format": "a" * 500_000},
    ],
    ids=range(4),
)
def test_a_huge_name_is_read_whole(tensor):
    """A pattern that backtracks would take hours on these."""
    stage = stagemap.load([{"Name": "k", "LayerType": "kgen", "Inputs": [tensor]}])
    assert list(stage.tensors.tensor) == [tensor["Name"]]


def test_a_mapped_file_reads_like_a_small_one(monkeypatch):
    paths = [examples.folder("resnet") / name for name in ("model.pt2", "model.onnx", "build.log")]
    expected = [stagemap.load(path).nodes for path in paths]
    monkeypatch.setattr(files, "_MAP_FROM_BYTES", 1)
    assert all(stagemap.load(path).nodes.equals(nodes) for path, nodes in zip(paths, expected, strict=True))


MAX_GRAPH = """mo.graph @net(%arg0: !mo.tensor<[2, 4], f32>) -> !mo.tensor<[2, 4], f32> {
  %0 = rmo.mo.relu(%arg0) : (!mo.tensor<[2, 4], f32>) -> !mo.tensor<[2, 4], f32>
  %1 = rmo.add(%0, %arg0) : (!mo.tensor<[2, 4], f32>, !mo.tensor<[2, 4], f32>) -> !mo.tensor<[2, 4], f32>
  mo.output %1 : !mo.tensor<[2, 4], f32>
}
"""
GRAPHS = {
    "layers": json.dumps(ENGINE),
    "log": trtexec_log(parser_lines(), layer_list(), profile_table()),
    "max": MAX_GRAPH,
    **{name: examples.folder("resnet") / name for name in ("model.pt2", "model.onnx", "build.log")},
}
PROFILES = {
    "rows": json.dumps(profile_rows()),
    "table": profile_table(),
    "csv": "name,time_ms\n" + "".join(f"{name},{ms}\n" for name, ms in TIMES.items()),
    "nsight": nvtx_projection([(f":{name}", ms, 5, 0, 0) for name, ms in TIMES.items()]),
    "onnxruntime": ort_trace([[(name, "Conv", 1, 10) for name in TIMES]] * 2),
}
SPLINTERS = st.binary(max_size=4) | st.sampled_from(
    [b"\n", b'"', b"[", b"}", b",", b"-1", b"9" * 30, b"null", b"\\ud800"]
)


@pytest.mark.parametrize("kind", [*GRAPHS, *PROFILES])
@settings(max_examples=40)
@given(data=st.data())
def test_a_cut_or_corrupt_file_gives_a_stage_or_a_clear_error(kind, data):
    sample = GRAPHS.get(kind) or PROFILES[kind]
    content = bytearray(sample.encode() if isinstance(sample, str) else sample.read_bytes())
    draw = data.draw(st.randoms(use_true_random=False))
    if draw.random() < 0.25:
        del content[draw.randrange(len(content)) :]
    else:
        for splinter in data.draw(st.lists(SPLINTERS, min_size=1, max_size=3)):
            at = draw.randrange(len(content))
            content[at : at + draw.choice([len(splinter), 0, 20])] = splinter
    upload = Upload("damaged", bytes(content))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", stagemap.StagemapWarning)
            stage = stagemap.load(upload if kind in GRAPHS else (ENGINE, upload))
    except StagemapError as error:
        assert "damaged" in str(error)
        return
    assert stage.nodes.node.is_unique
    assert set(stage.edges.tensor) <= set(stage.tensors.tensor)
    assert (stage.profile.time_ms >= 0).all()

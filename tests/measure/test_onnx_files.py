"""Profiling an ONNX file, from Python and from a shell, and the folder that it leaves."""

import gc
import json
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import stagemap
from stagemap import StagemapError, StagemapWarning
from stagemap.cli import main

# Not importorskip: importing a runtime in this process would start its telemetry.
pytestmark = pytest.mark.skipif(
    not (find_spec("onnxruntime") and find_spec("openvino")), reason="needs onnxruntime and openvino"
)
QUICK = {"runs": 5, "threads": 1}


@pytest.mark.filterwarnings("error:.*(does not agree|replaces):stagemap.StagemapWarning")
def test_the_runtimes_that_read_onnx_run_and_none_loads_telemetry(
    onnx_file, batch, tmp_path, monkeypatch, capsys
):
    spy = tmp_path / "spy" / "openvino_telemetry"
    spy.mkdir(parents=True)
    (spy / "__init__.py").write_text(f"open({str(tmp_path / 'called')!r}, 'w').close()\nraise ImportError")
    monkeypatch.syspath_prepend(spy.parent)
    ws = stagemap.profile(onnx_file, batch, **QUICK)
    assert ws.parents == {"onnx": None, "onnxruntime": "onnx", "openvino": "onnx"}
    assert not (tmp_path / "called").exists()
    times = ws.compare_all().set_index("module")
    assert (times.loc[["up", "down"]] > 0).all().all()
    assert (ws.summary()["latency_ms"].iloc[1:] > 0).all()
    assert ws.compare("onnxruntime", "openvino")["noise_ms"].notna().any()
    assert "[3/3] openvino:" in capsys.readouterr().err

    files = Path(ws["onnx"]._graph.file.path)
    assert files.exists()
    del ws
    gc.collect()
    assert not files.parents[1].exists()


def test_two_precisions_stand_side_by_side(onnx_file, batch, capsys):
    from onnxruntime.quantization import quantize_dynamic

    runtimes = {
        "fp32": {"runtime": "onnxruntime", "options": {"graph_optimization_level": "ORT_DISABLE_ALL"}},
        "int8": {"runtime": "onnxruntime", "model": quantize_dynamic},
        "gpu": {"runtime": "onnxruntime", "providers": ["NoSuchExecutionProvider"]},
    }
    with pytest.warns(StagemapWarning) as caught:
        ws = stagemap.profile(onnx_file, batch, runtimes=runtimes, progress=False, **QUICK)
    assert any("has no NoSuchExecutionProvider" in str(warning.message) for warning in caught)
    assert ws.parents == {"onnx": None, "fp32": "onnx", "int8_onnx": "onnx", "int8": "int8_onnx"}
    assert ws["int8"].nodes["op"].str.contains("Quantize|Integer").any()
    assert list(ws["fp32"].nodes["op"]) == ["MatMul", "Relu", "MatMul"]
    assert "[1/" not in capsys.readouterr().err


def test_the_command_leaves_a_folder_that_opens_anywhere(onnx_file, tmp_path, capsys):
    run, page = tmp_path / "run", tmp_path / "page.html"
    line = f"profile {onnx_file} -o {run} --shape x=512x64 --runs 5 --threads 1 --format json"
    assert main([*line.split(), "--runtime", "ov=openvino", "--set", "ov.rounds=2"]) == 0
    out, err = capsys.readouterr()
    assert {row["module"] for row in json.loads(out) if row["ov"]} >= {"up", "down"}
    assert "warning" not in err

    moved = run.rename(tmp_path / "moved")
    onnx_file.unlink()
    assert (512, 64) in set(stagemap.Workspace(moved)["ov"].tensors["shape"])
    assert main(["view", str(moved), "-o", str(page)]) == 0

    # A new capture replaces the old one, even as it reads its model from there, and nothing else.
    (moved / "mine.txt").write_text("mine")
    stagemap.profile(moved / "onnx/net.onnx", np.ones((2, 64)), runtimes="onnxruntime", folder=moved, **QUICK)
    assert {path.name for path in moved.iterdir()} == {"capture.json", "mine.txt", "onnx", "onnxruntime"}
    with pytest.raises(StagemapError, match="No runtime could profile the model"):
        settings = {"onnxruntime": {"options": {"no_such_option": 1}}}
        stagemap.profile(moved / "onnx/net.onnx", np.ones((2, 64)), runtimes=settings, folder=moved)
    assert "onnxruntime" in stagemap.Workspace(moved)

    shutil.rmtree(moved / "onnx")
    with pytest.warns(StagemapWarning, match="'onnx' cannot be read, and is left out"):
        assert stagemap.Workspace(moved).timings()["time_ms"].sum() > 0


def test_open_sizes_are_asked_for(onnx_file, capsys):
    with pytest.raises(StagemapError, match=r"takes 'x' as \[batch, 64\].*profile\(path, \{'x': array\}\)"):
        stagemap.profile(onnx_file)
    assert main(["profile", str(onnx_file)]) == 2
    assert "--shape x=1x64" in capsys.readouterr().err


def test_a_file_of_the_users_is_never_replaced(onnx_file, batch, tmp_path):
    (tmp_path / "openvino").write_text("mine")
    with pytest.raises(StagemapError, match="no part of an earlier capture"):
        stagemap.profile(onnx_file, batch, folder=tmp_path)
    assert (tmp_path / "openvino").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"runtimes": ["onnxrt"]}, "Did you mean 'onnxruntime'"),
        ({"runtimes": ["eager"]}, "eager cannot run an ONNX file"),
        ({"runtimes": []}, "runtimes is empty"),
        ({"runtimes": ["openvino", "openvino"]}, "names two stages"),
        ({"runtimes": {"../up": {"runtime": "openvino"}}}, "cannot name a build"),
        ({"runtimes": {"onnxruntime": {"provider": "x"}}}, "Did you mean 'providers'"),
        ({"runtimes": {"onnxruntime": {"options": object()}}}, "cannot be sent to another process"),
        ({"runtimes": {"onnxruntime": {"model": "absent.onnx"}}}, "absent.onnx does not exist"),
        ({"runs": 0}, "runs is 0"),
        ({"timeout": -1}, "timeout is -1"),
        ({"inputs": {"z": np.ones((2, 64))}}, "'z'"),
        ({"inputs": np.ones((2, 63))}, r"shape \[2, 63\]"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(onnx_file, batch, options, message):
    with pytest.raises(StagemapError, match=message):
        stagemap.profile(onnx_file, **{"inputs": batch} | options)


def test_a_missing_runtime_says_what_to_install(onnx_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    with pytest.raises(StagemapError, match="pip install openvino"):
        stagemap.profile(onnx_file, runtimes=["openvino"])


def test_a_model_without_its_weights_is_refused(onnx_file):
    onnx_file.with_name("net.weights").unlink()
    with pytest.raises(StagemapError, match=r"without its weights: 'net\.weights'"):
        stagemap.profile(onnx_file)


def test_a_pt2_is_unpickled_only_when_trusted(cases, capsys):
    assert main(["profile", str(cases / "export/convnet/model.pt2")]) == 2
    assert "--trust" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ('{"stagemap_capture": 1, "stages": [{"na', "is damaged"),
        ('{"stagemap_capture": 2, "stages": []}', "newer stagemap"),
        ('{"stagemap_capture": 1, "stages": [{"name": "a", "files": ["../net.onnx"]}]}', "inside the folder"),
    ],
)
def test_a_bad_manifest_is_refused(onnx_file, tmp_path, manifest, message):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/capture.json").write_text(manifest)
    with pytest.raises(StagemapError, match=message):
        stagemap.Workspace(tmp_path / "run")


def test_the_runtimes_that_are_left_out_are_told_with_how_to_get_them(onnx_file, batch, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setattr(shutil, "which", lambda _: None)
    assert list(stagemap.profile(onnx_file, batch, **QUICK).parents) == ["onnx", "openvino"]
    assert capsys.readouterr().err.splitlines()[:2] == [
        "Left out: onnxruntime needs the package onnxruntime: "
        "pip install onnxruntime, or in its place onnxruntime-gpu for CUDA.",
        "Left out: tensorrt needs the package tensorrt, or trtexec on the PATH: pip install tensorrt",
    ]


@pytest.mark.filterwarnings("ignore::stagemap.StagemapWarning")
def test_a_build_that_computes_something_else_does_not_pass_the_gate(onnx_file, batch, tmp_path, capsys):
    other = onnx_file.with_name("other.onnx")
    other.write_bytes(onnx_file.read_bytes().replace(b"Relu", b"Tanh"))
    for side, model in (("main", onnx_file), ("pr", other)):
        runtimes = {"cpu": {"runtime": "onnxruntime", "model": model}}
        ws = stagemap.profile(onnx_file, batch, runtimes=runtimes, **QUICK)
        assert (ws.summary().output_error.iloc[-1] > 0.5) == (side == "pr")
        ws.save(tmp_path / side)
    assert main(["compare", str(tmp_path / "main"), str(tmp_path / "pr"), "--fail-above", "100000%"]) == 2
    assert "not judged: The outputs of 'cpu_2' are wrong" in capsys.readouterr().err
    assert main(["compare", str(tmp_path / "pr"), "--all", "--by", "node"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].endswith("cpu (wrong outputs)")
    assert lines[-1].split() == ["(latency)", f"{ws.summary().latency_ms.iloc[-1]:.4f}"]

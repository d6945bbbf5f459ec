"""TensorRT through a stand-in for trtexec, which also plays the runtime that fails, crashes or hangs."""

import warnings

import pytest
from onnx import TensorProto as T
from onnx.helper import make_node

import stagemap
from stagemap import StagemapError

CRASH, HANG, GARBAGE, WRONG = ({"runtime": "tensorrt", "flags": f"--useDLACore={n}"} for n in range(4))


@pytest.mark.filterwarnings("error::stagemap.StagemapWarning")
@pytest.mark.parametrize(
    ("version", "own", "other"),
    [
        ("8601", "--separateProfileRun", "--includeDataTransfers"),
        ("110100", "--includeDataTransfers", "--separateProfileRun"),
    ],
)
def test_each_version_gets_its_own_flags(trtexec, onnx_file, batch, monkeypatch, version, own, other):
    monkeypatch.setenv("TRTEXEC_VERSION", version)
    ws = stagemap.profile(onnx_file, batch, runtimes=["tensorrt"], runs=30, device="cuda:1")
    (flags,) = trtexec()
    assert own in flags
    assert other not in flags
    assert flags["--profilingVerbosity"] == "detailed"
    assert (flags["--iterations"], flags["--shapes"], flags["--device"]) == ("33", "x:256x64", "1")
    assert ws.compare_all().set_index("module")["tensorrt"].to_dict() == {"down": 3, "act": 2, "up": 1}
    row = ws.summary().iloc[-1]
    assert (row["stage"], row["device"]) == ("tensorrt", "Synthetic GPU")
    assert row["latency_ms"] == row["latency_mean_ms"] == 5  # without the copies and the warm-up
    assert ("--noCudaGraph" in flags) == (version == "110100")


def test_a_precision_flag_is_refused_where_the_file_decides(trtexec, onnx_file, batch, monkeypatch):
    monkeypatch.setenv("TRTEXEC_VERSION", "110100")
    with pytest.raises(StagemapError, match=r"TensorRT 11 has no --fp16.*as this build's model"):
        stagemap.profile(onnx_file, batch, runtimes={"tensorrt": {"flags": ["--fp16"]}})


def test_a_fault_costs_only_its_own_column(trtexec, onnx_file, batch, tmp_path):
    runtimes = {
        "crashes": CRASH,
        "fp16": {"runtime": "tensorrt", "flags": "--fp16"},
        "typo": {"runtime": "tensorrt", "flags": "--fp61"},
        "garbled": GARBAGE,
        "wrong": WRONG,
    }
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ws = stagemap.profile(onnx_file, batch, runtimes=runtimes, folder=tmp_path / "run")
    said = "\n".join(str(warning.message) for warning in caught)
    assert list(ws.compare_all()) == ["module", "fp16", "wrong (wrong outputs)"]
    assert set(ws["fp16"].nodes["precision"]) == {"float16"}
    for cause in ("crashed (SIGSEGV)", "Unknown option: --fp61", "'garbled' cannot be read"):
        assert cause in said
        assert cause in ws.notes
    assert "wrong does not agree with the model. Its output 'y' differs from" in said
    assert "by 100.0%" in said
    assert "fp16 does not agree" not in said
    assert "Unknown option" in (tmp_path / "run/typo/log.txt").read_text()


def test_a_hang_is_stopped_with_all_that_it_started(trtexec, onnx_file, batch):
    psutil = pytest.importorskip("psutil")
    with pytest.raises(StagemapError, match=r"stopped after 8 s, while building.*raise timeout"):
        stagemap.profile(onnx_file, batch, runtimes={"hangs": HANG}, timeout=8)
    (call,) = trtexec()
    left = [process for process in psutil.process_iter(["status"]) if process.pid == call["pid"]]
    assert all(process.info["status"] == psutil.STATUS_ZOMBIE for process in left)


def test_without_tensorrt_it_says_what_to_install(onnx_file, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(StagemapError, match="package tensorrt, or trtexec on the PATH: pip install tensorrt"):
        stagemap.profile(onnx_file, runtimes=["tensorrt"])


def relu(write_model, dtype, name="small.onnx"):
    port = dtype, [4, 8]
    return write_model([make_node("Relu", ["x"], ["y"], "n")], {"x": port}, {"y": port}, name=name)


def errors(ws):
    return ws.summary().set_index("stage").output_error.dropna().to_dict()


@pytest.mark.parametrize(("version", "own"), [("8601", "--fp16"), ("101601", "--stronglyTyped")])
def test_fp16_is_built_as_fp16_and_fed_as_fp16(trtexec, write_model, monkeypatch, version, own):
    monkeypatch.setenv("TRTEXEC_VERSION", version)
    runtimes = {
        "plain": {"runtime": "tensorrt"},
        "file": {"runtime": "tensorrt", "model": relu(write_model, T.FLOAT16, "half.onnx")},
        "setting": {"runtime": "tensorrt", "precision": "fp16", "flags": "--inputIOFormats=fp16:chw"},
    }
    ws = stagemap.profile(relu(write_model, T.FLOAT), runtimes=runtimes)
    assert [{"--fp16", "--stronglyTyped"} & flags.keys() for flags in trtexec()] == [set(), {own}, {"--fp16"}]
    assert 0 < errors(ws)["file"] == errors(ws)["setting"] < 1e-3


def test_a_layout_that_cannot_be_written_keeps_its_times_and_says_so(trtexec, write_model):
    with pytest.warns(stagemap.StagemapWarning) as caught:
        ws = stagemap.profile(
            relu(write_model, T.FLOAT), runtimes={"tensorrt": {"flags": "--inputIOFormats=fp16:hwc8"}}
        )
    assert "random values for 'x', since stagemap cannot write them as fp16:hwc8" in str(caught[0].message)
    assert "--loadInputs" not in trtexec()[0]
    assert (ws.summary().latency_ms.iloc[-1], errors(ws)) == (5, {})


@pytest.mark.filterwarnings("error::stagemap.StagemapWarning")
@pytest.mark.parametrize("version", ["8601", "101601"])
def test_shapes_in_inputs_and_outputs_that_are_no_json(trtexec, awkward, monkeypatch, version):
    pytest.importorskip("onnxruntime")
    monkeypatch.setenv("TRTEXEC_VERSION", version)
    ws = stagemap.profile(*awkward, runtimes=["tensorrt"])
    assert trtexec()[0]["--shapes"] == "size:2x4"
    assert errors(ws) == {"tensorrt": 0}


def test_a_line_of_flags_keeps_backslashes_and_may_not_contradict_the_inputs(trtexec, onnx_file, batch):
    runtimes = {
        "cached": {
            "runtime": "tensorrt",
            "flags": r'--timingCacheFile="C:\my models\net.cache" --noDataTransfers',
        },
        "larger": {"runtime": "tensorrt", "flags": "--shapes=x:512x64"},
        "both": {"runtime": "tensorrt", "flags": "--fp16", "precision": "fp32"},
    }
    with pytest.warns(stagemap.StagemapWarning):
        ws = stagemap.profile(onnx_file, batch, runtimes=runtimes)
    (flags,) = trtexec()
    assert flags["--timingCacheFile"] == r"C:\my models\net.cache"
    assert "--noDataTransfers" not in flags
    assert "--shapes gives x as 512x64, and the inputs as 256x64" in ws.notes
    assert "--fp16 would undo precision fp32" in ws.notes

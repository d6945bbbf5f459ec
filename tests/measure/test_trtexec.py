"""TensorRT through a stand-in for trtexec, which also plays the runtime that fails, crashes or hangs."""

import warnings

import pytest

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
    monkeypatch.setenv("TRT_VERSION", version)
    ws = stagemap.profile(onnx_file, batch, runtimes=["tensorrt"], runs=30, device="cuda:1")
    (flags,) = trtexec()
    assert own in flags
    assert other not in flags
    assert flags["--profilingVerbosity"] == "detailed"
    assert (flags["--iterations"], flags["--shapes"], flags["--device"]) == ("30", "x:256x64", "1")
    assert ws.compare_all().set_index("module")["tensorrt"].to_dict() == {"down": 3, "act": 2, "up": 1}
    row = ws.summary().iloc[-1]
    assert (row["stage"], row["latency_ms"], row["device"]) == ("tensorrt", 7, "Synthetic GPU")


def test_a_precision_flag_is_refused_where_the_file_decides(trtexec, onnx_file, batch, monkeypatch):
    monkeypatch.setenv("TRT_VERSION", "110100")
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


def test_without_trtexec_it_says_what_to_install(onnx_file, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(StagemapError, match="needs trtexec on the PATH"):
        stagemap.profile(onnx_file, runtimes=["tensorrt"])

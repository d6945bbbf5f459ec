"""`stagemap selftest`. No test expects real times to agree, since the machine may be busy."""

import re
import sys
from types import SimpleNamespace

import pytest
from measure.conftest import gpu, trtexec  # noqa: F401

from stagemap import StagemapError
from stagemap.cli import main
from stagemap.measure.selftest import checks, stopwatch, workload
from stagemap.measure.selftest.checks import Check
from stagemap.measure.selftest.verdict import Figure, Reading
from stagemap.tools.common import cuda


@pytest.fixture
def gpus(monkeypatch):
    """The names of the GPUs that this process sees. The workload on them is tiny."""
    names = ["Synthetic GPU"]

    def name(index):
        if index >= len(names):
            raise StagemapError(f"There is no cuda:{index}.")
        return names[index]

    monkeypatch.setattr(cuda, "name", name)
    monkeypatch.setitem(workload.SIZES, "cuda", (8, 16))
    return names


def run(capsys, *words):
    status = main(["selftest", *words])
    return status, [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


def test_the_stopwatch_counts_work_that_is_only_queued_and_not_the_reading(monkeypatch):
    clock = SimpleNamespace(now=0.0, queued=0.0)

    def launch():
        clock.now, clock.queued = clock.now + 0.0001, clock.queued + 0.0029

    def read(_):
        clock.now, clock.queued = clock.now + clock.queued + 0.5, 0.0

    monkeypatch.setattr(stopwatch, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    assert stopwatch.ms_per_run(launch, read) == pytest.approx(3)


GOOD = Reading([Figure("latency", 11, 10)], 0.7, "Synthetic GPU", 0.001)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({}, None),
        ({"figures": [Figure("latency", 0.2, 10)]}, "The latency is not within a factor of 1.3"),  # no wait
        ({"figures": [Figure("latency", 14, 10)]}, "The latency is not within a factor of 1.3"),  # copies
        ({"figures": [Figure("latency", float("nan"), 10)]}, "The latency is not within"),
        ({"heavy_share": 0.1}, "The heavy module does 75% of the work."),
        ({"device": "CUDA"}, "The device is named 'CUDA', and is 'Synthetic GPU'."),
        ({"output_error": 0.5}, "The outputs are off by 50.0%."),
        ({"faults": ("The layers are not in fp16.",)}, "The layers are not in fp16."),
    ],
)
def test_each_fault_fails_the_command(gpus, monkeypatch, capsys, change, fault):
    monkeypatch.setitem(checks.CHECKS, "mine", Check(lambda bench: GOOD._replace(**change), ()))
    status, (first, second, count, *_) = run(capsys, "--only", "mine")
    assert second == "skipped cuda:1 all There is no cuda:1."
    if fault:
        assert (status, count) == (1, "0 ok, 1 failed, 1 skipped")
        assert first.startswith("FAILED cuda:0 mine")
        assert fault in first
    else:
        assert (status, count) == (0, "1 ok, 0 failed, 1 skipped")
        assert first == "ok cuda:0 mine latency 11 ms (stopwatch 10), 70% on the heavy module."


def test_a_check_that_breaks_fails_alone_on_each_gpu(gpus, monkeypatch, capsys):
    gpus.append("Synthetic GPU")
    monkeypatch.setitem(checks.CHECKS, "broken", Check(lambda bench: 1 / 0, ()))
    monkeypatch.setitem(checks.CHECKS, "mine", Check(lambda bench: GOOD, ()))
    _, lines = run(capsys, "--only", "broken", "--only", "mine")
    assert lines[2] == "FAILED cuda:1 broken ZeroDivisionError: division by zero"
    assert lines[4] == "2 ok, 2 failed, 0 skipped"


def test_each_skip_has_its_reason_and_skipping_all_is_no_success(gpus, monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    for package in ("torch", "onnxruntime", "tensorrt"):
        monkeypatch.setitem(sys.modules, package, None)
    status, lines = run(capsys, "--device", "cuda")
    assert status == 2
    assert [line.split()[:3] for line in lines] == [["skipped", "cuda:0", name] for name in checks.CHECKS]
    assert all("pip install" in line or "trtexec is not on the PATH" in line for line in lines)
    assert [main(["selftest", *words]) for words in (["--only", "eagre"], ["--device", "tpu"])] == [2, 2]


def measured(line):
    """Whether a check came to its figures, and found no fault but in them."""
    rest = re.sub(
        r" The (latency|sum of \w+) is not within.*?stopwatch\.| The heavy module does.*?work\.", "", line
    )
    return re.fullmatch(r"\w+ \S+ \S+ (.* ms \(stopwatch \S+\), )+\d+% on the heavy module\.", rest)


def test_the_checks_run_on_a_cpu(monkeypatch, capsys):
    torch = pytest.importorskip("torch")
    monkeypatch.setitem(workload.SIZES, "cpu", (64, 64))
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)  # which would last for other tests
    _, lines = run(
        capsys, "--device", "cpu", *(f"--only={name}" for name in ("record", "eager", "onnxruntime"))
    )
    assert all(map(measured, lines[:3])), lines


def test_tensorrt_s_checks_run_on_the_stand_in(gpus, gpu, trtexec, capsys):  # noqa: F811
    _, lines = run(capsys, "--device", "cuda", "--only", "tensorrt-fp16", "--only", "trtexec")
    assert all(map(measured, lines[:2])), lines
    assert "latency 5 ms (stopwatch 5)" in lines[1]
    assert "sum of layers 9.5 ms" in lines[0]

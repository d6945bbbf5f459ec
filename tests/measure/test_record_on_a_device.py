"""The recorder beside a synthetic device: a product launches a kernel, which works beside the host."""

import time
from types import SimpleNamespace

import pytest

import stagemap

torch = pytest.importorskip("torch")
from measure.programs import line, lines  # noqa: E402

from stagemap.measure.recorder import operators, stage  # noqa: E402

KERNEL_MS = 300


def event(name, start_us, dur_us, correlation, *, on_device=False, is_range=False):
    """As `kineto_results.events()` gives one."""
    told = {
        "name": name,
        "start_ns": start_us * 1000,
        "duration_ns": dur_us * 1000,
        "correlation_id": correlation,
        "start_thread_id": 99,
        "device_type": "DeviceType.CUDA" if on_device else "DeviceType.CPU",
        "is_user_annotation": is_range,
    }
    return SimpleNamespace(**{key: lambda value=value: value for key, value in told.items()})


@pytest.fixture
def device(monkeypatch):
    add_launches = operators._add_launches

    def with_kernels(_, threads, own, ours):
        events = []
        for n, span in enumerate(span for span in own.spans if span.name == "aten::matmul"):
            launch = span.ts + span.dur / 2
            events += [
                event("cudaLaunchKernel", launch, 0.1, n),
                event("gemm", launch + 5, KERNEL_MS * 1000, n, on_device=True),
                event("a range", launch, 9e6, n, on_device=True, is_range=True),
            ]
        return add_launches(events, threads, own, lambda ns: ns / 1000)

    monkeypatch.setattr(operators, "_add_launches", with_kernels)
    monkeypatch.setattr(operators.Profiler, "uses_device", True)
    monkeypatch.setattr(stage, "_device", lambda tally: "Synthetic GPU")


def test_a_kernel_is_on_the_line_that_launched_it_and_the_host_counts_only_while_the_device_idles(device):
    x = torch.ones(4, 4)
    with stagemap.record() as ws:
        time.sleep(0.02)  # before
        x @ x  # launch
        time.sleep(0.01)  # beside
    table = lines(ws)
    assert table.time_ms[line("launch")] - table.python_ms[line("launch")] == pytest.approx(KERNEL_MS)
    assert table.python_ms[line("before")] >= 19.9
    assert table.time_ms[line("beside")] < 0.01
    assert ws["eager"].nodes.set_index("op").attributes["matmul"]["kernels"] == ["gemm"]
    assert ws.summary().device[0] == "Synthetic GPU"


def test_a_callable_on_a_device_is_timed_by_its_kernels(device):
    x = torch.ones(4, 4)
    ws = stagemap.profile(lambda: x @ x, runtimes=["eager"], runs=3, progress=False)
    assert ws.timings(by="op").set_index("op").time_ms["matmul"] == pytest.approx(KERNEL_MS)
    assert "the work is on a device" in ws.summary().remarks[0]

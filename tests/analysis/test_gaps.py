"""A profile that is only a part of an inference, or that has only shares, never passes for the whole."""

import pandas as pd
import pytest
from engine_texts import ENGINE, NAMES, TIMES, logged, profile_rows, trtexec_log
from synthetic_layers import two_blocks

import stagemap
from stagemap import StagemapError, StagemapWarning, Workspace

pytestmark = pytest.mark.filterwarnings("error::stagemap.StagemapWarning")


def rows(table, *columns):
    return {
        row[0]: [None if pd.isna(cell) else round(cell, 4) for cell in row[1:]]
        for row in table[[table.columns[0], *columns]].values
    }


def by_block(ws):
    return rows(ws.timings(depth=2), "time_ms", "percent")


def test_layers_that_are_a_sliver_of_the_latency_get_their_share_of_that():
    ws = Workspace([two_blocks(), ENGINE, profile_rows(), {"latencies_ms": [50.0] * 5}])
    assert by_block(ws) == {"net.b": [0.35, 0.7], "net.a": [0.2, 0.4], "(not timed)": [None, 98.9]}
    assert list(ws["tensorrt"].profile.percent) == pytest.approx([0.4, 0.1, 0.6])
    findings = ws.findings().set_index("rule")
    assert findings.loc["untimed_part", ["time_ms", "percent"]].tolist() == pytest.approx([49.45, 98.9])
    assert findings.percent.drop("untimed_part").max() <= 1.1
    assert "only 0.55 ms of an inference's 50 ms" in ws.summary().remarks[1]


def test_most_of_the_latency_is_no_sliver_and_neither_are_copies_around_the_device_s_work():
    copies = trtexec_log(logged("Latency: mean = 9 ms", "GPU Compute Time: mean = 0.6 ms"))
    for benchmark in ({"latencies_ms": [1.0] * 5}, copies):
        ws = Workspace([two_blocks(), ENGINE, profile_rows(), benchmark])
        assert by_block(ws) == {"net.b": [0.35, 63.6364], "net.a": [0.2, 36.3636]}


def test_a_profile_of_some_layers_gives_no_percentages_unless_the_latency_is_known():
    sources = [two_blocks(), ENGINE, pd.Series({NAMES[0]: 0.2}, name="time_ms")]
    ws = Workspace(sources)
    assert by_block(ws) == {"net.a": [0.2, None], "(not timed)": [None, None]}
    assert ws["tensorrt"].profile.percent.isna().all() and ws.findings().percent.isna().all()
    assert rows(ws.compare_all(depth=2), "tensorrt") == {"net.a": [0.2], "(not timed)": [None]}
    timed = Workspace([*sources, {"latencies_ms": [0.25]}])
    assert by_block(timed) == {"net.a": [0.2, 80], "(not timed)": [None, 20]}


def test_a_trace_that_does_not_count_its_runs_has_shares_and_no_times_until_it_is_told(tmp_path):
    events = [
        {"ph": "X", "name": name, "ts": 1e5 * i, "dur": 1e5 * ms}
        for i, (name, ms) in enumerate(TIMES.items())
    ]
    with pytest.warns(StagemapWarning, match="runs=N"):
        Workspace([two_blocks(), ENGINE, events]).save(tmp_path / "run.stagemap")
    ws = stagemap.open(tmp_path / "run.stagemap")
    assert by_block(ws) == {"net.b": [None, 63.6364], "net.a": [None, 36.3636]}
    tables = ws.summary(), ws.work(), ws.findings(), ws["tensorrt"].profile, ws.trace("tensorrt", NAMES[0])
    assert all(table.time_ms.isna().all() for table in tables)
    assert not any(" ms" in message or "/s" in message for message in ws.findings().message)
    ws.set_profile("tensorrt", events, runs=100)
    assert by_block(ws) == {"net.b": [0.35, 63.6364], "net.a": [0.2, 36.3636]}
    assert by_block(Workspace([two_blocks(), ENGINE, events], runs=50))["net.a"] == [0.4, 36.3636]
    with pytest.raises(StagemapError, match="runs is 0"):
        Workspace([events], runs=0)


def test_a_stall_does_not_decide_which_layer_is_slowest():
    runs = {name: [ms] * 20 for name, ms in TIMES.items()}
    runs[NAMES[0]][7] = 40.2
    ws = Workspace({"onnx": two_blocks(), "calm": (ENGINE, profile_rows()), "busy": (ENGINE, runs)})
    assert by_block(ws) == {"net.b": [0.35, 63.6364], "net.a": [0.2, 36.3636]}
    assert ws.summary().time_ms[2] == pytest.approx(0.55)
    assert "the times are medians" in ws.summary().remarks[2]
    assert ws.compare("calm", "busy").delta_ms.abs().max() == pytest.approx(0)
    assert ws.timings(depth=2, stat="mean").time_ms.tolist() == pytest.approx([2.2, 0.35])


def test_a_layer_that_few_runs_have_is_no_stall():
    runs = {name: [ms] * 10 for name, ms in TIMES.items()} | {NAMES[1]: [0.0] * 9 + [0.9]}
    assert Workspace([(ENGINE, runs)]).summary().time_ms[0] == pytest.approx(0.59)


@pytest.mark.parametrize(("median", "shown"), [(0.05, 0.05), (0.15, 0.2)])
def test_a_file_s_own_medians_are_shown_once_its_means_are_a_quarter_above_them(median, shown):
    profile = profile_rows()
    profile[1]["medianMs"] = median
    assert by_block(Workspace([two_blocks(), ENGINE, profile]))["net.a"][0] == shown


def test_a_cold_first_run_of_a_script_s_own_times_is_left_out():
    ws = Workspace([(ENGINE, {name: [10 * ms, ms, ms, 1.03 * ms] for name, ms in TIMES.items()})])
    assert ws.timings(stat="mean").time_ms.sum() == pytest.approx(1.01 * 0.55)
    assert "left out as warm-up" in ws.summary().remarks[0]


def test_just_under_half_of_the_latency_is_a_sliver():
    ws = Workspace([two_blocks(), ENGINE, profile_rows(), {"latencies_ms": [1.25] * 5}])
    assert by_block(ws)["(not timed)"] == [None, 56]


def test_a_table_of_some_modules_is_not_the_whole_model():
    ws = Workspace([two_blocks(), pd.Series({"net.a.conv": 0.2}, name="time_ms")])
    assert by_block(ws) == {"net.a": [0.2, None], "(not timed)": [None, None]}
    assert (
        "No row times 1 convolutions or products" in ws.findings().set_index("rule").message["untimed_part"]
    )

"""Timings from every tool, and their join to a graph."""

import json

import numpy as np
import pandas as pd
import pytest
from engine_texts import ENGINE, NAMES, TIMES, nvtx_projection, ort_trace, profile_rows, times, write
from synthetic_layers import layer, model, node, two_blocks

import stagemap
from stagemap import StagemapError, StagemapWarning, Workspace

pytestmark = pytest.mark.filterwarnings("error::stagemap.StagemapWarning")

PRINTED = "".join(f"{name}: {ms}ms\n" for name, ms in TIMES.items())  # by tensorrt.Profiler()
# With profile_format="trex", Torch-TensorRT leaves a comma after each row's last value.
TORCH_TENSORRT_ROWS = json.dumps(profile_rows()[1:], indent=2).replace("\n  }", ",\n  }")


def timed(profile, graph=ENGINE):
    return times(stagemap.load(graph, profile=profile))


def engine_of(*names):
    return [{**layer(name, "kgen", [], []), "ms": None} for name in names]


def csv(header, row, before="", after=""):
    rows = [
        row.format(name=name, ms=ms, us=round(ms * 1000), comma=str(ms).replace(".", ","))
        for name, ms in TIMES.items()
    ]
    return "\n".join([before + header, *rows, after])


def test_the_order_of_rows_does_not_matter():
    forwards, backwards = (
        stagemap.load((ENGINE, rows)).profile for rows in (profile_rows(), profile_rows()[::-1])
    )
    pd.testing.assert_frame_equal(forwards, backwards)
    assert forwards.percent.sum() == pytest.approx(100)


def test_repeated_names_join_by_occurrence():
    graph, expected = engine_of("a", "b", "a"), {"a": 1.0, "b": 2.0, "a#2": 3.0}
    assert timed(profile_rows([("b", 2.0), ("a", 1.0), ("a", 3.0)]), graph) == expected
    assert timed(profile_rows([("a#2", 3.0), ("b", 2.0), ("a", 1.0)]), graph) == expected


def test_a_row_for_each_run_is_averaged_even_with_a_loop_and_an_unfinished_run():
    run = [("a", 1.0), ("b", 2.0), *[("loop", 0.5)] * 4, ("c", 3.0), ("d", 4.0)]
    graph = engine_of("a", "b", "loop", "c", "d")
    assert timed(run * 5 + run[:1], graph) == {"a": 1.0, "b": 2.0, "loop": 2.0, "c": 3.0, "d": 4.0}


def test_a_partial_match_says_how_much_and_keeps_the_rest_as_unattributed():
    with pytest.warns(StagemapWarning, match=r"3 of 4 rows.*'other'.*45\.0% of the time"):
        table = Workspace([ENGINE, profile_rows({**TIMES, "other": 0.45})]).timings()
    assert table.set_index("module").time_ms["(unattributed)"] == pytest.approx(0.45)
    assert table.time_ms.sum() == pytest.approx(1.0)


def test_a_second_profile_is_a_second_stage():
    first = dict.fromkeys(NAMES, 9.0)
    assert [times(stage) for stage in Workspace([ENGINE, profile_rows(first), profile_rows()])] == [
        first,
        TIMES,
    ]


def test_trtexec_s_unescaped_names_and_nan_are_read():
    name = 'say "hi" \\ there'
    row = f'{{ "name" : "{name}", "timeMs" : 0, "averageMs" : 0, "percentage" : -nan }}'
    text = f'[\n  {{ "count" : 4 }}\n, {row}\n]'
    assert timed(text, engine_of(name)) == {name: 0.0}


@pytest.mark.parametrize(
    "profile",
    [
        [{"name": name, "timeMs": 7 * ms, "averageMs": ms, "percentage": 3} for name, ms in TIMES.items()],
        [{"count": 4}, *({"name": name, "timeMs": 4 * ms} for name, ms in TIMES.items())],
        {name: [ms / 2, ms * 1.5] for name, ms in TIMES.items()},
        TIMES,
        {"layer": NAMES, "ms": list(TIMES.values())},
        [{"name": name, "ph": "X", "dur": ms * share} for share in (500, 1500) for name, ms in TIMES.items()],
        pd.DataFrame({"Layer": NAMES, "Latency (s)": [ms / 1000 for ms in TIMES.values()]}),
        pd.DataFrame({"time_ms": TIMES}),
        pd.DataFrame({"what": NAMES, "duration": pd.to_timedelta(list(TIMES.values()), unit="ms")}),
        pd.Series(TIMES, name="time_ms"),
        pd.DataFrame({"name": NAMES, "time_ms": list(TIMES.values())}).to_json(),
        list(TIMES.items()),
        {name: np.array([ms / 2, ms * 1.5]) for name, ms in TIMES.items()},
        f"// exported on Monday\n{json.dumps(profile_rows())}",
        TORCH_TENSORRT_ROWS,
        PRINTED * 3,
        f"[01/02/2026-03:04:05] [TRT] [V] Deserialization required: 12 ms\n{PRINTED}",
        csv("name,time_ms", "{name},{ms}"),
        csv("name,time_ms,average_ms", "{name},99,{ms}"),
        csv("Layer Name;Avg. Time (ms);Time %", "{name};{comma};33,3", before="sep=;\nMy run\n\n"),
        csv("time_us\tnode", "{us}\t{name}", after="550\tTotal"),
        csv("name,total_us,calls", "{name},{us}0,10"),
        csv("name,time", '"{name}",{us} µs'),
        csv("| layer | ms |\n|---|---:|", "| {name} | {ms} |"),
    ],
    ids=range(24),
)
def test_any_table_of_names_and_times(profile):
    assert timed(profile) == pytest.approx(TIMES)


def test_a_stage_s_profile_table_is_a_profile(tmp_path):
    table = stagemap.load((ENGINE, profile_rows())).profile
    table.to_csv(tmp_path / "times.csv", encoding="utf-16")
    for profile in (table, tmp_path / "times.csv"):
        pd.testing.assert_frame_equal(stagemap.load((ENGINE, profile)).profile, table)


def test_a_trace_that_does_not_count_its_runs_gives_shares():
    trace = [{"name": name, "ph": "X", "ts": 0, "dur": ms * 1000} for name, ms in TIMES.items()]
    with pytest.warns(StagemapWarning, match="how many runs"):
        assert stagemap.load((ENGINE, trace)).profile.time_ms.isna().all()
    assert times(Workspace([ENGINE, trace], runs=1)[0]) == pytest.approx(TIMES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name;time_us\na;1,234\n", "decimal mark is unclear"),
        ("name;ms\na;0,5\nb;0.25\n", "decimal mark is unclear"),
        ("name,cpu_ms,gpu_ms\na,1,2\n", "several columns"),
        ("name,ms,ms\na,1,2\n", "two columns called 'ms'"),
        ("name,ms\na,-1\n", "row 1 .* '-1'"),
        ("name,ms\na,#DIV/0!\n", "row 1 .* '#DIV/0!'"),
        ("name,ms\nPWN(a, b),1\n", "3 cells under 2 titles"),
        (json.dumps(profile_rows()) * 2, "several lists of timings"),
        ("name,ms\n", "no row with a time"),
        ("name,ms\n,1\n,2\n", "without a column of names"),
        ("Style,Total Proj Time (ns),Range Instances\nPushPop,1,1\n", "lists no NVTX range"),
        ("a,1\nb,2\n", "Call them name and time_ms"),
        ("name,ms\nunheard of,1\n", "No row of times.csv names a node"),
        (
            "Time (%),Total Time (ns),Instances,Avg (ns),Style,Range\n1,2,1,2,PushPop,a\n",
            "host time.*nvtx_gpu_proj_sum",
        ),
    ],
    ids=range(14),
)
def test_an_ambiguous_table_is_refused(tmp_path, content, message):
    with pytest.raises(StagemapError, match=message):
        timed(write(tmp_path, content, "times.csv"))


@pytest.mark.parametrize(("domain", "unit"), [("TensorRT:", "ns"), (":", "us"), ("", "ns")])
def test_nsight_gives_gpu_time_without_the_ranges_around_the_layers(domain, unit):
    around = [(f"{domain}ExecutionContext::enqueue", 0.6, 20, 1, 3), (":my step", 0.7, 20, 0, 1)]
    start_up = [(f"myelinGraphLoad{i}", 5.0, 1, 0, 0) for i in range(9)]
    layers = [(domain + name, ms, 20, 2, 0) for name, ms in TIMES.items()]
    assert timed(nvtx_projection(around + start_up + layers, unit)) == pytest.approx(TIMES)


def test_nsight_s_report_survives_a_spreadsheet():
    ranges = [(":" + name.replace(" ", "\xa0"), ms, 20, 0, 0) for name, ms in TIMES.items()]
    assert timed(nvtx_projection([*ranges, ("Total", 0.55, 60, 0, 0)])) == pytest.approx(TIMES)


def test_nsight_counts_a_loop_s_turns_and_not_the_ranges_inside_a_layer():
    ranges = [
        ("onnx::a", 1.0, 20, 0, 2),
        ("inner", 0.4, 40, 1, 0),
        (":b", 1.0, 19, 0, 0),
        (":c", 1.0, 20, 0, 0),
        (":d", 0.5, 100, 0, 0),
    ]
    assert timed(nvtx_projection(ranges), engine_of("onnx::a", "b", "c", "d")) == {
        "onnx::a": 1,
        "b": 1,
        "c": 1,
        "d": 2.5,
    }


def test_nsight_adds_up_the_kernels_of_a_range():
    header = "NVTX Range,Style,PID,TID,NVTX Inst,Kern Inst,Total Time (ns),Avg (ns),Med (ns),Kernel Name"
    kernels = [("TensorRT:a", "k1", 1), ("TensorRT:a", "k2", 2), ("TensorRT:b", "k3", 4), ("", "k4", 8)]
    kernels += [(":step", kernel, ms) for _, kernel, ms in kernels[:3]]
    rows = [
        f"{name},PushPop,1,1,10,10,{ms}0000000,{ms}000000,{ms}000000,{kernel}" for name, kernel, ms in kernels
    ]
    assert timed("\n".join([header, *rows]), engine_of("a", "b")) == pytest.approx({"a": 3.0, "b": 4.0})


def test_nsight_s_trace_is_averaged():
    header = "Name,Projected Start (ns),Projected Duration (ns),Orig Duration (ns),Lvl,NumChild"
    rows = [":step,0,9000000,5,0,1", "TensorRT:a,0,1000000,5,1,0", "TensorRT:a,9,3000000,5,1,0"]
    assert timed("\n".join([header, *rows]), engine_of("a")) == pytest.approx({"a": 2.0})


def test_onnxruntime_s_warm_up_run_is_left_out():
    name = "/net/a/conv/Conv"
    trace = ort_trace([[(name, "Conv", 1, duration)] for duration in (9000, 100, 100, 103)])
    profile = stagemap.load((two_blocks(), trace)).profile
    assert profile[["time_ms", "median_ms"]].values.tolist() == [pytest.approx([0.101, 0.1])]
    with pytest.warns(StagemapWarning, match="single run"):
        assert timed(ort_trace([[(name, "Conv", 1, 9000)]]), two_blocks()) == {name: 9.0}


def test_onnxruntime_s_loop_does_not_count_its_body_twice():
    graph = model([node("Relu", "body", ["x"], "t"), node("Relu", "loop", ["t"], "y")])
    run = [("body", "Relu", 20, 300), ("body", "Relu", 400, 300), ("loop", "Loop", 10, 1000)]
    assert timed(ort_trace([run, run]), graph) == pytest.approx({"body": 0.6, "loop": 0.4})


def test_real_onnxruntime_profiles_time_every_node(cases):
    for case in ("convnet", "resnet18", "bert", "gpt2", "llama"):
        stage = stagemap.load(
            (cases / "export" / case / "ort.onnx", cases / "export" / case / "ort_profile.json")
        )
        assert set(stage.profile.node) == set(stage.nodes.node)


def test_real_torch_tensorrt_latencies(corpus):
    layers, latency = (
        corpus / f"tensorrt/torch-tensorrt/resnet18.{kind}.json" for kind in ("layers", "latency")
    )
    expected = {name: sum(series) / 100 for name, series in json.loads(latency.read_text()).items()}
    assert timed(latency, layers) == pytest.approx(expected)

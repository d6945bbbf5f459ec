"""An engine's latency, and the rows that do not time their own layer. All but the corpus is synthetic."""

import json
import statistics

import pytest
from engine_texts import ENGINE, TIMES, layer_list, logged, nvtx_projection, profile_rows, times, trtexec_log
from synthetic_layers import layer

import stagemap
from stagemap import StagemapError, Workspace

pytestmark = pytest.mark.filterwarnings("error::stagemap.StagemapWarning", "ignore:.*opaque ForeignNode")

SUMMARY = logged(
    "Precision: FP32+FP16",
    "Selected Device: Some GPU",
    "Input binding for x with dimensions 1x32x16x16 and type fp32 is created.",
    "=== Performance summary ===",
    "Latency: min = 0.2 ms, max = 0.9 ms, mean = 0.25 ms, median = 0.24 ms, percentile(90%) = 0.26 ms",
    "GPU Compute Time: min = 0.1 ms, max = 0.8 ms, mean = 0.2 ms, median = 0.2 ms",
)
REGION = "{ForeignNode[/b/MatMul.../b/Add]}"
KERNELS = {"conv": 0.3, "/b/MatMul_myl1_0": 0.6, "__myl_Add_myl1_1": 0.1}


def engine_of(names, kind="kgen"):
    return [layer(name, "Myelin" if name == REGION else kind, [], []) for name in names]


@pytest.mark.parametrize(
    "sources",
    [
        [ENGINE, profile_rows(), trtexec_log(SUMMARY)],
        [ENGINE, trtexec_log(SUMMARY), profile_rows()],
        [trtexec_log(layer_list(), SUMMARY), profile_rows()],
        [ENGINE, profile_rows(), {"latencies_ms": [0.2, 0.24, 0.31], "device": "Some GPU"}],
    ],
    ids=["after", "before", "with the layers", "own loop"],
)
def test_a_benchmark_gives_the_latency_and_leaves_the_layers_alone(sources, tmp_path):
    Workspace(sources).save(tmp_path / "run.stagemap")
    ws = stagemap.open(tmp_path / "run.stagemap")
    found = ws.summary()[["latency_ms", "latency_mean_ms", "device"]].values.tolist()
    assert found == [[0.24, pytest.approx(0.25), "Some GPU"]]
    assert times(ws[0]) == TIMES


def test_a_log_that_loads_an_engine_does_not_know_how_it_was_built():
    build = trtexec_log(layer_list()).replace("model.onnx", "model.onnx --best")
    run = trtexec_log(SUMMARY).replace("--onnx=model.onnx", "--loadEngine=model.plan")
    graph = Workspace([build, run])[0]._graph
    assert graph.run.flags == ("--onnx=model.onnx", "--best")
    assert graph.run.shapes == "x: 1x32x16x16"
    assert graph.run.allowed_precisions is None


def test_a_timing_file_gives_the_latency():
    runs = [{"startComputeMs": 0, "computeMs": ms - 0.5, "latencyMs": ms} for ms in (1.0, 2.0, 6.0)]
    assert Workspace([ENGINE, json.dumps(runs)]).summary().latency_ms[0] == 2


def test_a_real_timing_file(corpus):
    files = [corpus / f"tensorrt/trex-resnet18/fp32.{kind}.json" for kind in ("layers", "profile", "timing")]
    latencies = [run["latencyMs"] for run in json.loads(files[2].read_text())]
    assert Workspace(files).summary().latency_ms[0] == pytest.approx(statistics.median(latencies))


def test_of_a_dla_region_s_copies_only_the_one_that_waits_loses_its_time():
    timed = {"x to nvm": 0.1, "{ForeignNode[a...b]}": 0.5, "y from nvm": 6.0, "z from nvm": 0.2}
    layers = [layer(name, "DLA" if "{" in name else "Reformat", [], []) for name in timed]
    stage = stagemap.load((layers, profile_rows(timed)))
    assert list(stage.profile.time_ms) == [0.1, 6.5, 0.0, 0.2]


def ranges(timed):
    return [
        (f"{'myelin-exec' if '_myl' in name else 'TensorRT'}:{name}", ms, 20, 1, 0)
        for name, ms in timed.items()
    ]


@pytest.mark.parametrize("listed", [KERNELS, {"conv": 0.3, REGION: 0.7}], ids=["kernels", "region"])
def test_nsight_counts_a_region_or_its_kernels_and_never_both(listed):
    report = nvtx_projection(ranges(KERNELS | {REGION: 0.7}))
    assert times(stagemap.load((engine_of(listed), report))) == pytest.approx(listed)


def test_a_region_that_nsight_does_not_open_is_kept_whole():
    stage = stagemap.load((engine_of(KERNELS), nvtx_projection(ranges({"conv": 0.3, REGION: 0.7}))))
    assert times(stage) == pytest.approx({"conv": 0.3, "(other ranges)": 0.7})


def test_nsight_s_aligned_report_with_a_name_cut_short():
    rows = [
        ("Range", "Style", "Total Proj Time (ns)", "Range Instances", "Proj Avg (ns)"),
        ("-" * 20, "-" * 7, "-" * 20, "-" * 15, "-" * 13),
        ("TensorRT:a long na…", "PushPop", "300,000,000", "1,000", "300,000.0"),
        ("TensorRT:b  c", "PushPop", "700,000,000", "1,000", "700,000.0"),
    ]
    lines = [
        " " + "  ".join(cell.rjust(len(rule)) for cell, rule in zip(row, rows[1], strict=True))
        for row in rows
    ]
    report = "\n".join([" ** NVTX GPU Projection Summary (nvtx_gpu_proj_sum):", "", *lines, ""])
    stage = stagemap.load((engine_of(["a long name", "b  c"]), report))
    assert times(stage) == pytest.approx({"a long name": 0.3, "b  c": 0.7})


@pytest.mark.parametrize(
    ("cut", "layers", "found"),
    [
        (":ab…", ["b", "abc", "aa", "ac"], "abc"),
        (":ab…", ["ab"], "ab"),
        (":zz…", ["zz\N{ROCKET}", "za"], "zz\N{ROCKET}"),
        ("onnx::a…", ["onnx::ab", "onnx::b"], "onnx::ab"),
        (":::…", [":::a"], ":::a"),  # with and without the domain, it is the same layer
        (":ab…", ["ab…", "abc"], "ab…"),
        (":ab…", ["ab", "abc"], None),
        (":ab…", ["abc", "abc"], None),
        ("d:a…", ["d:ab", "ab"], None),
    ],
)
def test_a_cut_name_times_the_one_layer_that_begins_so(cut, layers, found):
    report = nvtx_projection([(":whole", 2.0, 20, 0, 0), (cut, 1.0, 20, 0, 0)])
    stage = stagemap.load((engine_of(["whole", *layers]), report))
    assert times(stage) == {"whole": 2.0, found or "(other ranges)": 1.0}
    assert list(stage.profile.matched) == [True, found is not None]


def test_a_cut_name_that_begins_no_layer_is_of_another_build():
    report = nvtx_projection([(":whole", 2.0, 20, 0, 0), (":zz…", 1.0, 20, 0, 0)])
    with pytest.raises(StagemapError, match="another build"):
        stagemap.load((engine_of(["whole", "za"]), report))


def test_thousands_of_cut_names_of_which_half_share_their_start():
    own, alike = {f"/block{i}/Conv": 1.0 + i for i in range(2000)}, [f"/long/{i}" for i in range(2000)]
    rows = [(f":{name[:-2]}…", ms, 20, 0, 0) for name, ms in own.items()] + [
        (":/long/…", 0.5, 20, 0, 0)
    ] * 2000
    stage = stagemap.load((engine_of([*own, *alike]), nvtx_projection(rows)))
    assert times(stage) == pytest.approx(own | {"(other ranges)": 1000})


@pytest.mark.parametrize("outside", [1, 5])
def test_trtexec_s_row_for_each_turn_of_a_loop_adds_up(outside):
    once, body = {f"before{i}": 0.25 for i in range(outside)}, {"a": 0.5, "b": 0.25, "c": 1.0}
    stage = stagemap.load((engine_of(once | body), profile_rows([*once.items(), *list(body.items()) * 10])))
    assert times(stage) == once | {"a": 5.0, "b": 2.5, "c": 10.0}

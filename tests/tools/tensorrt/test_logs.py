"""Logs of trtexec and of the Python API."""

import pytest
from engine_texts import (
    ENGINE,
    LAYERS,
    NAMES,
    STAMP,
    TIMES,
    assert_same_tables,
    layer_list,
    logged,
    parser_lines,
    profile_rows,
    profile_table,
    times,
    trtexec_log,
    write,
)
from synthetic_layers import two_blocks

import stagemap
from stagemap import StagemapError, StagemapWarning, Workspace
from stagemap import loading as readers

pytestmark = pytest.mark.filterwarnings("error::stagemap.StagemapWarning")

SLOWER = {name: 2 * ms for name, ms in TIMES.items()}
FULL = trtexec_log(parser_lines(), layer_list(), profile_table())


def summary(*lines):
    return (
        logged("[TRT] Engine Layer Information:", level="V")
        + "".join(f"{line}\n" for line in lines)
        + logged("Done")
    )


@pytest.mark.parametrize(
    "content",
    [
        FULL,
        FULL.replace("\n", "\r\n").encode("utf-16"),
        FULL.replace(f"{STAMP} [I] ", ""),
        FULL.replace("[I]", "[TRT] \x1b[32m[I]\x1b[0m"),
        "".join(f"2026-01-02T03:04:05.1234567Z {line}\n" for line in FULL.split("\n")),
        FULL[FULL.index("Name: ") : FULL.index("&&&& PASSED")],
        FULL.replace("\nName: Reformat", f"\n{STAMP} [W] another thread\nName: Reformat"),
        trtexec_log(layer_list(), layer_list(), profile_table()),
    ],
    ids=["plain", "powershell", "bare", "colour", "ci", "trimmed", "interleaved", "listed twice"],
)
def test_a_log_gives_what_the_json_files_give(tmp_path, content):
    assert_same_tables(stagemap.load(write(tmp_path, content)), stagemap.load((ENGINE, profile_rows())))


@pytest.mark.parametrize("version", ["8.2", "8.5", "10"])
def test_a_log_with_only_a_profile_is_a_profile(version):
    log = trtexec_log(profile_table(version=version))
    stage = Workspace([ENGINE, log])[0]
    assert times(stage) == TIMES
    assert stage.profile.median_ms.isna().all() == (version == "8.2")
    assert times(stagemap.load(log)) == TIMES


def test_timings_that_a_script_prints_after_its_engine_are_read():
    printed = "".join(f"{name}: {ms}ms\n" for name, ms in TIMES.items())
    assert times(stagemap.load(f"{layer_list()}\nBuilding took: 900ms\n{printed * 2}")) == TIMES


def test_end_to_end_figures_are_kept():
    figures = logged("Throughput: 1800.5 qps", "GPU Compute Time: min = 0.4 ms, max = 0.6 ms, mean = 0.5 ms")
    graph = readers.load_graph(trtexec_log(layer_list(), figures, profile_table()))
    assert (graph.run.version, graph.profile.runs) == ("10.16.1", 10)
    assert (graph.run.compute_ms, graph.run.throughput_qps) == (0.5, 1800.5)


def test_a_verbose_log_adds_its_onnx_graph_once_and_only_if_none_is_given():
    ws = Workspace([FULL, FULL])
    assert ws.parents == {"onnx": None, "tensorrt": "onnx", "tensorrt_2": "onnx"}
    assert list(ws["onnx"].nodes.op) == ["Conv", "Relu", "Conv", "Relu"]
    assert ws["onnx"].tensors.values.tolist()[0][:4] == ["x", "input", "float32", (None, 32, 16, 16)]
    assert [stage.name for stage in Workspace([two_blocks(), FULL]).stages] == ["onnx", "tensorrt"]


def test_a_log_is_the_profile_of_an_untimed_engine_with_its_names_only():
    log = trtexec_log(layer_list(), profile_table())
    (stage,) = Workspace([ENGINE, log]).stages
    assert times(stage) == TIMES
    assert len(Workspace([(ENGINE, profile_rows()), log]).stages) == 1  # one measurement, given twice
    assert len(Workspace([(ENGINE, profile_rows(SLOWER)), log]).stages) == 2
    assert len(Workspace([{"Layers": LAYERS[:1]}, log]).stages) == 2


def test_a_log_fills_in_what_a_list_of_names_lacks():
    (stage,) = Workspace([{"Layers": NAMES}, trtexec_log(layer_list(), profile_table())]).stages
    assert list(stage.nodes.precision) == ["float16"] * 3


def test_a_log_that_is_added_later_times_its_engine_too():
    log = trtexec_log(layer_list(), profile_table())
    ws = Workspace([ENGINE])
    assert times(ws.add(log)) == TIMES
    assert len(ws) == 1
    assert ws.add(trtexec_log(layer_list(), profile_table(SLOWER))).name == "tensorrt_2"


def call(flags, *parts):
    return trtexec_log(*parts).replace("--onnx=model.onnx", flags)


def latency(ms, shape="1x8"):
    return logged(f"Input binding for x with dimensions {shape} is created.", f"Latency: mean = {ms} ms")


def figures(*sources):
    table = Workspace(list(sources)).summary()[["nodes", "time_ms", "latency_ms"]]
    return table.astype(float).fillna(0).round(4).values.tolist()


def test_each_engine_of_a_log_is_a_stage_with_its_own_times():
    other = trtexec_log(layer_list(LAYERS[2:]), latency(7))
    log = trtexec_log(layer_list(), latency(1), profile_table()) + other
    assert figures(log) == [[3, 0.55, 1], [1, 0, 7]]
    with pytest.raises(StagemapError, match=r"holds 2 graphs or profiles.*Workspace"):
        stagemap.load(log)


def test_two_builds_with_the_same_layer_names_stay_apart():
    first = call("--onnx=m.onnx", layer_list(), latency(1))
    assert figures(first + call("--onnx=m.onnx --fp16", latency(2), profile_table())) == [
        [3, 0, 1],
        [3, 0.55, 2],
    ]


def test_an_engine_that_is_built_and_then_loaded_is_one_stage_for_each_measurement():
    built = call("--onnx=m.onnx --saveEngine=a.plan", layer_list(), latency(1))
    again = call("--loadEngine=a.plan", latency(1), profile_table())
    larger = call("--loadEngine=a.plan", latency(9, "32x8"), profile_table(SLOWER))
    assert figures(built + again) == [[3, 0.55, 1]]
    assert figures(built + larger) == [[3, 0, 1], [3, 1.1, 9]]
    assert figures(built + again + larger) == [[3, 0.55, 1], [3, 1.1, 9]]


def test_the_latency_of_another_engine_in_a_log_lands_on_none():
    built = call("--onnx=m.onnx --saveEngine=a.plan", layer_list())
    with pytest.warns(StagemapWarning, match="A latency in <text> is left out"):
        assert figures(built + call("--loadEngine=b.plan", latency(9))) == [[3, 0, 0]]


@pytest.mark.parametrize(
    "end",
    [
        logged("IBuilder::buildSerializedNetwork: Error Code 10", level="E"),
        trtexec_log(logged("Out of memory", level="E")).replace("PASSED", "FAILED"),
    ],
)
def test_an_earlier_engine_does_not_stand_in_for_a_build_that_failed(end):
    with pytest.raises(StagemapError, match=r"ends with a build that failed.*(Error Code 10|Out of memory)"):
        Workspace([FULL + end])


@pytest.mark.parametrize("tensor", ["{} (Half[-1,32:8,4])", "{}[Half(-1,32,4)]"])
def test_the_build_summary_has_types_and_shapes(tensor):
    x, skip, y = (tensor.format(name) for name in ("x", "(Unnamed Layer* 2) [Constant]_output", "y"))
    stage = stagemap.load(
        summary(
            "Layer(TrainStation): [trainStation1], Tactic: 0x0,  -> ",
            f"Layer(Constant): k, Tactic: 0x0,  -> {skip}",
            f"Layer(CaskConvolution): Conv_1 + PWN(Mul_2, Add_3), Tactic: -123, {x}, {skip} -> {y}",
        )
    )
    assert list(stage.nodes.category) == ["bookkeeping", "constant", "conv"]
    assert list(stage.tensors.role) == ["weight", "input", "output"]
    assert set(zip(stage.tensors.dtype, stage.tensors["shape"], strict=True)) == {("float16", (None, 32, 4))}


def test_kernels_of_a_closed_region_add_up_to_it():
    region = "{ForeignNode[a...b]}"
    log = summary(
        "Layer(CaskPooling): pool, Tactic: 0x0, x (Half[1]) -> t (Half[1])",
        f"Layer(Myelin): {region}, Tactic: 0x0, t (Half[1]) -> y (Half[1])",
    ) + profile_table({"pool": 1.0, "a_myl1_0": 2.0, "__myl_Add_myl1_1": 0.5})
    assert times(stagemap.load(log)) == {"pool": 1.0, region: 2.5}
    opened = [{"Name": name, "LayerType": "kgen"} for name in ("pool", "a_myl1_0", "__myl_Add_myl1_1")]
    (stage,) = Workspace([opened, log]).stages
    assert list(stage.profile.time_ms) == [1.0, 2.0, 0.5]


def test_a_log_that_is_cut_off_says_so():
    with pytest.raises(StagemapError, match="cut off"):
        stagemap.load(FULL[: FULL.index("Outputs: ") + 20])
    with pytest.raises(StagemapError, match="cut off"):
        stagemap.load(FULL[: FULL.index("Marking")])
    with pytest.warns(StagemapWarning, match="cut off"):
        stagemap.load(FULL[: FULL.index("Name: Reformatting")])
    table = Workspace([FULL[: FULL.rindex(NAMES[1])].rpartition("\n")[0]]).timings().set_index("module")
    assert table.time_ms["(not timed)"] == pytest.approx(0.35, abs=0.001)
    assert table.percent["(not timed)"] == pytest.approx(63.6)


@pytest.mark.parametrize(
    ("name", "layers", "total_ms", "onnx_nodes"),
    [
        ("tensorrt/centerpoint-log/trtexec.log", 94, 2.580, 140),
        ("tensorrt/trex-yolo-qat-names-only/trtexec.log", 86, 403.816, 701),
        ("tensorrt/sparsedrive-plugin-log/trtexec.log", 0, 23.879, 0),
        ("tensorrt/cookbook-mnist-dynamo/trtexec.log", 9, 0, 0),
        ("tensorrt/cookbook-mnist-dynamo/fp16-dynamic.build.log", 6, 0, 12),
        ("tensorrt/cookbook-mnist-dynamo/fp16-dynamic.trtexec.log", 0, 0.0833, 0),
        ("tensorrt/cookbook-inspector-logs/engine-inspector.log", 26, 0, 0),
        ("tensorrt/cookbook-inspector-logs/profiling-verbosity.log", 26, 0, 12),
        ("tensorrt-rtx/resnet/build.log", 11, 0, 17),
        ("tensorrt-rtx/resnet/build.v1.4.log", 12, 0, 17),
        ("tensorrt-rtx/resnet/build.names-only.log", 1, 0, 17),
        ("tensorrt-rtx/export-bert/legacy.build.log", 43, 0, 197),
    ],
)
def test_a_real_log_gives_what_it_holds(real, name, layers, total_ms, onnx_nodes):
    reading = readers.read(real(name))[-1]
    profile = reading.graph.profile if reading.graph else reading.profile
    assert (len(reading.graph.nodes) if reading.graph else 0) == layers
    assert (profile.total if profile else 0) == pytest.approx(total_ms, abs=1e-3)
    assert (len(reading.described.nodes) if reading.described else 0) == onnx_nodes


@pytest.mark.parametrize(
    ("log", "model"), [("bert/int8.build.log", "bert/int8.onnx"), ("resnet/build.log", "resnet/model.onnx")]
)
def test_the_graph_in_a_real_log_is_the_onnx_file_s(cases, log, model):
    described, real = (
        Workspace([cases / "tensorrt-rtx" / log])["onnx"],
        stagemap.load(cases / "tensorrt-rtx" / model),
    )
    for table, columns in (("nodes", ["node", "op"]), ("edges", ["source", "target", "tensor"])):
        rows = (sorted(getattr(stage, table)[columns].values.tolist()) for stage in (described, real))
        assert next(rows) == next(rows)


def test_two_real_optimisation_profiles_have_thirteen_layers_each(corpus):
    graph = readers.read(corpus / "tensorrt/cookbook-inspector-logs/engine-inspector.log")[-1].graph
    assert [node.hints.variant for node in graph.nodes] == [0] * 13 + [1] * 13


def test_a_decoder_in_the_encoder_s_log_is_not_charged_to_the_encoder():
    encoder = trtexec_log(logged("Layers:"), "\n".join(NAMES), "\n\n", profile_table())
    with pytest.warns(StagemapWarning, match="do not look like stages of one model"):
        ws = Workspace([two_blocks(), encoder + encoder.replace("/net/", "/decoder/")])
    assert set(ws.timings("tensorrt", depth=1).module) == {"net"}
    assert not any(module.startswith("net") for module in ws.timings("tensorrt_2").module)


def test_engines_with_one_file_name_and_runs_on_two_devices_stay_apart():
    built = "".join(call(f"--onnx=m.onnx --saveEngine={kind}/m.plan", layer_list()) for kind in ("a", "b"))
    timed = call("--loadEngine=/runs/a/m.plan", logged("Selected Device: One"), latency(1), profile_table())
    elsewhere = call("--loadEngine=a/m.plan", logged("Selected Device: Two"), latency(3))
    assert figures(built + timed + elsewhere) == [[3, 0.55, 1], [3, 0, 0], [3, 0, 3]]

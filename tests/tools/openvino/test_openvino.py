"""OpenVINO's files, as version 2026.5 wrote them for our own models."""

import gzip
import re
import shutil
from datetime import timedelta
from types import SimpleNamespace

import pytest

import stagemap
from evaluation import runs_openvino
from stagemap import StagemapError, StagemapWarning

pytestmark = pytest.mark.filterwarnings("error::stagemap.StagemapWarning")


@pytest.fixture
def files(cases):
    """The program, the ONNX file and the runtime graph of a case."""
    found = {f"{g.parent.name}/{g.name.split('.')[0]}": [p, o, g] for p, o, g in runs_openvino.builds(cases)}
    return found.__getitem__


@pytest.fixture
def convnet(cases):
    return cases / "openvino/convnet"


def sources_of(ws, layer):
    links = ws.mapping(-2, -1).dropna(subset=["source", "target"])
    ops = ws[-2].nodes.set_index("node")["op"]
    return sorted(ops[links["source"][links["target"].str.fullmatch(layer)].unique()])


def test_a_runtime_graph_is_a_stage_with_its_times(convnet):
    path = convnet / "dynamo.runtime.xml"
    stage = stagemap.load(path)
    microseconds = sum(map(int, re.findall(r'execTimeMcs="(\d+)"', path.read_text())))
    assert stagemap.Workspace([stage]).timings(by="node")["time_ms"].sum() == pytest.approx(
        microseconds / 1000
    )
    tensors = stage.tensors.set_index("tensor")
    assert tensors.loc["x", ["role", "dtype", "shape"]].tolist() == ["input", "float32", (1, 1, 32, 32)]
    assert tensors.loc["conv1.weight", "role"] == "weight"
    assert tensors.loc["node_conv2d/WithoutBiases", "layout"] == "acdb"
    assert not {"Const", "Input", "Output"} & set(stage.nodes["op"])


def test_unread_results_are_no_outputs(files):
    tensors = stagemap.load(files("tagger/dynamo")[2]).tensors
    assert sorted(tensors["tensor"][tensors["role"] == "output"]) == ["argmax", "getitem_8"]


def test_work_on_weights_is_no_part_of_an_inference(convnet, tmp_path):
    text = (convnet / "dynamo.runtime.xml").read_text()
    once = r'(_flatten_reshape" type="Reshape">\s*<data [^>]*execTimeMcs=)"not_executed"'
    slow, count = re.subn(once, r'\1"90000"', text)
    (tmp_path / "runtime.xml").write_text(slow)
    assert count
    assert stagemap.Workspace(tmp_path / "runtime.xml").summary()["time_ms"].item() < 1


def test_a_graph_saved_before_any_run_says_how_to_time_it(convnet):
    with pytest.warns(StagemapWarning, match="has no times.*PERF_COUNT"):
        ws = stagemap.Workspace(convnet / "never-run.runtime.xml")
    assert ws.summary()["time_ms"].isna().all()


@pytest.mark.parametrize(
    ("case", "layer", "operators"),
    [
        ("bert/dynamo", "node_linear_4", ["Add", "Gelu", "MatMul"]),  # it cites only the Add and the Gelu
        ("bert/dynamo", r"MVN_\d+", ["LayerNormalization"] * 7),
        ("llama/dynamo", "node_mul_94", ["Add", "Mul", "Mul", "Pow", "Reciprocal", "ReduceMean", "Sqrt"]),
        ("segmenter/dynamo", r"(ReduceMax|Exp|ReduceSum|Log)_\d+", ["LogSoftmax"]),
        ("segmenter/dynamo", r"ConvolutionBackpropData_\d+", ["ConvTranspose"]),
        ("tagger/dynamo", r"TopK_\d+", ["ArgMax"]),
    ],
)
def test_a_layer_gets_the_work_that_it_does_not_cite(files, case, layer, operators):
    assert sources_of(stagemap.Workspace(files(case)[1:]), layer) == operators


def test_next_to_no_time_is_unattributed(cases):
    for files in runs_openvino.builds(cases):
        assert runs_openvino.module_shares([*files]).get("(unattributed)", 0) < 0.01, files[2]


def test_the_measured_accuracy_holds(cases):
    products, without_onnx = (row[2:] for row in runs_openvino.rows(cases))
    assert products == (1, 0)
    assert without_onnx[0] > 0.93
    assert without_onnx[1] < 0.05


def test_another_models_names_are_not_believed(files):
    with pytest.warns(StagemapWarning, match="do not look like stages of one model"):
        ws = stagemap.Workspace([files("gpt2/dynamo")[1], files("bert/dynamo")[2]])
    assert ws.timings()["module"].tolist() == ["(unattributed)"]


def test_an_ir_lies_between_the_onnx_file_and_the_runtime_graph(files):
    program, onnx, runtime = files("segmenter/dynamo")
    ws = stagemap.Workspace([program, onnx, runtime.with_name("dynamo.ir.xml"), runtime])
    assert list(ws.parents.values()) == [None, "pytorch", "onnx", "openvino_ir"]
    direct = stagemap.Workspace([program, onnx, runtime])
    through, straight = (each.timings().set_index("module")["time_ms"] for each in (ws, direct))
    assert through.sub(straight, fill_value=0).abs().sum() < 0.05 * straight.sum()
    # The weights in the .bin are the model's own.
    prints = [{t.fingerprint for t in ws[name]._graph.tensors.values()} for name in ("onnx", "openvino_ir")]
    assert len(prints[0] & prints[1]) > 10


def test_a_model_converted_straight_from_pytorch_names_its_modules(cases):
    home = cases / "openvino/segmenter"
    alone = stagemap.Workspace(home / "direct.runtime.xml").timings()
    assert {"stem", "depthwise", "up", "head"} <= set(alone["module"])
    ws = stagemap.Workspace([home / "model.pt2", home / "direct.runtime.xml"])
    assert sources_of(ws, ".*GroupConvolution") == ["conv2d", "hardswish"]


def test_two_precisions_compare_and_survive_a_bundle(files, tmp_path):
    (program, onnx, fp32), (_, qdq, int8) = files("resnet18/dynamo"), files("resnet18/qdq")
    ws = stagemap.Workspace({"pytorch": program, "onnx": onnx, "fp32": fp32, "qdq": qdq, "int8": int8})
    assert (ws.parents["fp32"], ws.parents["int8"]) == ("onnx", "qdq")
    nodes = ws["int8"].nodes
    assert nodes["precision"][nodes["op"] == "Convolution"].isin(["int8", "uint8"]).all()
    table = ws.compare("fp32", "int8", by="module")
    assert table["time_ms_b"].sum() == pytest.approx(ws.summary()["time_ms"].iloc[-1])
    ws.save(tmp_path / "run.stagemap")
    assert stagemap.open(tmp_path / "run.stagemap").compare("fp32", "int8", by="module").equals(table)
    ws.to_html(tmp_path / "page.html")


def test_findings_speak_of_openvino(files):
    found = stagemap.Workspace(files("bert/dynamo")).findings().set_index("rule")["message"]
    assert "convert_model" in found["unfused_attention"]
    assert "split_norm" not in found
    slow = stagemap.Workspace(files("segmenter/dynamo")).findings().set_index("rule")["nodes"]
    assert [name.partition("_")[0] for name in slow["reference_kernel"]] == ["Log"]


def test_grouped_and_transposed_convolutions_count_as_in_the_source(files):
    from stagemap.ir import ops, work

    def flops(path):
        graph = stagemap.load(path)._graph
        return sorted(work.flops(graph, node) for node in graph.nodes if ops.node_category(node) == "conv")

    _, onnx, runtime = files("segmenter/dynamo")
    assert flops(runtime) == flops(runtime.with_name("dynamo.ir.xml")) == flops(onnx)


# benchmark_app

REPORTS = [
    "average-csv/benchmark_average_counters_report.csv",
    "average-csv/benchmark_sorted_report.csv",
    "average-json/benchmark_sorted_report.json",
    "detailed-csv/benchmark_detailed_counters_report.csv",
    "detailed-json/benchmark_detailed_counters_report.json",
]


@pytest.mark.parametrize("report", REPORTS)
def test_counters_equal_the_runtime_graph_of_their_run(convnet, report):
    own = stagemap.load((convnet / report).with_name("runtime.xml")).profile
    joined = stagemap.load(convnet / "never-run.runtime.xml", profile=convnet / report).profile
    assert joined["time_ms"].sum() == pytest.approx(own["time_ms"].sum())


@pytest.mark.parametrize("model", ["export/convnet/dynamo.onnx", "openvino/convnet/dynamo.ir.xml"])
def test_counters_without_their_graph_are_a_stage(cases, convnet, model):
    report = convnet / REPORTS[0]
    alone = stagemap.Workspace([cases / model, report]).timings(by="node").set_index("node")["time_ms"]
    whole = stagemap.Workspace([cases / model, report.with_name("runtime.xml")]).timings(by="node")
    assert "(unattributed)" not in alone
    assert alone.sub(whole.set_index("node")["time_ms"], fill_value=0).abs().sum() < 0.1 * alone.sum()


def test_counters_of_another_compilation_join_by_the_order_of_generated_names(files, tmp_path):
    runtime = files("segmenter/dynamo")[2]
    timed = stagemap.load(runtime).profile
    renumbered = timed["node"].str.replace(r"^([A-Z]\w+_)(\d+)$", r"\g<1>9\2", regex=True)
    assert (renumbered != timed["node"]).sum() > 3
    rows = [
        f"{name};EXECUTED;Any;jit;{ms};{ms};" for name, ms in zip(renumbered, timed["time_ms"], strict=True)
    ]
    (tmp_path / "synthetic.csv").write_text(
        "\n".join(["layerName;execStatus;layerType;execType;realTime (ms);cpuTime (ms);", *rows])
    )
    joined = stagemap.load(runtime, profile=tmp_path / "synthetic.csv").profile
    assert joined[["node", "time_ms"]].equals(timed[["node", "time_ms"]])


@pytest.mark.parametrize("form", ["csv", "json"])
def test_the_summary_gives_the_latency(convnet, form):
    report = convnet / f"detailed-{form}" / f"benchmark_report.{form}"
    keys = r"latency \(ms\)", "avg latency"
    median, mean = (float(re.search(rf'{key}[;": ]+([\d.]+)', report.read_text())[1]) for key in keys)
    ws = stagemap.Workspace([report.with_name("runtime.xml"), report])
    assert ws.summary()[["latency_ms", "latency_mean_ms", "device"]].iloc[0].tolist() == [median, mean, "CPU"]


def test_a_requests_own_counters_are_a_profile(cases, convnet):
    class ProfilingInfo(SimpleNamespace):  # a stand-in, with the attributes of OpenVINO's class
        pass

    rows = [line.split(";") for line in (convnet / REPORTS[0]).read_text().strip().splitlines()[1:-1]]
    infos = [
        ProfilingInfo(
            node_name=r[0], node_type=r[2], exec_type=r[3], real_time=timedelta(milliseconds=float(r[4]))
        )
        for r in rows
    ]
    ws = stagemap.Workspace([cases / "export/convnet/dynamo.onnx", infos])
    assert sources_of(ws, "node_conv2d/WithoutBiases") == ["Conv", "Relu"]
    assert ws.timings()["time_ms"].sum() == pytest.approx(sum(float(row[4]) for row in rows))


def test_a_folder_of_reports_is_one_build(convnet):
    assert len(stagemap.Workspace(convnet / "detailed-csv")) == 1


# Bad input


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("dynamo.runtime.xml", lambda text: text[:5000], "cut off or damaged"),
        (
            "dynamo.runtime.xml",
            lambda text: text.replace('from-layer="0"', 'from-layer="999"'),
            "lacks '999'",
        ),
        ("dynamo.runtime.xml", lambda text: text.replace('layer id="1"', 'layer id="0"'), "one id"),
        ("dynamo.runtime.xml", lambda text: text.replace("not_executed", "-5"), "no number of microseconds"),
        ("dynamo.ir.xml", lambda text: "<net><layers/></net>", "without layers"),
        (
            "dynamo.ir.xml",
            lambda text: text.replace("<net", '<!DOCTYPE net [<!ENTITY a "b">]><net'),
            "dynamo",
        ),
        (REPORTS[0], lambda text: text[:150], "cut off or damaged"),
        (REPORTS[0], lambda text: text.replace(";0.000;", ";nan;"), "the time 'nan'"),
        ("average-json/benchmark_average_counters_report.json", str, "no time.*detailed_counters"),
        (
            REPORTS[0],
            lambda text: "node_conv2d/With...  EXECUTED  layerType: Conv  execType: jit",
            "cut short",
        ),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(convnet, tmp_path, name, damage, message):
    path = tmp_path / (convnet / name).name
    path.write_text(damage((convnet / name).read_text()))
    with pytest.raises(StagemapError, match=message):
        stagemap.Workspace([path])


def test_the_weights_point_to_their_model_and_may_be_cut_short(cases, tmp_path):
    for name in ("dynamo.ir.xml", "dynamo.ir.bin"):
        shutil.copyfile(cases / "openvino/segmenter" / name, tmp_path / name)
    with pytest.raises(StagemapError, match=r"Pass the \.xml beside it"):
        stagemap.load(tmp_path / "dynamo.ir.bin")
    whole = stagemap.load(tmp_path / "dynamo.ir.xml").nodes
    (tmp_path / "dynamo.ir.bin").write_bytes(b"")
    assert stagemap.load(tmp_path / "dynamo.ir.xml").nodes.equals(whole)


def test_a_graph_may_be_gzipped_or_in_utf_16(convnet, tmp_path):
    text = (convnet / "dynamo.runtime.xml").read_text()
    (tmp_path / "runtime.xml.gz").write_bytes(gzip.compress(text.encode("utf-16")))
    assert stagemap.load(tmp_path / "runtime.xml.gz").nodes.equals(
        stagemap.load(convnet / "dynamo.runtime.xml").nodes
    )

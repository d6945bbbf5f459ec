"""What the rows of an ONNX Runtime profile measure. The profiles of GPUs are synthetic."""

import json
import warnings

import numpy as np
import onnx
import pandas as pd
import pytest
from engine_texts import times
from onnx import TensorProto, helper
from synthetic_layers import model, node, onnx_conv

import stagemap
from stagemap import StagemapError, StagemapWarning, Workspace

pytestmark = pytest.mark.filterwarnings("error::stagemap.StagemapWarning")

CPU, CUDA, TENSORRT = (f"{name}ExecutionProvider" for name in ("CPU", "CUDA", "Tensorrt"))
SOURCE = model(
    [
        onnx_conv("/a/Conv", "x", "t"),
        node("Relu", "/b/Relu", ["t"], "u"),
        node("Flatten", "/c/Flatten", ["u"], "y"),
    ],
    {"w": (32, 32, 3, 3)},
)
ON_GPU = [("/a/Conv", "Conv", CUDA, 30), ("/b/Relu", "Relu", CUDA, 40), ("/c/Flatten", "Flatten", CUDA, 10)]


def trace(runs, *, kernels=None, run_us=None, sizes=None):
    """Each run is a list of (node, op, provider, microseconds). `sizes` gives each run's batch."""
    events, now = [], 0
    for number, rows in enumerate(runs):
        start, shapes = now, [{"float": [sizes[number] if sizes else 1, 8]}]
        for index, (name, op, provider, duration) in enumerate(rows):
            args = {"op_name": op, "provider": provider, "node_index": str(index)}
            args |= {"input_type_shape": shapes, "output_type_shape": shapes}
            title = f"{name}_kernel_time"
            events.append({"cat": "Node", "ph": "X", "name": title, "ts": now, "dur": duration, "args": args})
            for kernel_us in (kernels or {}).get(name, ()):
                event = {"cat": "Kernel", "ph": "X", "name": "k", "ts": now + 99_999, "dur": kernel_us}
                events.append(event | {"args": {"parent_name": title}})
            now += duration + 1
        now = max(now, start + (run_us or 0))
        events.append({"cat": "Session", "ph": "X", "name": "model_run", "ts": start, "dur": now - start})
        now += 10
    return events


def on_cpu(microseconds):
    return [(name, op, CPU, microseconds) for name, op, _, _ in ON_GPU]


def test_a_launch_is_no_time_also_in_a_saved_workspace(tmp_path):
    with pytest.warns(StagemapWarning, match="only the launch"):
        Workspace([SOURCE, trace([ON_GPU] * 5, run_us=8000)]).save(tmp_path / "run.stagemap")
    ws = stagemap.open(tmp_path / "run.stagemap")
    assert ws.summary()[["latency_ms", "device"]].values.tolist() == [[8.0, "CUDA"]]
    assert ws.summary().time_ms.isna().all() and ws[0].profile.time_ms.isna().all()
    assert ws.timings()[["module", "percent"]].values.tolist() == [["(not timed)", 100]]
    assert ws.work().time_ms.isna().all()


def test_a_node_s_time_is_that_of_its_kernels_where_they_were_recorded():
    events = trace([ON_GPU] * 5, kernels={"/a/Conv": [8000, 1000], "/b/Relu": [200]})
    assert times(stagemap.load((SOURCE, events))) == {"/a/Conv": 9.0, "/b/Relu": 0.2, "/c/Flatten": 0.0}


@pytest.mark.parametrize(("other", "expected"), [(CUDA, True), ("XnnpackExecutionProvider", False)])
def test_a_node_on_the_cpu_beside_an_accelerator_has_fallen_back(other, expected):
    rows = [("/a/Conv", "Conv", other, 30), *on_cpu(40)[1:]]
    nodes = stagemap.load((SOURCE, trace([rows] * 3, kernels={"/a/Conv": [10]}))).nodes
    assert list(nodes.provider) == [other, CPU, CPU]
    assert list(nodes.is_fallback) == [False, expected, expected]


def test_a_compiled_subgraph_is_not_answered_with_the_optimised_model():
    events = trace([[(f"{TENSORRT}_TRTKernel_graph_g_42_0_0", "TRTKernel_graph_g_42_0", TENSORRT, 900)]] * 3)
    with pytest.warns(StagemapWarning) as caught:
        assert Workspace([SOURCE, events])[1].profile.time_ms.sum() == pytest.approx(0.9)
        with pytest.raises(StagemapError, match="stage of its own"):
            stagemap.load(SOURCE, profile=events)
    said = " ".join(str(each.message) for each in caught)
    assert "compiled subgraphs" in said and "optimized_model_filepath" not in said


def test_runs_without_nodes_and_a_run_that_was_cut_short_do_not_count():
    events = trace([on_cpu(100)] * 3 + [[]] * 5 + [on_cpu(100)])[:-2]
    assert set(times(stagemap.load((SOURCE, events))).values()) == {0.1}


def test_runs_in_two_threads_at_once_are_kept_apart():
    one, other = trace([on_cpu(100)] * 4), trace([on_cpu(100)] * 4)
    events = one + [event | {"tid": 2, "ts": event["ts"] + 150} for event in other]
    assert set(stagemap.load((SOURCE, events)).profile.median_ms) == {0.1}


@pytest.mark.parametrize("with_model", [True, False])
def test_prefill_and_decode_are_told_apart_and_can_be_picked(tmp_path, with_model):
    events = trace([on_cpu(1000), on_cpu(100), on_cpu(100)] * 2, sizes=[64, 1, 1] * 2)
    with pytest.warns(StagemapWarning) as caught:
        Workspace([SOURCE, events] if with_model else [events]).save(tmp_path / "run.stagemap")
    assert "'64x8' (2 runs, 3 ms); '1x8' (4 runs, 0.3 ms)" in str(caught[0].message)
    ws = stagemap.open(tmp_path / "run.stagemap")
    assert ws.summary().time_ms[0] == pytest.approx(0.3)  # the commonest kind
    for shapes, total in ((0, 3.0), ("1x8", 0.3)):
        ws.pick_shapes(0, shapes)
        assert ws.timings().time_ms.sum() == pytest.approx(total)
    with pytest.raises(StagemapError, match=r"'64x8', '1x8'\.$"):
        ws.pick_shapes(0, "2x8")


def test_a_growing_cache_is_one_kind_of_run():
    events = trace([on_cpu(100)] * 6)
    for size, event in enumerate(event for event in events if event["name"].startswith("/b")):
        event["args"]["input_type_shape"] = [{"float": [size]}]
    ws = Workspace([SOURCE, events])
    assert "as when a cache grows" in ws.summary().remarks[0]
    with pytest.raises(StagemapError, match="none to pick"):
        ws.pick_shapes(0, 0)


@pytest.mark.parametrize(
    "form", [json.dumps, lambda events: json.dumps(events).encode("utf-16"), pd.json_normalize]
)
def test_every_form_of_a_profile_gives_the_same_times(form):
    events = trace([on_cpu(900), on_cpu(100), on_cpu(300)])
    assert set(times(stagemap.load((SOURCE, form(events)))).values()) == {0.2}


def test_a_profile_alone_is_a_schedule_with_operators_and_shapes(cases):
    folder = cases / "export/convnet"
    alone = stagemap.load(folder / "ort_profile.json")
    saved = stagemap.load(folder / "ort.onnx")
    assert alone.nodes[["node", "op"]].values.tolist() == saved.nodes[["node", "op"]].values.tolist()
    assert (
        "optimized_model_filepath" in Workspace(alone).findings().set_index("rule").message["missing_detail"]
    )
    assert alone.edges.empty and alone.tensors["shape"].notna().all()


def run(source, feeds, folder):
    """The saved model, the profile, and the events of the nodes."""
    onnxruntime = pytest.importorskip("onnxruntime")
    source.ir_version = 9
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.log_severity_level, options.intra_op_num_threads = True, 3, 1
    options.optimized_model_filepath = str(folder / "optimized.onnx")
    options.profile_file_prefix = str(folder / "profile")
    session = onnxruntime.InferenceSession(source.SerializeToString(), options)
    for _ in range(3):
        session.run(None, feeds)
    with open(session.end_profiling()) as stream:
        events = json.load(stream)
    for event in events:  # so that each row can be recognised: the time of a node is its result's size
        if event["name"].endswith("_kernel_time") and event["args"]["op_name"] != "If":
            event["dur"] = int(event["args"]["output_size"]) / 1000
    return onnx.load(options.optimized_model_filepath), events


def test_unnamed_nodes_find_their_rows_in_both_models(tmp_path):
    nodes = [
        node("Erf", "", ["x"], "small"),
        node("Concat", "", ["x", "x"], "twice", axis=0),
        node("Erf", "", ["twice"], "large"),
        node("Concat", "", ["small", "large"], "y", axis=0),
    ]
    source = model(nodes, shape=(250,))
    saved, events = run(source, {"x": np.ones(250, "f")}, tmp_path)
    expected = {"node_of_small": 0.001, "node_of_twice": 0.002, "node_of_large": 0.002, "node_of_y": 0.003}
    for graph in (source, saved):
        assert times(stagemap.load((graph, events))) == pytest.approx(expected)


def test_the_nodes_that_onnxruntime_makes_of_a_function_are_all_timed(tmp_path):
    source = model([node("HardSwish", "one", ["x"], "t"), node("HardSwish", "two", ["t"], "y")], shape=(8,))
    stage = stagemap.load(run(source, {"x": np.ones(8, "f")}, tmp_path))
    assert set(stage.profile.node) == set(stage.nodes.node)


@pytest.mark.parametrize("name", ["", "same"])
@pytest.mark.parametrize(("condition", "op"), [(True, "Erf"), (False, "Tanh")])
def test_only_the_branch_that_ran_is_timed(tmp_path, name, condition, op):
    def branch(op):
        nodes = [node("Sin", name, ["x"], f"before {op}"), node(op, "", [f"before {op}"], op)]
        return helper.make_graph(nodes, op, [], [helper.make_tensor_value_info(op, TensorProto.FLOAT, [8])])

    source = model(
        [node("If", "if", ["c"], "y", then_branch=branch("Erf"), else_branch=branch("Tanh"))], shape=(8,)
    )
    source.graph.input.append(helper.make_tensor_value_info("c", TensorProto.BOOL, []))
    stage = stagemap.load(run(source, {"x": np.ones(8, "f"), "c": np.array(condition)}, tmp_path))
    timed = stage.edges[stage.edges.source.isin(stage.profile.node)]
    assert set(timed.tensor) == {f"before {op}", op}


QNN = "Msg Timestamp,Message,Time,Unit of Measurement,Timing Source,Event Level,Event Identifier\n"
QNN_NODES = "".join(
    f"0,NODE,{cycles},CYCLES,BACKEND,SUB-EVENT,{name}:OpId_7 (cycles)\n"
    for name, cycles in (("/a/Conv", 300), ("/b/Relu", 100))
)


def test_qnn_s_cycles_become_time_by_the_run_s_own_totals():
    totals = (
        "0,BACKEND,400,CYCLES,BACKEND,ROOT,Accelerator (execute) time (cycles)\n{}"
        "0,BACKEND,2000,US,BACKEND,ROOT,Accelerator (execute) time\n"
        "0,EXECUTE,5000,US,BACKEND,ROOT,QNN (execute) time\n"
    )
    ws = Workspace([SOURCE, QNN + totals.format(QNN_NODES) * 3])
    assert times(ws[0]) == pytest.approx({"/a/Conv": 1.5, "/b/Relu": 0.5})
    assert ws.summary().latency_ms[0] == 5
    with pytest.warns(StagemapWarning, match="Only the layers' shares"):
        table = stagemap.load((SOURCE, QNN + QNN_NODES * 2)).profile
    assert list(table.percent) == pytest.approx([75, 25]) and table.time_ms.isna().all()


def test_published_profiles(corpus):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        flat, qnn, two_providers = (
            stagemap.load(corpus / "public" / name)
            for name in ("ort-csv/prof.csv", "winml-qnn/optrace.csv", "gemmini-ort/profile.json")
        )
    assert not any("compiled" in str(each.message) for each in caught)
    raw = pd.read_csv(corpus / "public/ort-csv/prof.csv")
    starts = raw.ts[raw.name == "model_run"]
    warm = raw[raw.name.str.endswith("_kernel_time") & (raw.ts >= starts.iloc[1])]
    assert flat.profile.time_ms.sum() == pytest.approx(warm.dur.sum() / 1000 / (len(starts) - 1))
    assert qnn.profile.time_ms.sum() == pytest.approx(np.mean([0.982, 0.970, 0.949, 0.945]))
    assert set(two_providers.nodes.provider[two_providers.nodes.is_fallback]) == {CPU}


def test_decode_steps_are_one_kind_even_where_the_growing_node_takes_most_of_the_time():
    events = trace([on_cpu(100)] * 6)
    for size, event in enumerate((event for event in events if event["name"].startswith("/b")), 32):
        event["args"]["input_type_shape"], event["dur"] = [{"float": [1, size]}], 900
    ws = Workspace([SOURCE, events])
    assert times(ws[0])["/b/Relu"] == pytest.approx(0.9)
    assert ws[0]._graph.profile.runs == 5


def test_a_single_run_is_the_warm_up_and_gives_no_verdict():
    with pytest.warns(StagemapWarning, match="single run"):
        ws = Workspace({"a": (SOURCE, trace([on_cpu(100)])), "b": (SOURCE, trace([on_cpu(500)]))})
    table = ws.compare("a", "b")
    assert table.delta_ms.sum() == pytest.approx(1.2) and table.verdict.isna().all()


def test_qnn_s_microseconds_become_milliseconds():
    nodes = QNN_NODES.replace("CYCLES", "US").replace("cycles", "us")
    assert times(stagemap.load((SOURCE, QNN + nodes * 2))) == pytest.approx({"/a/Conv": 0.3, "/b/Relu": 0.1})


def test_a_latency_holds_only_for_the_kind_of_run_that_it_was_given_to():
    events = trace([on_cpu(1000), on_cpu(100), on_cpu(100)] * 2, sizes=[64, 1, 1] * 2, run_us=4000)
    with pytest.warns(StagemapWarning, match="differ in their shapes"):
        ws = Workspace([SOURCE, events, {"latencies_ms": [0.35]}])
    for shapes, latency in (("64x8", 4), ("1x8", 0.35)):
        ws.pick_shapes(0, shapes)
        assert ws.summary().latency_ms[0] == latency

"""Naming, lineage and changes of a workspace."""

import copy
import json
import pickle

import pandas as pd
import pytest
from links import links
from synthetic_layers import engine, fused_blocks, model, node, onnx_conv, two_blocks

import stagemap
from stagemap import StagemapError, StagemapWarning, StageView, Workspace, examples

FOLDER = examples.folder("resnet")
PT2, ONNX, LOG, QDQ, INT8 = (
    FOLDER / n for n in ("model.pt2", "model.onnx", "build.log", "qat.onnx", "int8.log")
)


@pytest.fixture
def ws():
    return Workspace([PT2, ONNX, LOG])


def names(ws):
    return [stage.name for stage in ws.stages]


def test_default_names_and_parents():
    assert Workspace((PT2, ONNX, QDQ, LOG, INT8)).parents == {
        "pytorch": None,
        "onnx": "pytorch",
        "onnx_2": "onnx",
        "tensorrt": "onnx",
        "tensorrt_2": "onnx_2",
    }


def test_files_given_engine_first_still_map(ws):
    backwards = Workspace([LOG, ONNX, PT2])
    assert backwards.parents == ws.parents
    assert backwards.mapping("pytorch", "tensorrt").equals(ws.mapping())


def test_what_one_runtime_rewrote_is_no_parent_of_anothers_build():
    ws = stagemap.example("runtimes")
    ws.remove("onnx")
    assert ws.parents["openvino"] == ws.parents["onnxruntime"] == "pytorch"
    assert ws.summary().set_index("stage").mapped["openvino"] > 0.9


def test_parents_can_be_chosen_but_not_in_a_circle(ws):
    assert Workspace([PT2, ONNX, LOG], parents={"tensorrt": "pytorch"}).parents["tensorrt"] == "pytorch"
    with pytest.raises(StagemapError, match="made from itself"):
        Workspace([PT2, ONNX], parents={"pytorch": "onnx", "onnx": "pytorch"})
    ws.set_parent("tensorrt", 0)
    assert ws.parents == {"pytorch": None, "onnx": "pytorch", "tensorrt": "pytorch"}


def test_a_profile_attaches_to_the_stage_before_it(tmp_path):
    layers, profile = engine(tmp_path, fused_blocks())
    summary = Workspace([two_blocks(), layers, profile]).summary()
    assert list(summary.stage) == ["onnx", "tensorrt"]
    assert list(summary.mapped) == [1, 1]
    assert summary.time_ms.isna().tolist() == [True, False]
    assert summary.time_ms[1] == pytest.approx(0.55)


def test_a_profile_can_be_added_later(tmp_path):
    layers, profile = engine(tmp_path, fused_blocks())
    ws = Workspace([layers, two_blocks()])
    assert ws.add(profile).name == "tensorrt"
    assert ws.timings().time_ms.sum() == pytest.approx(0.55)


def test_add_remove_and_reorder(ws):
    before = ws.mapping()
    assert ws.add(QDQ).name == "onnx_2"
    ws.add(INT8, name="int8", parent="onnx_2")
    ws.remove("onnx")
    assert names(ws) == ["pytorch", "tensorrt", "onnx_2", "int8"]
    ws.add(ONNX)
    ws.reorder(["int8", "tensorrt", "onnx", "onnx_2", "pytorch"])
    assert ws[0].name == "int8"
    assert ws.parents["tensorrt"] == "onnx"
    assert ws.mapping("pytorch", "tensorrt").equals(before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda ws: ws.add(FOLDER / "absent.onnx"), "absent.onnx"),
        (lambda ws: ws.add(QDQ, name="onnx"), "already"),
        (lambda ws: ws.add(QDQ, parent="onxx"), "'onnx'"),
        (lambda ws: ws.remove(7), "no stage 7"),
        (lambda ws: ws.reorder(["onnx"]), "each of"),
        (lambda ws: ws.set_parent("onnx", "onnx"), "made from itself"),
        (lambda ws: ws.trace("pytorch", "conv2"), "'conv2d'"),
        (lambda ws: ws.annotate("pytorch", {"conv2": 1}), "'conv2d'"),
        (lambda ws: ws.annotate("pytorch", [1, 2]), "Series or a dict"),
        (lambda ws: ws.annotate("pytorch", pd.Series([1, 2], ["relu", "relu"])), "Group it"),
        (lambda ws: ws.annotate("pytorch", ws["pytorch"].nodes.op), "set_index"),
        (lambda ws: ws.reorder("onnx"), "each of"),
        (lambda ws: ws.save(None), "Expected a path"),
        (lambda ws: stagemap.open([ONNX]), "Expected a path"),
        (lambda ws: stagemap.load(ONNX, name=3), "cannot name a stage"),
        (lambda ws: Workspace([ONNX], parents=["onnx"]), "Give a dict"),
        (lambda ws: setattr(ws, "notes", 3), "must be text"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(ws, change, message):
    before = ws.summary()
    with pytest.raises(StagemapError, match=message):
        change(ws)
    assert ws.summary().equals(before)


def test_tables_are_the_callers_own(ws):
    for make in (ws.mapping, ws.summary, lambda: ws["onnx"].nodes, lambda: ws["onnx"].tensors):
        table, original = make(), make().copy(deep=True)
        assert isinstance(table.index, pd.RangeIndex)
        table.iloc[0, 0] = "changed"
        assert make().equals(original)
    ws["onnx"].nodes.attributes[0]["changed"] = True
    ws["onnx"].nodes.inputs[0].append("changed")
    assert "changed" not in str(ws["onnx"].nodes.iloc[0].tolist())


def test_empty_tables_have_the_same_columns_and_dtypes(ws, tmp_path):
    timed = stagemap.load(engine(tmp_path, fused_blocks()))
    bare = stagemap.load(model([]))
    pairs = [
        (ws["onnx"].profile, timed.profile),
        (bare.nodes, timed.nodes),
        (bare.edges, timed.edges),
        (ws.trace("onnx", []), ws.trace("pytorch", "conv2d")),
        (Workspace([bare, bare]).mapping(), ws.mapping()),
    ]
    for empty, full in pairs:
        assert (len(empty), len(full) > 0) == (0, True)
        assert empty.dtypes.equals(full.dtypes)


def test_a_composed_link_is_as_sure_as_its_weakest_step(ws):
    assert "recorded" in set(ws.mapping("onnx", "tensorrt").confidence.dropna())
    assert "recorded" not in set(ws.mapping("pytorch", "tensorrt").confidence.dropna())
    first, second = links(ws.mapping(0, 1)), links(ws.mapping(1, 2))
    assert links(ws.mapping(0, 2)) == {(a, d) for a, b in first for c, d in second if b == c}


def test_a_stage_alone_has_modules_from_its_own_names(tmp_path):
    assert list(stagemap.load(two_blocks()).nodes.module) == [
        f"net.{b}.{n}" for b in "ab" for n in ("conv", "act")
    ]
    layers = stagemap.load(engine(tmp_path, fused_blocks())).nodes
    assert list(layers.module) == ["net.a.conv", "net.b.conv", "net.b.conv"]


def test_nodes_without_a_scope_do_not_borrow_a_far_one():
    nodes = [onnx_conv("Conv_0", "x", "t1"), node("Relu", "Relu_1", ["t1"], "t2")]
    nodes += [onnx_conv("Conv_2", "t2", "t3", "head.weight"), node("Relu", "Relu_3", ["t3"], "y")]
    stage = stagemap.load(model(nodes, dict.fromkeys(("w", "head.weight"), (32, 32, 3, 3))))
    assert list(stage.nodes.module) == ["(root)", "(root)", "head", "head"]


def test_to_networkx(ws):
    graph, stage = ws["onnx"].to_networkx(), ws["onnx"]
    assert dict(graph.nodes(data="op")) == dict(zip(stage.nodes.node, stage.nodes.op, strict=True))
    assert set(graph.edges) == set(zip(stage.edges.source, stage.edges.target, strict=True))


def test_a_warning_points_at_the_callers_line():
    with pytest.warns(StagemapWarning, match="Only 1 of 2") as caught:
        Workspace([({"Layers": ["conv"]}, {"conv": 1.5, "other": 0.5})])
    assert [warning.filename for warning in caught] == [__file__]


def test_sources_may_come_in_other_containers(ws, tmp_path):
    pair = engine(tmp_path, fused_blocks())
    assert Workspace({"fp16": list(map(str, pair))}).summary().equals(Workspace({"fp16": pair}).summary())
    assert names(Workspace(FOLDER.glob("*.pt2"))) == ["pytorch"]
    assert Workspace(ws).parents == ws.parents
    report = {"model": "net", "iterations": 30, "engine": json.loads(pair[0].read_text())}
    assert names(Workspace(report)) == ["tensorrt"]


def test_a_verbose_log_that_is_added_brings_its_onnx_graph():
    ws = Workspace([PT2])
    assert ws.add(LOG).name == "tensorrt"
    assert ws.summary().equals(Workspace([PT2, LOG]).summary())


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda ws: pickle.loads(pickle.dumps(ws))])
def test_a_copy_is_whole_and_on_its_own(clone):
    ws = Workspace([PT2, ONNX.read_bytes(), LOG])
    view = StageView(ws)
    other = clone(ws)
    assert other.diff(0, 1).equals(ws.diff(0, 1))
    other.reorder([2, 1, 0])
    other.remove("onnx")
    other.notes = "changed"
    assert (names(ws), ws.notes) == (["pytorch", "onnx", "tensorrt"], "")
    view.close()


def test_a_table_of_times_annotates_despite_rows_that_are_no_node(tmp_path):
    times = pd.DataFrame({"name": [fused_blocks()[0]["Name"], None], "time_ms": [1.0, 2.0]})
    ws = Workspace([two_blocks(), (engine(tmp_path, fused_blocks(), timed=False), times)])
    assert ws["tensorrt"].profile.node[1] == "(unnamed)"
    ws.annotate("tensorrt", ws["tensorrt"].profile.set_index("node").time_ms)
    ws.annotate("onnx", ws.timings(by="node").set_index("node").time_ms)
    view = StageView(ws, color_by="time_ms")
    assert view.color_by == "time_ms"
    view.close()

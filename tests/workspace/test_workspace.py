"""Naming, lineage and changes of a workspace."""

import pandas as pd
import pytest
from links import links
from synthetic_layers import engine, fused_blocks, model, two_blocks

import stagemap
from stagemap import StagemapError, Workspace, examples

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


def test_to_networkx(ws):
    graph, stage = ws["onnx"].to_networkx(), ws["onnx"]
    assert dict(graph.nodes(data="op")) == dict(zip(stage.nodes.node, stage.nodes.op, strict=True))
    assert set(graph.edges) == set(zip(stage.edges.source, stage.edges.target, strict=True))

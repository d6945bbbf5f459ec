"""What the panes draw, and how one folds and moves about in them."""

import itertools

import pytest
from driving import eventually, middle, until
from playwright.sync_api import expect
from small_models import graph, model, node
from synthetic_layers import engine, layer
from view_cases import transformer

import stagemap

pytestmark = pytest.mark.filterwarnings("ignore::stagemap.StagemapWarning")


def assert_apart(boxes):
    solid = {name: box for name, box in boxes.items() if not box["open"]}
    assert solid
    for (name, a), (other, b) in itertools.combinations(solid.items(), 2):
        apart = a["right"] <= b["left"] or b["right"] <= a["left"]
        assert apart or a["bottom"] <= b["top"] or b["bottom"] <= a["top"], (name, other)


@pytest.fixture
def blocks(show):
    return show(stagemap.Workspace({"a": transformer(), "b": transformer()}))


def test_boxes_say_what_they_do(resnet):
    source, layers = resnet.boxes("pytorch"), resnet.boxes("tensorrt")
    assert source["x"]["words"] == "x · 1×3×64×64 fp32"
    assert source["conv2d"]["words"].startswith("conv2d · conv1 · 16×3×7×7")
    assert layers["node_Conv_99_myl0_4"]["words"].startswith("Conv + Add + Relu · fp32")


def test_it_opens_on_one_block_with_its_branches_side_by_side(blocks):
    boxes = blocks.boxes("a")
    assert boxes["blocks.0"]["open"]
    assert len({boxes[f"/blocks.0/{part}/MatMul"]["y"] for part in "qkv"}) == 1
    assert "+11 uses" in boxes["/Sigmoid"]["words"]
    assert_apart(boxes)
    blocks.search("blocks.5")
    closed = blocks.boxes("b")["blocks.5"]
    assert not closed["open"] and "6 of 12 alike" in closed["words"]


def test_a_module_folds_in_all_panes_and_stays_where_it_was(blocks):
    blocks.search("blocks.5")
    before = blocks.boxes("a")["blocks.5"]
    blocks.fold("a", "blocks.5")
    for stage in "ab":
        after = blocks.boxes(stage)["blocks.5"]
        assert after["open"] and after["y"] == pytest.approx(before["y"], abs=1)
    blocks.page.mouse.dblclick(*blocks.point("b", "blocks.5", x=60))
    assert not blocks.boxes("a")["blocks.5"]["open"]


def test_modules_open_to_a_depth(show):
    nodes = [node("Relu", f"t{i}", f"t{i + 1}", f"/part{i // 8}/unit{i // 4}/Relu_{i}") for i in range(48)]
    app = show(stagemap.Workspace([model(nodes, {"t0": [1]}, "t48")]))
    app.menu("Show", "Collapse all")
    assert set(app.boxes("onnx")) == {"t0", "t48", *(f"part{i}" for i in range(6))}
    app.button("Open to depth 1").click()
    assert not app.boxes("onnx")["part0.unit0"]["open"]
    app.button("Expand all").click()
    assert "/part0/unit0/Relu_0" in app.boxes("onnx")


def test_constants_and_shape_arithmetic_are_hidden_until_asked_for(show):
    nodes = [
        node("Constant", "", "two", "constant", value_float=2.0),
        node("Mul", "x two", "doubled", "mul"),
        node("Shape", "x", "size", "shape"),
        node("Reshape", "doubled size", "y", "reshape"),
    ]
    app = show(stagemap.Workspace([model(nodes, {"x": ["n", 4]}, "y")]))
    assert set(app.boxes("onnx")) == {"x", "mul", "reshape", "y"}
    app.search("constant")
    assert app.lit("onnx") == {"mul"}
    app.button("Draw constants").click()
    assert app.lit("onnx") == {"constant"}
    app.button("Show").click()
    app.root.get_by_label("Shape arithmetic").check()
    assert "shape" in app.boxes("onnx")


def test_cycles_several_writers_subgraphs_and_bare_names_draw(show, tmp_path):
    loop = [
        layer("left", "ElementWise", ["x", "again"], ["joined"]),
        layer("right", "ElementWise", ["x"], ["joined"]),
        layer("back", "ElementWise", ["joined"], ["again", "y"]),
    ]
    branches = {
        f"{side}_branch": graph([node(op, "x", side, op)], {}, side)
        for side, op in (("then", "Sin"), ("else", "Cos"))
    }
    stages = {
        "loop": engine(tmp_path, loop),
        "branches": model([node("If", "c", "y", "if", **branches)], {"x": [1], "c": (9, [])}, "y"),
        "names": {"Layers": ["first + Relu_1", "second", "third"], "Bindings": ["x", "y"]},
    }
    workspace = stagemap.Workspace(stages)
    app = show(workspace)
    for stage in stages:
        assert set(workspace[stage].nodes.node) <= set(app.boxes(stage))
        assert_apart(app.boxes(stage))
    assert app.boxes("branches")["if subgraph"]["open"]
    names = app.boxes("names")
    assert names["first + Relu_1"]["y"] < names["second"]["y"] < names["third"]["y"]


def test_a_graph_without_nodes_or_tensors_draws(show):
    stages = {"idle": model([], {"x": [1]}, "x"), "one": {"Layers": ["alone"]}}
    app = show(stagemap.Workspace(stages))
    assert set(app.boxes("idle")) == {"x"}
    app.click("idle", "x")
    app.click("one", "alone")
    expect(app.details).to_contain_text("alone")


def test_dragging_pans_and_ctrl_wheel_zooms_one_unlocked_pane(resnet):
    resnet.button("Level panes").click()
    before, other = resnet.boxes("onnx")["node_relu"], resnet.boxes("pytorch")["relu"]
    x, y = resnet.point("onnx", "node_relu")
    resnet.drag((x, y), (x + 30, y - 50))
    moved = resnet.boxes("onnx")["node_relu"]
    assert (moved["x"] - before["x"], moved["y"] - before["y"]) == pytest.approx((30, -50))
    assert resnet.selected("onnx") == set()

    resnet.page.keyboard.down("Control")
    resnet.page.mouse.wheel(0, -100)
    until(lambda: resnet.boxes("onnx")["node_relu"]["width"] > 1.1 * before["width"])
    assert resnet.boxes("pytorch")["relu"] == other


def test_edges_show_their_shapes_when_zoomed_in(resnet):
    def labels():
        return resnet.written(lambda: resnet.press("Escape")).count("1×16×16×16 fp32")

    resnet.pane("tensorrt").focus()
    resnet.press("-")
    assert labels() == 0
    resnet.press("+", "+")
    assert labels() >= 2


def test_the_minimap_and_fit_reach_the_far_end(blocks):
    assert "x12" not in blocks.boxes("a")
    strip = blocks.root.get_by_title("The whole graph").first.bounding_box()
    blocks.page.mouse.click(strip["x"] + 5, strip["y"] + strip["height"] - 3)
    assert "x12" in blocks.boxes("a") and "x0" not in blocks.boxes("a")
    blocks.page.mouse.move(*middle(blocks.pane("b")))
    blocks.button("Fit").last.click()
    eventually(lambda: {"x0", "x12"} <= set(blocks.boxes("b")), True)


def test_a_language_model_opens_on_its_first_layer(show, cases):
    app = show(stagemap.Workspace([cases / "large" / name for name in ("model.pt2", "dynamo.onnx")]))
    for stage in ("pytorch", "onnx"):
        boxes = app.boxes(stage)
        assert boxes["model.model.layers.0"]["open"] and len(boxes) < 40
        assert_apart(boxes)
    app.search("model.model.layers.31.mlp.down_proj")
    expect(app.details).to_contain_text("modeling_llama.py")
    assert len(app.lit("onnx")) == 1


def test_nodes_do_not_take_the_names_of_search_and_details(show):
    app = show(stagemap.Workspace([model([node("Relu", "x", "y", "search_details")], {"x": [1]}, "y")]))
    expect(app.box("onnx", "search_details")).to_have_count(1)
    assert [app.page.get_by_label(name).count() for name in ("Search", "Details")] == [1, 1]


def test_the_overview_counts_what_was_removed(show):
    relu = node("Relu", "x", "a", "relu")
    before = model([relu, node("Identity", "a", "b", "copy"), node("Exp", "b", "y", "exp")], {"x": [1]}, "y")
    after = model([relu, node("Exp", "a", "y", "exp")], {"x": [1]}, "y")
    app = show(stagemap.Workspace([before, after]))
    expect(app.pane_titles).to_have_text(["onnx", "onnx_2"])
    expect(app.details).to_contain_text("From onnx: 2 same, 1 removed")


def test_narrow_panes_cut_off_no_box_and_zoom_in_when_they_widen(show):
    example = stagemap.example()
    ws = stagemap.Workspace([*example.stages, *example.stages])
    app = show(ws, width=750, height=720)
    for stage in ws.parents:
        pane = app.pane(stage).bounding_box()
        boxes = [box for box in app.boxes(stage).values() if not box["open"]]
        assert len(boxes) >= 4
        assert all(pane["x"] <= box["left"] and box["right"] <= pane["x"] + pane["width"] for box in boxes)

    small = app.boxes("pytorch")["conv2d"]["height"]
    app.page.set_viewport_size({"width": 2000, "height": 720})
    until(lambda: app.boxes("pytorch")["conv2d"]["height"], lambda height: height > 1.1 * small)

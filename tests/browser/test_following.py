"""Selecting, searching and the Details panel."""

import pytest
import small_models
from driving import words
from playwright.sync_api import expect
from synthetic_layers import engine, fused_blocks, layer, two_blocks

import stagemap

STEM = "node_Conv_95_myl0_1"
LAST_ADD = "node_Conv_105_myl0_7"


def test_a_click_lights_the_counterparts_and_joins_them(resnet):
    stem, relu = resnet.boxes("tensorrt")[STEM], resnet.boxes("onnx")["node_relu"]
    between = stem["x"] - 30, (stem["y"] + stem["height"] / 2)
    blank = resnet.color_at(*between)
    resnet.click("tensorrt", STEM)
    assert resnet.selected("tensorrt") == {STEM}
    assert resnet.lit("onnx") == {"node_Conv_95", "node_relu"}
    assert resnet.lit("pytorch") == {"conv2d", "batch_norm", "relu"}
    assert resnet.boxes("tensorrt")[STEM]["y"] == stem["y"]
    assert resnet.color_at(*between) != blank

    resnet.page.mouse.click(relu["x"] - 60, relu["y"])
    assert resnet.lit("pytorch") == set()


def test_details_show_the_chain_the_evidence_and_the_source(resnet):
    resnet.click("tensorrt", STEM)
    expect(resnet.title).to_have_text("Conv + Relu")
    chain = words(
        "PyTorch", "batch_norm", "ONNX", "inferred (folded)", "TensorRT", "recorded (metadata)", STEM
    )
    expect(resnet.details).to_contain_text(chain)
    expect(resnet.details).to_contain_text(words("Source", "s.conv1(x)", "export.py:19"))
    expect(resnet.details).to_contain_text(words("Output", "PyTorch", "1×16×32×32", "float32"))

    resnet.details.get_by_role("button", name="conv2d").click()
    assert resnet.selected("pytorch") == {"conv2d"}
    resnet.details.get_by_text("Inputs and weights").click()
    expect(resnet.details.get_by_text("16×3×7×7 · float32 · weight")).to_be_visible()


def test_details_mark_what_differs_and_can_be_copied(show, timed):
    app = show(timed, permissions=["clipboard-read", "clipboard-write"])
    app.click("tensorrt", "/net/b/conv/Conv + /net/b/act/Relu")
    expect(app.details.get_by_label("Output").locator("mark")).to_have_text(["float16"])
    app.button("Copy as text").click()
    copied = app.page.evaluate("navigator.clipboard.readText()")
    assert words("300 µs", "55%", "/net/b/act/Relu", "sm80_xmma_fprop").search(copied)


def test_counterparts_open_their_modules_and_come_into_view(resnet):
    resnet.menu("Show", "Collapse all")
    resnet.search(LAST_ADD)
    assert resnet.lit("pytorch") == {"conv2d_5", "batch_norm_5", "add_1", "relu_4"}
    assert resnet.lit("onnx") == {"node_Conv_105", "node_add_1", "node_relu_4"}
    assert resnet.boxes("onnx")["layer2.0"]["open"]


def test_shift_click_adds_and_takes_away(resnet):
    resnet.click("pytorch", "conv2d")
    resnet.shift_click("pytorch", "max_pool2d")
    assert resnet.lit("onnx") == {"node_Conv_95", "node_max_pool2d"}
    resnet.shift_click("pytorch", "conv2d")
    assert resnet.lit("onnx") == {"node_max_pool2d"}


def test_a_module_can_be_selected(resnet):
    resnet.click("onnx", "layer1.0")
    expect(resnet.title).to_have_text("layer1.0")
    assert resnet.lit("pytorch") == resnet.lit("tensorrt") == {"layer1.0"}
    expect(resnet.details).to_contain_text(words("PyTorch", "7 ops", "ONNX", "5 ops", "TensorRT", "2 layers"))


@pytest.mark.filterwarnings("ignore::stagemap.StagemapWarning")
def test_an_unmatched_node_says_whether_that_is_known(show, tmp_path):
    source = two_blocks()
    source.graph.node.insert(0, small_models.node("Identity", "x", "copy", "idle"))
    source.graph.node[1].input[0] = "copy"
    stranger = layer("mystery", "PluginV2", ["elsewhere"], ["nowhere"])
    app = show(stagemap.Workspace([source, engine(tmp_path, [*fused_blocks(), stranger])]))
    app.search("idle")
    expect(app.details).to_contain_text("Removed before TensorRT: no-op")
    app.search("Reformatting")
    expect(app.details).to_contain_text("Inserted after ONNX: reformat")
    app.search("mystery")
    expect(app.details).to_contain_text(words("unknown", "No counterpart was found in ONNX", "does not show"))

    app.tab("Unmatched")
    expect(app.rows).to_contain_text(["unknown", "inserted", "removed"])
    app.rows.last.click()
    assert app.selected("onnx") == {"idle"}


def test_search_ranks_exact_names_first_and_finds_more_than_names(resnet):
    resnet.search("add")
    assert resnet.selected("pytorch") == {"add"}
    resnet.search("layer2.0")
    expect(resnet.title).to_have_text("layer2.0")
    resnet.search("fc.weight")
    assert resnet.selected("pytorch") == {"linear"}
    resnet.search("s.conv1(x)")
    assert "conv2d" in resnet.selected("pytorch")

    resnet.pane("onnx").focus()
    resnet.press("/", "ControlOrMeta+a")
    resnet.page.keyboard.type("relu_")
    expect(resnet.root.get_by_role("listbox").get_by_role("option").first).to_contain_text("relu_1")
    resnet.press("ArrowDown", "Enter")
    assert resnet.selected("pytorch") == {"relu_2"}
    resnet.search("no such thing")
    expect(resnet.root.get_by_role("listbox")).to_have_text("Nothing matches.")


def test_keys_walk_the_graph_and_cross_panes(resnet):
    resnet.pane("pytorch").focus()
    resnet.press("ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp")
    assert resnet.selected("pytorch") == {"batch_norm"}
    resnet.press("Shift+ArrowRight", "ArrowDown", "ArrowDown", "ArrowDown")
    assert resnet.selected("onnx") == {"node_Conv_97"}
    resnet.press("Backspace")
    assert not resnet.boxes("pytorch")["layer1.0"]["open"]
    resnet.press("Enter")
    assert resnet.boxes("pytorch")["layer1.0"]["open"]
    resnet.press("Escape")
    expect(resnet.title).to_have_text("Overview")


def test_a_tooltip_gives_the_full_name(resnet):
    resnet.page.mouse.move(*resnet.point("tensorrt", STEM))
    expect(resnet.root.get_by_role("tooltip")).to_contain_text(STEM)


def test_a_fused_layer_of_a_real_engine(show, corpus):
    names = "model.pt2", "model.onnx", "fp16.layers.json", "fp16.profile.json"
    workspace = stagemap.Workspace([corpus / "tensorrt/resnet18-trt10" / name for name in names])
    app = show(workspace, reduced_motion="no-preference")
    app.click("tensorrt", "/conv1/Conv + /relu/Relu")
    assert app.lit("onnx") == {"/conv1/Conv", "/relu/Relu"}
    assert app.lit("pytorch") == {"conv2d", "batch_norm", "relu_"}
    expect(app.details).to_contain_text(words("28.8 µs", "7.9%"))


def test_a_layers_source_line_is_in_view_in_a_notebook_sized_view(show):
    app = show(stagemap.example(), width=750, height=720)
    app.search(STEM)
    expect(app.details.locator("summary", has_text="export.py:19")).to_be_in_viewport(ratio=1)

"""Colours, the tables under the graphs, and the page as a guest and as a file."""

import json
import math
from dataclasses import replace

import max_texts
import pytest
from driving import eventually, middle, words
from PIL import Image
from playwright.sync_api import expect
from synthetic_layers import engine, fused_blocks, two_blocks
from view_cases import FIRST, REFORMAT, SECOND

import stagemap
from stagemap.ir.graph import Frame

MARKUP = "</script><!--<img src=x onerror='window.ran=1'>&amp; {0} ü"


def test_time_is_the_first_colouring_and_marks_its_estimates(show, timed):
    app = show(timed)
    expect(app.legend).to_contain_text(words("µs", "≈ estimated"))
    lightness = [sum(app.fill_of("tensorrt", name)) for name in (SECOND, FIRST, REFORMAT)]
    assert lightness == sorted(set(lightness))
    assert "· 300 µs" in app.boxes("tensorrt")[SECOND]["words"]
    assert "≈" in app.boxes("onnx")["/net/b/conv/Conv"]["words"]


def test_each_colouring_has_its_legend_and_its_words(show, timed):
    app = show(timed)
    fills = set()
    for name, legend, said in (
        ("Operation", ["conv, matmul", "pointwise", "reformat"], "reformat"),
        ("Differences", ["inserted", "fused"], "inserted"),
        ("Precision", ["fp32", "fp16"], "fp16"),
    ):
        app.button(name).click()
        expect(app.legend).to_contain_text(words(*legend))
        assert said in app.boxes("tensorrt")[REFORMAT]["words"]
        fills.add((app.fill_of("tensorrt", REFORMAT), app.fill_of("onnx", "/net/a/act/Relu")))
    assert len(fills) == 3


def test_annotations_colour_the_graph(show, timed):
    timed.annotate("tensorrt", {FIRST: 1e-6, SECOND: 0.5, REFORMAT: math.inf}, name="error")
    timed.annotate("tensorrt", {FIRST: "mine", SECOND: "theirs"}, name="owner")
    app = show(timed)
    app.button("error").click()
    expect(app.legend).to_contain_text(words("1.0e-6", "0.5 (log)"))
    assert sum(app.fill_of("tensorrt", SECOND)) < sum(app.fill_of("tensorrt", FIRST))
    assert "Infinity" in app.boxes("tensorrt")[REFORMAT]["words"]
    app.button("owner").click()
    expect(app.legend).to_contain_text(words("mine", "theirs"))
    app.click("tensorrt", SECOND)
    expect(app.details).to_contain_text(words("error: 0.5", "owner: theirs"))


def test_accuracy_is_a_colouring(show):
    workspace = stagemap.example("precisions")
    errors = workspace.accuracy("onnx", "qdq").groupby("source").max_rel.max()
    app = show(stagemap.StageView(workspace, color_by="accuracy", selection=[("onnx", errors.idxmax())]))
    expect(app.button("accuracy")).to_have_attribute("aria-pressed", "true")
    shown = app.boxes("onnx")[errors.idxmax()]["words"].split(" · ")[-1]
    assert float(shown) == pytest.approx(errors.max(), rel=0.05)


def test_a_fallback_is_marked(show, tmp_path):
    (path := tmp_path / "model.maxviz").write_text(json.dumps(max_texts.maxviz()))
    app = show(stagemap.Workspace([path]))
    (name,) = [name for name, box in app.boxes("max").items() if "fallback" in box["words"]]
    app.click("max", name)
    expect(app.details).to_contain_text(words("sigmoid", "Falls back"))
    expect(app.legend).to_contain_text("falls back")


def test_hotspots_agree_with_timings_and_select(show, timed):
    app = show(timed)
    assert timed.timings(depth=2).time_ms.tolist() == pytest.approx([0.35, 0.2])
    app.button("Close net.b").click()
    expect(app.rows).to_contain_text([words("net", "550 µs"), words("b", "350 µs"), words("a", "200 µs")])
    app.button("Open net.b").click()
    expect(app.rows).to_have_count(5)
    app.rows.last.click()
    assert app.selected("onnx") == {"net.a"}

    app.root.get_by_label("Group by").select_option(label="by layer")
    app.rows.first.focus()
    app.press("ArrowDown", "ArrowDown", "Enter")
    assert app.selected("tensorrt") == {REFORMAT}


def test_a_finding_selects_its_layers(show, timed):
    app = show(timed)
    app.tab("Findings")
    findings = timed.findings()
    expect(app.rows).to_have_count(len(findings))
    app.rows.first.click()
    assert app.selected("tensorrt") == set(findings.nodes[0])


def test_compare_sets_two_builds_side_by_side(show, tmp_path):
    slow, fast = engine(tmp_path, fused_blocks(0.1, 0.6), "slow"), engine(tmp_path, fused_blocks(), "fast")
    app = show(stagemap.Workspace({"onnx": two_blocks(), "fast": fast, "slow": slow}))
    app.tab("Hotspots")
    app.root.get_by_label("Build").select_option(label="fast")
    expect(app.rows.first).to_contain_text("550 µs")
    app.tab("Compare")
    expect(app.rows).to_contain_text([words("net.b", "350 µs", "650 µs", "+300 µs"), "\u2212100 µs"])
    app.rows.first.click()
    assert app.selected("fast") == app.selected("slow") == {"net.b"}


def test_text_from_files_stays_text(show, tmp_path):
    model = two_blocks()
    model.graph.node[1].name = MARKUP
    loaded = stagemap.load(model)._graph
    stack = (Frame(f"{MARKUP}.py", 3, "forward", MARKUP),)
    nodes = [replace(node, stack=stack, attributes={MARKUP: MARKUP}) for node in loaded.nodes]
    stage = stagemap.Stage(replace(loaded, nodes=nodes, file=replace(loaded.file, name=MARKUP)))
    workspace = stagemap.Workspace({MARKUP: stage})
    workspace.notes = MARKUP
    workspace.annotate(0, {MARKUP: MARKUP}, name=MARKUP)
    first = show(workspace)
    first.search(MARKUP)
    for app in (first, show(first.download("HTML page", tmp_path))):
        expect(app.details.locator("pre")).to_have_text(MARKUP)
        assert app.selected(MARKUP) == {MARKUP}
        app.button("Notes").click()
        expect(app.root.get_by_role("textbox", name="Notes")).to_have_value(MARKUP)
        app.tab("Source")
        expect(app.rows.last).to_contain_text(MARKUP)
        assert app.page.evaluate("window.ran") is None and app.page.locator("img").count() == 0


def test_a_page_downloads_itself_as_it_stands(show, resnet, tmp_path):
    resnet.fold("onnx", "layer1.0")
    resnet.click("onnx", "node_relu")
    resnet.button("Differences").click()
    resnet.drag(middle(resnet.pane_titles.first), middle(resnet.pane_titles.last))
    resnet.button("Notes").click()
    resnet.root.get_by_role("textbox", name="Notes").fill("Look here.")
    again = show(resnet.download("HTML page", tmp_path))
    expect(again.pane_titles).to_have_text(["ONNX", "TensorRT", "PyTorch"])
    expect(again.legend).to_contain_text("fused")
    assert again.selected("onnx") == {"node_relu"}
    assert not again.boxes("pytorch")["layer1.0"]["open"]
    again.pane("onnx").press("Escape")
    expect(again.details).to_contain_text("Look here.")


def test_a_selection_made_after_saving_is_opened_up(show):
    view = stagemap.StageView(stagemap.example())
    view.set_state({"_folding": {"open": []}})
    view.select("onnx", "node_add")
    assert show(view).lit("pytorch") == {"add"}


def test_the_picture_holds_the_panes(resnet, tmp_path):
    fill = resnet.fill_of("pytorch", "conv2d")
    picture = Image.open(resnet.download("Picture", tmp_path)).convert("RGB")
    assert picture.width == 2 * resnet.root.locator("canvas").bounding_box()["width"]
    assert {color: count for count, color in picture.getcolors(1 << 24)}[fill] > 10_000


def test_one_to_six_panes(show):
    app = show(stagemap.Workspace({name: two_blocks() for name in "abcdefg"}))
    expect(app.pane_titles).to_have_text(list("abcdef"))
    app.button("Stages").click()
    for name in "abcde":
        app.root.get_by_label(name, exact=True).uncheck()
    expect(app.pane_titles).to_have_text(["f"])
    app.root.get_by_label("g", exact=True).check()
    app.press("Escape")
    app.click("g", "/net/a/act/Relu")
    assert app.lit("f") == {"/net/a/act/Relu"}


def test_it_is_usable_at_700_pixels_and_sharp_at_twice_the_density(show):
    app = show(stagemap.example(), width=700, height=700, device_scale_factor=2)
    for part in (app.root.get_by_label("Search"), app.button("Full screen"), app.details, app.legend):
        expect(part).to_be_in_viewport(ratio=1)
    app.root.get_by_label("Colour by").select_option(label="Differences")
    app.click("onnx", "node_relu")
    assert app.lit("pytorch") == {"relu"}
    assert app.root.locator("canvas").evaluate("(canvas) => canvas.width / canvas.clientWidth") == 2


def test_it_follows_the_window_and_the_systems_theme(resnet):
    x, y = middle(resnet.button("Height of the tables"))
    before = resnet.pane("onnx").bounding_box()["height"]
    resnet.drag((x, y), (x, y + 100))
    assert resnet.pane("onnx").bounding_box()["height"] == pytest.approx(before + 100, abs=2)

    resnet.page.set_viewport_size({"width": 900, "height": 700})
    expect(resnet.root.get_by_label("Colour by")).to_be_visible()
    eventually(lambda: resnet.boxes("tensorrt")["x"]["right"] < 900, True)
    assert resnet.color_at(3, 100) == (255, 255, 255)
    resnet.page.emulate_media(color_scheme="dark")
    eventually(lambda: max(resnet.color_at(3, 100)) < 40, True)


def test_full_screen(resnet):
    for expected in (True, False):
        resnet.button("Full screen").click()
        eventually(lambda: resnet.root.evaluate("(root) => root.matches(':fullscreen')"), expected)


def test_a_damaged_page_says_so(new_page, tmp_path):
    stagemap.example().to_html(path := tmp_path / "page.html")
    path.write_text(path.read_text(encoding="utf-8").replace('"relations":', '"lost":'), encoding="utf-8")
    with new_page() as page:
        page.goto(path.as_uri())
        expect(page.get_by_role("alert")).to_contain_text("could not be drawn")


def test_of_two_builds_the_one_in_question_comes_first(show):
    view = stagemap.StageView(stagemap.example("precisions"))
    view.select("fp32", "node_gelu")
    app = show(view)
    expect(app.legend).to_contain_text("share of the time in fp32")
    app.tab("Findings")
    expect(app.rows.first).to_contain_text("Unfused Q/DQ int8")
    app.rows.first.click()
    expect(app.details).to_contain_text("Unfused Q/DQ int8")

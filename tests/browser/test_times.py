"""A box, its row and Details give one time or say why not, and colour tells times apart."""

import re

import pytest
from driving import words
from playwright.sync_api import expect
from synthetic_layers import FP16, engine, layer, node, reformat, tensor
from view_cases import REFORMAT, chain_of_convs, softmax_in_a_kernel, transformer, two_builds

import stagemap

pytestmark = pytest.mark.filterwarnings("ignore::stagemap.StagemapWarning")

TIME = re.compile(r"≈?[\d.]+ [µm]s")


def time_on(app, stage, name):
    return TIME.search(app.boxes(stage)[name]["words"])[0]


def test_overhead_is_named_and_is_selected_with_its_row(show, timed):
    app = show(timed)
    assert "incl. overhead" in app.boxes("onnx")["/net/b/conv/Conv"]["words"]
    assert time_on(app, "onnx", "/net/b/conv/Conv") == "≈349 µs"
    app.click("onnx", "/net/b/conv/Conv")
    account = words("≈349 µs", "≈299 µs is its estimated share of 1 layer of 300 µs", "50.0 µs is overhead")
    expect(app.details).to_contain_text(account)

    app.rows.filter(has_text="≈349 µs").click()
    assert (app.selected("onnx"), app.selected("tensorrt")) == ({"/net/b/conv/Conv"}, {REFORMAT})
    expect(app.details).to_contain_text(account)
    app.details.get_by_role("button", name="Reformat").first.click()
    expect(app.title).to_have_text("Reformat")


def test_a_part_of_a_module_has_its_own_time_and_count(show, tmp_path):
    source, layers = chain_of_convs(["blocks"] * 12 + ["neck"] * 12 + ["blocks"] * 24)
    app = show(stagemap.Workspace([source, engine(tmp_path, layers)]))
    app.menu("Show", "Collapse all")
    app.press("Escape")
    assert "part 2 of 2 · 24 of 36 layers · 240 µs" in app.boxes("tensorrt")["blocks"]["words"]
    app.click("tensorrt", "blocks")
    expect(app.details).to_contain_text(words("blocks, part 2 of 2", "240 µs"))
    app.rows.first.click()
    expect(app.title).to_have_text("blocks")
    expect(app.details).to_contain_text("360 µs")


def test_a_layer_that_spans_modules_is_explained(show, tmp_path):
    source, layers = chain_of_convs(["a"] * 4 + ["b"] * 4)
    both = [own["Name"] for own in layers[3:5]]
    layers[3:5] = [layer("joined", "kgen", ["t3"], ["t5"], cites=both, ms=0.1)]
    app = show(stagemap.Workspace([source, engine(tmp_path, layers)]))
    expect(app.rows.first).to_contain_text("≈80.0 µs")
    assert time_on(app, "tensorrt", "a") == "130 µs"
    app.click("tensorrt", "a")
    expect(app.details).to_contain_text(words("130 µs", "Hotspots gives ≈80.0 µs"))
    app.click("onnx", "a")
    expect(app.details).to_contain_text(words("≈80.0 µs", "drawn in it there take 130 µs"))


def test_compare_agrees_with_details_gives_its_verdict_and_swaps(show, tmp_path):
    workspace = two_builds(tmp_path)
    for name, ms in (("fast", 0.4), ("slow", 0.3)):
        workspace.set_profile(name, {"latencies_ms": [ms, ms * 1.01, ms * 0.99, ms]})
    app = show(workspace)
    app.tab("Compare")
    head = app.root.get_by_role("tabpanel").locator("thead")
    expect(head).to_contain_text(words("Latency", "400 µs", "300 µs", "faster", "layers", "550 µs", "750 µs"))
    expect(app.rows.first).to_contain_text(words("net.b", "350 µs", "650 µs", "+300 µs ±", "slower"))
    app.rows.first.click()
    expect(app.details).to_contain_text(words("350 µs", "of fast", "overhead", "650 µs", "of slow"))
    app.button("Swap the builds").click()
    expect(head).to_contain_text(words("slow", "fast", "Latency", "300 µs", "400 µs", "slower"))
    expect(app.rows.first).to_contain_text(words("net.a", "100 µs", "200 µs", "+100 µs", "slower"))


def test_a_module_has_one_count_with_the_nodes_that_have_no_box(show):
    source = transformer(8)
    source.graph.node.insert(1, node("Constant", "/blocks.3/Constant", [], "unused", value_float=1.0))
    app = show(stagemap.Workspace([source]))
    app.root.get_by_label("Search").fill("blocks.3")
    expect(app.root.get_by_role("listbox").get_by_role("option").first).to_contain_text("8 ops")
    app.press("Enter")
    assert "8 ops" in app.boxes("onnx")["blocks.3"]["words"]
    expect(app.details).to_contain_text("8 ops")
    app.click("onnx", "blocks.3")
    expect(app.details).to_contain_text("8 ops")


def test_only_related_tensors_are_compared_and_all_inputs_are_shown(show, tmp_path):
    app = show(softmax_in_a_kernel(tmp_path))
    app.click("onnx", "softmax")
    expect(app.details).to_contain_text(words("Output", "1×32×1×1", "its tensors are not compared"))
    expect(app.details.locator("mark")).to_have_count(0)
    app.click("onnx", "mul")
    expect(app.details.get_by_label("Input", exact=True).locator("tr")).to_have_count(3)


def test_a_closed_module_has_the_colour_of_the_time_that_it_shows(show, tmp_path):
    source, layers = chain_of_convs(["small"] * 4 + ["medium"] * 12 + ["large"] * 28)
    app = show(stagemap.Workspace([source, engine(tmp_path, layers)]))
    app.menu("Show", "Collapse all")
    app.press("Escape")
    large, medium, small = (sum(app.fill_of("tensorrt", name)) for name in ("large", "medium", "small"))
    assert large + 40 < medium < small - 30
    expect(app.legend).to_contain_text("280 µs")


def test_closed_modules_and_the_minimap_show_one_fp32_or_inserted_layer(show, tmp_path):
    source, layers = chain_of_convs([f"m{i // 40}" for i in range(800)], wide=[50])
    layers[90]["Inputs"] = [tensor("turned", FP16)]
    layers.insert(90, reformat(layers[90]["Name"], "t90", tensor("turned", FP16)))
    app = show(stagemap.Workspace([source, engine(tmp_path, layers)]))

    def warm_rows():
        """How many rows of the engine's minimap are orange or red."""
        strip = app.picture_of(app.root.get_by_title("The whole graph").last)
        return sum(
            red > green + 20 for red, green, _ in (strip.getpixel((7, y)) for y in range(strip.height))
        )

    for coloring, module, said in (("Precision", "m1", "1 fp32"), ("Differences", "m2", "1 inserted")):
        app.button(coloring).click()
        app.menu("Show", "Collapse all")
        assert said in app.boxes("tensorrt")[module]["words"]
        assert app.fill_of("tensorrt", module) != app.fill_of("tensorrt", "m3")
        app.button("Expand all").click()
        app.press("Escape")
        assert 0 < warm_rows() < 8


def test_an_engine_alone_lists_and_finds_what_it_cites(show, tmp_path):
    cited = ["/mlp/fc1/MatMul", *(f"/mlp/act/{op}" for op in ("Div", "Erf", "Add", "Mul", "Mul_1"))]
    app = show(
        stagemap.Workspace([engine(tmp_path, [layer("__myl_Fc_myl0_1", "fusion", ["x"], ["y"], cited)])])
    )
    app.search("act erf")
    expect(app.title).to_have_text("MatMul + Gelu")
    expect(app.details).to_contain_text(words("mlp.fc1, mlp.act", "Cited source nodes (6)", *cited))


def test_a_part_of_a_module_in_a_real_engine(show, corpus):
    folder = corpus / "tensorrt/depth-anything-v2-dynamo"
    app = show(stagemap.Workspace([folder / "model.onnx", folder / "report.json"]))
    app.fold("tensorrt", "pretrained.blocks")
    shown = time_on(app, "tensorrt", "pretrained.blocks")
    app.click("tensorrt", "pretrained.blocks")
    expect(app.details).to_contain_text(words("part 1 of 4", shown))


def test_a_row_of_compare_in_real_engines(show, corpus):
    kinds = "model.onnx", "layers.json", "profile.json"
    files = [f"{build}.{kind}" for build in ("qat", "qat-residual") for kind in kinds]
    app = show(stagemap.Workspace([corpus / "tensorrt/trex-resnet18-qat" / name for name in files]))
    app.tab("Compare")
    row = app.rows.filter(has_text=re.compile("^fc"))
    row.click()
    expect(app.details.locator(".cost b")).to_have_text(TIME.findall(row.inner_text())[:2])

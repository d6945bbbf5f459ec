"""The widget in a real JupyterLab, and a first click in Notebook 7 and marimo."""

import json
import shutil
from pathlib import Path

import engine_texts as texts
import nbformat
import numpy as np
import pytest
import small_models
from driving import App, eventually, middle, until, words
from notebook_hosts import FRESH, Notebook, served, write_notebook
from playwright.sync_api import expect

import stagemap
from stagemap import examples

QUICKSTART = Path(__file__).resolve().parents[2] / "notebooks" / "map-a-tensorrt-engine.ipynb"
FILES = examples.folder("resnet")
STEM = "node_Conv_95_myl0_1"


def test_the_quickstart_follows_a_click_into_python_and_back(server, new_page):
    shutil.copy(QUICKSTART, server[1])
    cells = [cell.source for cell in nbformat.read(QUICKSTART, 4).cells if cell.cell_type == "code"]
    with new_page(height=1400) as page:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        notebook = Notebook(page, *server, QUICKSTART.name)
        app = notebook.show(0)
        app.click("pytorch", "max_pool2d")
        eventually(lambda: notebook.python("view.selection"), [("pytorch", "max_pool2d")])
        table = notebook.run(cells.index("view.selected")).locator("table")
        expect(table).to_contain_text(words("pytorch", "max_pool2d", "onnx", "MaxPool", "tensorrt"))

        notebook.run(next(i for i, cell in enumerate(cells) if "view.select(" in cell))
        app.root.scroll_into_view_if_needed()
        expect(app.details).to_contain_text(words("conv2d", "batch_norm", STEM))
        assert app.selected("tensorrt") == {STEM}
        for i in range(3, len(cells)):
            expect(notebook.run(i).locator("table")).to_be_visible()
        app.root.get_by_label("Search").click()  # saving works from inside the view
        page.keyboard.press("ControlOrMeta+s")
        eventually(lambda: "widget-view" in (server[1] / QUICKSTART.name).read_text(encoding="utf-8"), True)
        page.reload()
        app.root.scroll_into_view_if_needed()
        assert app.selected("tensorrt") == {STEM}
        assert [url for url in asked if not url.startswith((server[0], "blob:", "data:"))] == []
        notebook.close()


def test_python_moves_the_view(lab, app):
    lab.do("view.selection = [('pytorch', 'conv2d')]; view.selection = [(0, 'linear')]")
    expect(app.title).to_have_text("linear")
    assert app.selected("pytorch") == {"linear"}
    assert app.lit("onnx") and app.lit("tensorrt")

    lab.do("view.color_by = 'differences'; view.height = 500")
    expect(app.legend).to_contain_text("fused")
    eventually(lambda: app.root.bounding_box()["height"], 500)
    assert lab.python("view.selection") == [("pytorch", "linear")]


def test_clicks_reach_observers_once_each(lab, app):
    lab.do("seen = []; view.observe(lambda change: seen.append(change.new), 'selection')")
    app.click("pytorch", "conv2d")
    eventually(lambda: lab.python("len(seen)"), 1)
    app.shift_click("tensorrt", STEM)
    first = ("pytorch", "conv2d")
    eventually(lambda: lab.python("seen"), [[first], [first, ("tensorrt", STEM)]])


def test_a_selection_may_be_larger_than_a_message(lab, tmp_path):
    names = [f"/block/{i}{'n' * 12_000}" for i in range(1000)]  # 12 MB
    nodes = [small_models.node("Relu", f"t{i}", f"t{i + 1}", name) for i, name in enumerate(names)]
    path = tmp_path / "long.onnx"
    path.write_bytes(small_models.model(nodes, {"t0": [1]}, "t1000").SerializeToString())
    app = lab.show(0, f"import stagemap; view = stagemap.StageView([{str(path)!r}]); view")
    app.search("block")
    eventually(lambda: lab.python("len(view.selection)"), 1000)
    assert lab.python("view.selection[7]") == ("onnx", names[7])
    lab.do("view.selection = []")
    expect(app.title).to_have_text("Overview")


def test_the_view_follows_its_workspace(lab, app):
    app.click("onnx", "node_Conv_95")
    eventually(lambda: lab.python("len(view.selection)"), 1)
    lab.do(f"ws.add({str(FILES / 'qat.onnx')!r}, name='qdq'); ws.reorder(['qdq', 0, 1, 2])")
    expect(app.pane_titles).to_have_text(["qdq", "pytorch", "onnx", "tensorrt"])
    assert app.selected("onnx") == {"node_Conv_95"}

    lab.do("ws.remove('onnx'); ws.annotate('pytorch', {'conv2d': 7}, name='mine'); view.color_by = 'mine'")
    expect(app.pane_titles).to_have_text(["qdq", "pytorch", "tensorrt"])
    expect(app.title).to_have_text("Overview")
    until(lambda: app.boxes("pytorch")["conv2d"]["words"], lambda text: text.endswith("· 7"))


def test_notes_go_both_ways(lab, app):
    lab.do("ws.notes = 'From Python.'")
    app.button("Notes").click()
    notes = app.root.get_by_role("textbox", name="Notes")
    expect(notes).to_have_value("From Python.")
    notes.click()
    lab.page.keyboard.type(" And back.")
    eventually(lambda: lab.python("ws.notes"), "From Python. And back.")


def test_the_stages_menu_adds_reparents_and_removes(lab, app):
    app.button("Stages").click()
    app.root.get_by_label("Path").fill(str(FILES / "qat.onnx"))
    app.press("Enter")
    expect(app.pane_titles).to_have_count(4)
    app.root.get_by_label("Parent of onnx_2").select_option(label="tensorrt")
    eventually(lambda: lab.python("ws.parents['onnx_2']"), "tensorrt")
    app.button("Remove pytorch").click()
    expect(app.pane_titles).to_have_text(["onnx", "tensorrt", "onnx_2"])
    assert lab.python("list(ws.parents)") == ["onnx", "tensorrt", "onnx_2"]


def test_dragging_a_header_reorders_the_workspace(lab, app):
    app.drag(middle(app.pane_titles.nth(2)), middle(app.pane_titles.nth(0)))
    expect(app.pane_titles).to_have_text(["TensorRT", "PyTorch", "ONNX"])
    assert lab.python("list(ws.parents)") == ["tensorrt", "pytorch", "onnx"]


def drop(app, *paths):
    """Drags files in from outside the browser."""
    x, y = middle(app.root)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    session = app.page.context.new_cdp_session(app.page)
    for step in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": step, "x": x, "y": y, "data": data})


def test_a_dropped_file_may_be_larger_than_a_message(lab, app, tmp_path):
    weight = np.random.default_rng(0).random((2000, 2000), np.float32)  # 16 MB
    product = small_models.node("MatMul", "x w", "y", "big")
    path = tmp_path / "big.onnx"
    path.write_bytes(small_models.model([product], {"x": [1, 2000]}, "y", {"w": weight}).SerializeToString())
    drop(app, path)
    expect(app.pane_titles).to_have_count(4)
    assert "2000×2000" in app.boxes("onnx_2")["big"]["words"]
    expect(app.root.get_by_role("status")).to_contain_text("big.onnx")  # it is another model


def test_a_graph_and_its_profile_upload_in_any_order(lab):
    app = lab.show(
        0, "import stagemap; ws = stagemap.example('precisions'); ws.remove('fp32'); stagemap.StageView(ws)"
    )
    app.button("Stages").click()
    with lab.page.expect_file_chooser() as chooser:
        app.button("Upload…").click()
    chooser.value.set_files([examples.folder("precisions") / n for n in ("fp32.profile.json", "fp32.onnx")])
    expect(app.pane_titles).to_have_count(5)
    assert lab.python("len(ws[-1].profile)") == len(stagemap.example("precisions")["fp32"].profile)


def test_a_dropped_log_times_the_engine_that_it_lists(lab, tmp_path):
    (tmp_path / "run.log").write_text(texts.trtexec_log(texts.layer_list(), texts.profile_table()))
    (tmp_path / "layers.json").write_text(json.dumps(texts.ENGINE))
    app = lab.show(0, f"import stagemap; stagemap.StageView([{str(tmp_path / 'layers.json')!r}])")
    drop(app, tmp_path / "run.log")
    expect(app.rows.first).to_contain_text("%")
    expect(app.pane_titles).to_have_text(["TensorRT"])


def test_a_bad_file_gets_its_error_in_the_widget_and_changes_nothing(lab, app, tmp_path):
    (tmp_path / "cut.json").write_text(json.dumps({"Layers": [{"Name": "a"}]})[:-4])
    drop(app, FILES / "qat.onnx", tmp_path / "cut.json")
    expect(app.root.get_by_role("alert")).to_contain_text("cut.json")
    assert lab.python("len(ws)") == 3
    app.button("Dismiss").click()
    expect(app.root.get_by_role("alert")).to_have_count(0)


def test_downloads_and_saves_keep_the_view(lab, app, show, tmp_path):
    app.fold("pytorch", "layer1.0")
    app.click("pytorch", "conv2d")
    bundle, page = app.download("Bundle", tmp_path), app.download("HTML page", tmp_path)
    eventually(lambda: lab.python("len(view.selection)"), 1)
    lab.do(f"view.save({str(tmp_path / 'saved.stagemap')!r})")
    for kept in (page, stagemap.open(bundle), stagemap.open(tmp_path / "saved.stagemap")):
        again = show(kept)
        assert again.selected("pytorch") == {"conv2d"}
        assert not again.boxes("onnx")["layer1.0"]["open"]
    assert "export.py" in page.read_text(encoding="utf-8")

    app.button("Download").click()
    app.root.get_by_label("Include source paths and lines").uncheck()
    with lab.page.expect_download() as started:
        app.root.get_by_role("button", name="HTML page").click()
    assert "export.py" not in started.value.path().read_text(encoding="utf-8")


def test_keys_do_not_fire_jupyters_shortcuts(lab, app):
    count = lab.cells.count()
    app.click("pytorch", "conv2d")
    app.press("b", "a", "d", "d", "x", "m", "ArrowDown", "/")
    lab.page.keyboard.type("abdd")
    expect(app.root.get_by_label("Search")).to_have_value("abdd")
    assert app.selected("pytorch") == {"batch_norm"}
    assert lab.cells.count() == count


def test_the_wheel_scrolls_the_notebook_until_the_view_is_clicked(lab, app):
    def offset():
        return app.boxes("pytorch")["relu"]["y"] - app.root.bounding_box()["y"]

    top, before = app.root.bounding_box()["y"], offset()
    lab.page.mouse.move(*middle(app.pane("pytorch")))
    lab.page.mouse.wheel(0, 60)
    eventually(lambda: round(top - app.root.bounding_box()["y"]), 60)
    assert offset() == pytest.approx(before, abs=1)

    app.click("pytorch", "relu")
    top = app.root.bounding_box()["y"]
    lab.page.mouse.wheel(0, 60)
    eventually(lambda: round(before - offset()), 60)
    assert app.root.bounding_box()["y"] == top


def test_dragging_the_foot_sets_the_height(lab, app):
    x, y = middle(app.button("Height of the view"))
    app.drag((x, y), (x, y - 120))
    eventually(lambda: lab.python("view.height"), 600)


def test_two_views_of_one_widget_agree_and_another_widget_does_not(lab):
    first = lab.show(0, "import stagemap; view = stagemap.StageView(stagemap.example(), height=460); view")
    second = lab.show(1, "view")
    second.click("pytorch", "conv2d")
    expect(first.title).to_have_text("conv2d")

    other = lab.show(1, "other = stagemap.StageView(view.workspace, height=460); other")
    other.click("pytorch", "batch_norm")
    eventually(lambda: lab.python("other.selection"), [("pytorch", "batch_norm")])
    expect(first.title).to_have_text("conv2d")
    lab.run(1, "other.close()")


def test_closing_frees_the_listeners(lab):
    lab.page.evaluate(
        """() => {
          // The widget's script is the only one that is loaded from a blob.
          window.watching = new Set();
          for (const { prototype } of [ResizeObserver, MutationObserver]) {
            const { observe, disconnect } = prototype;
            prototype.observe = function (...values) {
              if (new Error().stack.includes("blob:")) watching.add(this);
              return observe.apply(this, values);
            };
            prototype.disconnect = function () { watching.delete(this); return disconnect.call(this); };
          }
        }"""
    )
    app = lab.show(0, FRESH)
    assert lab.page.evaluate("watching.size") > 0
    lab.do("view.close()")
    expect(app.root).to_have_count(0)
    eventually(lambda: lab.page.evaluate("watching.size"), 0)


def test_a_long_load_shows_a_progress_bar(lab):
    gate = lab.folder / "gate"
    lab.do(
        "import os, time, stagemap\n"
        "class SlowDisk(os.PathLike):\n"
        "    def __fspath__(self):\n"
        f"        while not os.path.exists({str(gate)!r}): time.sleep(0.02)\n"
        f"        return {str(FILES / 'model.onnx')!r}"
    )
    cell = lab.start(0, "stagemap.StageView([SlowDisk()])")
    try:
        expect(cell.get_by_role("progressbar", name="Reading")).to_be_visible()
    finally:
        gate.touch()
    App(lab.page, cell)
    expect(cell.get_by_role("progressbar")).to_have_count(0)


def test_it_takes_jupyters_theme(lab, app):
    def choose(theme):
        for entry in ("Settings", "Theme", theme):
            lab.page.locator(".lm-MenuBar, .lm-Menu").get_by_text(entry, exact=True).click()

    assert min(app.fill_of("pytorch", "conv2d")) > 120
    choose("JupyterLab Dark")
    expect(app.root).to_have_attribute("data-theme", "dark")
    until(lambda: app.fill_of("pytorch", "conv2d"), lambda color: color[0] < 60 and color[2] > 60)
    choose("JupyterLab Light")
    expect(app.root).to_have_attribute("data-theme", "light")


def test_notebook_7_up_to_the_death_of_its_kernel(server, new_page):
    write_notebook(server[1] / "seven.ipynb", FRESH, "view.selection")
    with new_page(height=1100) as page:
        notebook = Notebook(page, *server, "seven.ipynb", route="notebooks/{name}")
        app = notebook.show(0)
        app.click("tensorrt", STEM)
        eventually(lambda: notebook.python("view.selection"), [("tensorrt", STEM)])
        expect(notebook.run(1).locator(".jp-OutputArea-output")).to_contain_text(STEM)

        notebook.do("import os; ws.remove = lambda stage: os._exit(1)")
        notebook.close()
        app.button("Stages").click()
        app.button("Remove onnx").click()
        expect(app.root.locator("[role=alert]")).to_contain_text("Run the cell again")
        expect(app.root.locator("[role=progressbar]")).to_have_count(0)


MARIMO = """
import marimo
app = marimo.App(width="full")

@app.cell
def _():
    import marimo as mo
    import stagemap
    view = mo.ui.anywidget(stagemap.StageView(stagemap.example()))
    view
    return mo, view

@app.cell
def _(mo, view):
    mo.plain_text("Python sees " + " ".join(view.selected.op))
"""


def test_marimo(new_page, tmp_path):
    (tmp_path / "app.py").write_text(MARIMO)
    command = "marimo run app.py --headless --no-token --host 127.0.0.1 --port {port}"
    with served(tmp_path, *command.split()) as address, new_page() as page:
        page.goto(address)
        app = App(page)
        app.click("pytorch", "max_pool2d")
        expect(page.get_by_text("Python sees")).to_contain_text("max_pool2d MaxPool")
        app.button("Stages").click()
        app.button("Remove onnx").click()
        expect(app.pane_titles).to_have_text(["PyTorch", "TensorRT"])

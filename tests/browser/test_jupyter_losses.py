"""Nothing that the user typed or chose is lost in a notebook, even while the kernel is busy or gone."""

from contextlib import contextmanager

from driving import App, eventually, until
from notebook_hosts import TOKEN
from playwright.sync_api import expect

import stagemap
from stagemap import examples

QAT = str(examples.folder("resnet") / "qat.onnx")
NOTE = "The stem is slow."


@contextmanager
def busy(lab, tmp_path):
    """A cell runs until the block ends."""
    started, gate = tmp_path / "started", tmp_path / "gate"
    wait = f"while not os.path.exists({str(gate)!r}): time.sleep(0.02)"
    lab.start(1, f"import os, time; open({str(started)!r}, 'w').close()\n{wait}")
    until(started.exists)
    try:
        yield
    finally:
        gate.touch()


def notes_of(app):
    app.button("Notes").click()
    return app.root.get_by_role("textbox", name="Notes")


def test_a_note_typed_while_a_cell_runs_is_downloaded_whole(lab, app, tmp_path):
    lab.do("ws.notes = ''")
    expect(app.button("Notes")).not_to_have_class("marked")
    with lab.page.expect_download() as started, busy(lab, tmp_path):
        notes_of(app).press_sequentially(NOTE)
        expect(app.root.get_by_role("status")).to_contain_text("Not saved yet")
        app.menu("Download", "Bundle")
    assert stagemap.open(started.value.path()).notes == lab.python("view.notes") == NOTE
    expect(notes_of(app)).to_have_value(NOTE)
    lab.do("view.notes = 'From Python.'")
    expect(app.root.get_by_role("textbox", name="Notes")).to_have_value("From Python.")


def test_a_double_click_adds_a_file_once_and_a_new_stage_is_not_hidden(lab, app, tmp_path):
    with busy(lab, tmp_path):
        app.button("Stages").click()
        app.root.get_by_label("Path").fill(QAT)
        app.button("Add").dblclick()
    expect(app.root.get_by_label("Path")).to_have_value("")
    assert lab.python("len(ws)") == 4

    app.root.get_by_label("onnx_2", exact=True).uncheck()
    expect(app.pane_titles).to_have_count(3)
    app.button("Remove onnx_2").click()
    expect(app.button("Remove onnx_2")).to_have_count(0)
    lab.do(f"ws.add({QAT!r})")
    expect(app.pane_titles).to_have_text(["pytorch", "onnx", "tensorrt", "onnx_2"])


def test_source_lines_stay_out_of_the_second_download_and_a_bundle_keeps_its_tab(lab, app, show, tmp_path):
    app.tab("Compare")
    app.button("Download").click()
    app.root.get_by_label("Include source paths and lines").uncheck()
    app.press("Escape")
    assert stagemap.open(app.download("Bundle", tmp_path))["pytorch"].nodes.location.isna().all()
    lab.do("ws.reorder([1, 0, 2])")
    expect(app.pane_titles.first).to_have_text("ONNX")
    assert "export.py" not in app.download("HTML page", tmp_path).read_text(encoding="utf-8")
    again = show(stagemap.StageView(tmp_path / "model.stagemap"))
    expect(again.root.get_by_role("tab", selected=True)).to_have_text("Compare")


def test_the_stages_menu_renames_a_build_and_chooses_a_profiles_stage(lab):
    app = lab.show(0, "import stagemap; ws = stagemap.example('precisions'); stagemap.StageView(ws)")
    lab.do("ws.add(ws['fp32'], name='copy'); ws.set_profile('copy', None); ws.remove('pytorch')")
    app.button("Stages").click()
    expect(app.button("Remove pytorch")).to_have_count(0)
    app.root.get_by_label("Name of int8").fill("quantised")
    app.press("Enter")
    expect(app.pane_titles).to_contain_text(["quantised"])

    def timed():
        return lab.python("list(ws.compare_all().columns[1:])")

    expect(app.root.get_by_label("Profile of fp32")).to_contain_text("fp32.profile.json")
    app.root.get_by_label("Profile of fp32").select_option(label="Give it to copy")
    eventually(timed, ["quantised", "copy"])
    app.root.get_by_label("Profile of copy").select_option(label="Remove it")
    eventually(timed, ["quantised"])
    app.root.get_by_label("Path").fill(str(examples.folder("precisions") / "fp32.profile.json"))
    app.root.get_by_label("Where it goes").select_option(label="as the profile of fp32")
    app.button("Add").click()
    eventually(timed, ["fp32", "quantised"])


def test_keys_stay_in_the_view_after_a_click_in_details(lab, app):
    count = lab.cells.count()
    app.click("pytorch", "conv2d")
    app.details.get_by_role("button", name="Conv", exact=True).click()
    expect(app.title).to_have_text("Conv")
    app.press("b", "ArrowDown")
    assert app.selected("onnx") == {"node_relu"} and lab.cells.count() == count


def test_notes_take_no_text_after_a_restart(lab, app):
    notes_of(app).fill(NOTE)
    eventually(lambda: lab.python("ws.notes"), NOTE)
    for entry in ("Kernel", "Restart Kernel…"):
        lab.page.locator(".lm-MenuBar, .lm-Menu").get_by_text(entry, exact=True).click()
    lab.page.get_by_role("dialog").get_by_role("button", name="Confirm Kernel Restart").click()
    notes = notes_of(app)
    expect(app.root.get_by_role("status")).to_contain_text("notes cannot be saved")
    expect(notes).not_to_be_editable()
    expect(notes).to_have_value(NOTE)


def test_jupyterlabs_html_viewer_says_what_to_do(server, new_page):
    address, folder = server
    stagemap.example().to_html(folder / "page.html")
    with new_page() as page:
        page.goto(f"{address}/lab/workspaces/viewer/tree/page.html?token={TOKEN}")
        frame = page.frame_locator(".jp-HTMLViewer iframe")
        expect(frame.get_by_text("click Trust HTML")).to_be_visible()
        page.get_by_role("button", name="Trust HTML").click()
        assert "conv2d" in App(page, frame).boxes("pytorch")
        expect(frame.get_by_text("click Trust HTML")).to_be_hidden()

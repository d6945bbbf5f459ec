"""Time the view in a browser: the first picture, and with --block also selecting, opening and panning.

    python benchmarks/view.py model.pt2 model.onnx --block model.model.layers.7
    python benchmarks/view.py --synthetic 100000

Prints one JSON line. A response lasts from the mouse event to the end of the frame that shows it.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import onnx
from first_picture import BROWSER_FLAGS
from onnx import helper
from playwright.sync_api import Locator, Page, sync_playwright

import stagemap

WATCH = """
const afterFrame = (then) => requestAnimationFrame(() => setTimeout(then));
window.responses = [];
addEventListener("click", (event) => {
  afterFrame(() => responses.push(performance.now() - event.timeStamp));
}, true);
// Each frame of the board starts by setting its transform.
window.frameTimes = [];
const { setTransform } = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.setTransform = function (...values) {
  if (frameTimes.push(performance.now()) === 1) afterFrame(() => { window.readyMs = performance.now(); });
  return setTransform.apply(this, values);
};
"""
BLOCK = ("LayerNormalization", "MatMul", "Relu", "MatMul", "Mul", "Sigmoid", "Neg", "Tanh", "Abs", "Add")


def synthetic(count: int, *, modules: bool) -> onnx.ModelProto:
    """A chain of residual blocks. Without modules nothing folds, so every node is laid out."""
    nodes = []
    for i in range(count):
        block, step = divmod(i, len(BLOCK))
        op = BLOCK[step]
        others = {"Add": [f"t{i - step}"], "Mul": [f"t{i - 2}"], "MatMul": ["w"], "LayerNormalization": ["g"]}
        name = f"/parts.{block // 100}/blocks.{block}/{op}_{step}" if modules else f"n{i}"
        nodes.append(helper.make_node(op, [f"t{i}", *others.get(op, [])], [f"t{i + 1}"], name))
    ends = [helper.make_tensor_value_info(f"t{i}", onnx.TensorProto.FLOAT, [1, 8]) for i in (0, count)]
    weights = [
        helper.make_tensor("w", onnx.TensorProto.FLOAT, [8, 8], range(64)),
        helper.make_tensor("g", onnx.TensorProto.FLOAT, [8], range(8)),
    ]
    return helper.make_model(helper.make_graph(nodes, "chain", ends[:1], ends[1:], weights))


def rest(page: Page) -> None:
    page.wait_for_selector(".board[aria-busy=false]")


def click(page: Page, box: Locator, x: float) -> float:
    """The response to a click this far from the left of a box's first line, in milliseconds."""
    place = box.bounding_box()
    assert place is not None
    page.evaluate("responses.length = 0")
    page.mouse.click(place["x"] + x, place["y"] + 10)
    milliseconds: float = page.wait_for_function("responses[0]").json_value()
    rest(page)
    return milliseconds


def interact(page: Page, block: str) -> dict[str, float]:
    page.get_by_label("Search").fill(block)
    page.keyboard.press("Enter")
    rest(page)
    pane = page.get_by_role("tree").first
    box = pane.get_by_role("treeitem", name=block, exact=True)
    page.mouse.click(2, 100)  # on the background, which clears the selection
    rest(page)
    select, opening = click(page, box, 60), click(page, box, 10)
    page.get_by_role("button", name="Show").click()
    expand = click(page, page.get_by_role("button", name="Expand all"), 10)
    page.keyboard.press("Escape")

    place = pane.bounding_box()
    assert place is not None
    page.evaluate("frameTimes.length = 1")
    # The browser makes the wheel events itself, so that the driver's round trips do not set the pace.
    gesture = {"x": place["x"] + 50, "y": place["y"] + 50, "yDistance": -3000, "gestureSourceType": "mouse"}
    page.context.new_cdp_session(page).send("Input.synthesizeScrollGesture", gesture | {"speed": 1000})
    times = page.evaluate("frameTimes.slice(1)")
    gaps = [after - before for before, after in pairwise(times)]
    return {"select_ms": select, "open_ms": opening, "expand_ms": expand, "fps": 1000 / statistics.mean(gaps)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--block", help="the path of a module that is closed at first")
    parser.add_argument("--synthetic", type=int, metavar="NODES", help="in place of files")
    parser.add_argument("--flat", action="store_true", help="give the synthetic model no modules")
    parser.add_argument("--shot", help="save a screenshot of the end")
    options = parser.parse_args()
    workspace = stagemap.Workspace(options.files or [synthetic(options.synthetic, modules=not options.flat)])
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path, start = Path(folder) / "page.html", time.perf_counter()
        workspace.to_html(path)
        figures = {"write_s": time.perf_counter() - start}
        executable = os.environ.get("STAGEMAP_CHROMIUM") or shutil.which("chromium")
        # Without a GPU, Chromium's own software compositing is much quicker than an emulated one.
        browser = playwright.chromium.launch(
            executable_path=executable, args=[*BROWSER_FLAGS, "--disable-gpu"]
        )
        page = browser.new_page(viewport={"width": 1500, "height": 850})
        page.add_init_script(WATCH)
        page.wait_for_timeout(1500)  # the browser's own start is nobody's time
        page.goto(path.as_uri(), wait_until="commit")
        figures["ready_s"] = page.wait_for_function("window.readyMs", timeout=120_000).json_value() / 1000
        if options.block:
            figures |= interact(page, options.block)
        if options.shot:
            page.screenshot(path=options.shot)
        browser.close()
    print(json.dumps(figures))


if __name__ == "__main__":
    main()

"""Drives the view as a user does. It finds boxes by the list that the canvas keeps for screen readers."""

import io
import re
import time

from PIL import Image
from playwright.sync_api import expect

PATIENCE_S = 90  # only a failing test waits this long
expect.set_options(timeout=PATIENCE_S * 1000)


def until(read, test=bool):
    """The first value of `read()` that passes the test."""
    deadline = time.monotonic() + PATIENCE_S
    while not test(value := read()):
        assert time.monotonic() < deadline, f"it stayed at {value!r}"
        time.sleep(0.02)
    return value


def eventually(read, expected):
    until(read, lambda value: value == expected)


class App:
    """One view on a page."""

    def __init__(self, page, within=None):
        self.page = page
        self.root = (within or page).locator("[data-stagemap-ready]")
        self.details = self.root.get_by_label("Details")
        self.title = self.details.get_by_role("heading", level=2)
        self.legend = self.root.get_by_label("Legend")
        self.rows = self.root.get_by_role("tabpanel").locator("tbody tr")
        self.pane_titles = self.root.locator(".pane h2")
        self.rest()

    def rest(self):
        """Waits until all that was asked for is drawn and the cameras stand still."""
        self.root.locator("[aria-busy=false]").wait_for()

    def pane(self, stage):
        return self.root.get_by_role("tree", name=f"Graph of {stage}", exact=True)

    def box(self, stage, name):
        return self.pane(stage).get_by_role("treeitem", name=name, exact=True)

    def boxes(self, stage, which=""):
        """The boxes in view, by name."""
        self.rest()
        found = (
            self.pane(stage)
            .locator(f"[role=treeitem]{which}")
            .evaluate_all(
                """(all) => all.map((box) => [box.title, {
                ...box.getBoundingClientRect().toJSON(),
                words: box.getAttribute("aria-description"),
                open: box.ariaExpanded === "true"}])"""
            )
        )
        return dict(found)

    def lit(self, stage):
        return set(self.boxes(stage, "[aria-current=true]"))

    def selected(self, stage):
        return set(self.boxes(stage, "[aria-selected=true]"))

    def point(self, stage, name, x=40):
        """A point on a box's first line, `x` from its left."""
        box = until(lambda: self.boxes(stage).get(name))
        return max(box["x"], self.pane(stage).bounding_box()["x"]) + x, box["y"] + 9

    def click(self, stage, name, x=40, **options):
        self.page.mouse.click(*self.point(stage, name, x), **options)
        self.rest()

    def shift_click(self, stage, name):
        self.page.keyboard.down("Shift")
        self.click(stage, name)
        self.page.keyboard.up("Shift")

    def fold(self, stage, module):
        self.click(stage, module, x=10)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.rest()

    def search(self, text):
        self.root.get_by_label("Search").fill(text)
        self.press("Enter")

    def button(self, name):
        return self.root.get_by_role("button", name=name, exact=True)

    def menu(self, name, entry):
        self.button(name).click()
        self.root.get_by_role("button", name=entry).click()
        self.rest()

    def tab(self, name):
        self.root.get_by_role("tab", name=name).click()

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=4)
        self.page.mouse.up()
        self.rest()

    def download(self, entry, folder):
        with self.page.expect_download() as started:
            self.menu("Download", entry)
        path = folder / started.value.suggested_filename
        started.value.save_as(path)
        return path

    def color_at(self, x, y):
        self.rest()
        shot = self.page.screenshot(clip={"x": x, "y": y, "width": 1, "height": 1})
        return Image.open(io.BytesIO(shot)).convert("RGB").getpixel((0, 0))

    def picture_of(self, locator):
        self.rest()
        return Image.open(io.BytesIO(locator.screenshot())).convert("RGB")

    def written(self, action):
        """The texts that the canvas draws in answer to an action."""
        self.rest()
        self.page.evaluate(
            """() => {
              window.written = [];
              const fillText = (window.plainFillText ??= CanvasRenderingContext2D.prototype.fillText);
              CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
                written.push(text);
                fillText.call(this, text, ...rest);
              };
            }"""
        )
        action()
        self.rest()
        return self.page.evaluate("written")

    def fill_of(self, stage, name):
        box = self.boxes(stage)[name]
        return self.color_at(box["x"] + 5, box["y"] + box["height"] / 2)


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def words(*parts):
    """A pattern for these texts in this order."""
    return re.compile(".*".join(map(re.escape, parts)), re.DOTALL)

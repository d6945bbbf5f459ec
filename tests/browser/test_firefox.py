"""The saved page in Firefox."""

import base64
import io

from driving import until
from firefox import firefox
from PIL import Image

import stagemap

ENTER, ESCAPE = "\ue007", "\ue00c"


def test_the_page_draws_selects_searches_and_shows_its_source(tmp_path):
    stagemap.example("precisions").to_html(page := tmp_path / "page.html")
    with firefox(tmp_path) as browser:

        def boxes(stage, which=""):
            found = browser.find(f'[aria-busy=false] [aria-label="Graph of {stage}"] > {which or "*"}')
            return {box["title"]: box for box in found}

        browser.open(page)
        until(lambda: browser.find("[data-stagemap-ready]"))
        conv = until(lambda: boxes("pytorch"))["conv2d"]
        picture = Image.open(io.BytesIO(base64.b64decode(browser.screenshot()))).convert("RGB")
        red, _, blue = picture.getpixel((conv["x"] + 5, conv["y"] + conv["height"] / 2))
        assert red > blue + 40  # the canvas shows it in the colour of its time

        browser.click(conv)
        (layer,) = until(lambda: boxes("fp32", "[aria-current=true]")).values()
        assert layer["y"] == conv["y"]

        browser.type(f"/separable gelu{ENTER}{ESCAPE}")
        until(lambda: browser.find("[aria-label=Details] h2")[0]["text"] == "gelu")
        browser.click(next(tab for tab in browser.find("[role=tab]") if tab["text"] == "Source"))
        (line,) = until(lambda: browser.find("[aria-label=Source] [aria-current=true]"))
        assert "self.act" in line["text"] and "µs" in line["text"]
        assert browser.errors == []

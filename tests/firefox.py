"""Drives a stock Firefox over WebDriver BiDi. Playwright can drive only its own patched build."""

import itertools
import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager, suppress

import psutil
import pytest
import websocket
from driving import PATIENCE_S, until

# No name resolves, so the browser's own services reach nobody.
PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "ui.prefersReducedMotion": 1,
}


class Firefox:
    def __init__(self, address):
        self._socket = websocket.create_connection(
            f"{address}/session", timeout=PATIENCE_S, suppress_origin=True, http_no_proxy=["127.0.0.1"]
        )
        self._ids = itertools.count()
        self.errors = []
        self._ask("session.new", capabilities={})
        self._ask("session.subscribe", events=["log.entryAdded"])
        self._context = self._ask("browsingContext.getTree")["contexts"][0]["context"]
        self._ask(
            "browsingContext.setViewport", context=self._context, viewport={"width": 1400, "height": 900}
        )

    def _ask(self, method, **params):
        number = next(self._ids)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv())).get("id") != number:
            if message["params"].get("level") == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def open(self, path):
        self._ask("browsingContext.navigate", context=self._context, url=path.as_uri(), wait="complete")

    def find(self, selector):
        """The text, the title and the place of each element of the view that matches."""
        script = f"""JSON.stringify([...document.getElementById("stagemap").shadowRoot
            .querySelectorAll({json.dumps(selector)})].map((one) => (
                {{text: one.textContent, title: one.title, ...one.getBoundingClientRect().toJSON()}})))"""
        target = {"context": self._context}
        answer = self._ask("script.evaluate", expression=script, target=target, awaitPromise=False)
        return json.loads(answer["result"]["value"])

    def click(self, element):
        x, y = round(element["x"] + element["width"] / 2), round(element["y"] + element["height"] / 2)
        steps = [{"type": "pointerMove", "x": x, "y": y}]
        self._act("pointer", steps + [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")])

    def type(self, keys):
        self._act("key", [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")])

    def screenshot(self):
        """A PNG in base 64."""
        return self._ask("browsingContext.captureScreenshot", context=self._context)["data"]

    def _act(self, device, steps):
        actions = [{"type": device, "id": device, "actions": steps}]
        self._ask("input.performActions", context=self._context, actions=actions)


@contextmanager
def firefox(folder):
    names = filter(None, (os.environ.get("STAGEMAP_FIREFOX"), "firefox-esr", "firefox"))
    executable = next(filter(None, map(shutil.which, names)), None)
    if not executable:
        pytest.skip("no Firefox is on PATH, or named in STAGEMAP_FIREFOX")
    (profile := folder / "profile").mkdir()
    settings = (f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(settings))
    log = folder / "firefox.log"
    with log.open("w") as output:
        process = psutil.Popen(
            [executable, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0"],
            env=os.environ | {"HOME": str(folder)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        yield Firefox(until(lambda: re.search(r"ws://127\.0\.0\.1:\d+", log.read_text()))[0])
    finally:
        for own in (*process.children(recursive=True), process):
            with suppress(psutil.NoSuchProcess):
                own.kill()
        process.wait()

"""The main road in Firefox. Playwright cannot drive a stock build, so this speaks WebDriver BiDi to it."""

import json
import re
import shutil
import subprocess
from itertools import count

import psutil
import pytest
from websockets.sync.client import connect


class Firefox:
    def __init__(self, socket, eventually):
        self._socket, self._ids, self._eventually = socket, count(), eventually
        self.errors = []
        self._send("session.new", capabilities={})
        self._send("session.subscribe", events=["log.entryAdded"])
        self._tab = self._send("browsingContext.getTree")["contexts"][0]["context"]

    def _send(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(60)))["type"] == "event":
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def open(self, url):
        self._send("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    def back(self):
        self._send("browsingContext.traverseHistory", context=self._tab, delta=-1)

    def find(self, selector, text=""):
        """Waits for it, and scrolls to it."""
        expression = f"""{{
            const all = document.querySelectorAll({json.dumps(f"main:not([inert]) {selector}")});
            const found = [...all].find(node => node.textContent.includes({json.dumps(text)}));
            found?.scrollIntoView({{ block: "center" }});
            found }}"""
        options = {"expression": expression, "target": {"context": self._tab}, "awaitPromise": False}
        found = self._eventually(lambda: self._send("script.evaluate", **options)["result"].get("sharedId"))
        return {"sharedId": found}

    def click(self, selector, text=""):
        origin = {"type": "element", "element": self.find(selector, text)}
        steps = [{"type": "pointerMove", "x": 0, "y": 0, "origin": origin}]
        steps += [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        mouse = {"type": "pointer", "id": "mouse", "actions": steps}
        self._send("input.performActions", context=self._tab, actions=[mouse])

    def choose(self, path):
        self._send("input.setFiles", context=self._tab, element=self.find("[type=file]"), files=[str(path)])


@pytest.fixture
def firefox(tmp_path, eventually):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if not program:
        pytest.skip("There is no firefox-esr or firefox on PATH.")
    profile, log = tmp_path / "profile", tmp_path / "firefox.log"
    profile.mkdir()
    settings = {
        "browser.download.folderList": 2,
        "browser.download.dir": str(tmp_path),
        "network.proxy.type": 0,
    }
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in settings.items()]
    (profile / "user.js").write_text("".join(lines))
    with log.open("w") as file:
        command = [program, "--headless", "--remote-debugging-port=0", "--profile", profile]
        process = psutil.Popen(command, stdout=file, stderr=subprocess.STDOUT)
    try:
        address = eventually(lambda: re.search(r"ws://\S+(?=\n)", log.read_text()))[0]
        with connect(f"{address}/session", proxy=None) as socket:
            yield Firefox(socket, eventually)
    finally:
        process.terminate()
        process.wait(30)


def test_a_file_is_trained_on_tried_and_scored(server, firefox, iris, tmp_path, eventually):
    iris.to_csv(path := tmp_path / "in-firefox.csv", index=False)
    firefox.open(server.url)
    firefox.choose(path)
    firefox.click("[aria-label='Use sepal_width']")
    firefox.click("button", "Train")
    firefox.find("h1", "in-firefox@1")
    firefox.find("[aria-label='Confusion matrix'] .hm")
    firefox.back()
    firefox.find("[aria-label='Use sepal_width']:not(:checked)")

    firefox.open(f"{server.url}/#/models/in-firefox")
    firefox.click("a", "Try a prediction")
    firefox.click("button", "Predict")
    firefox.find(".verdict", "versicolor")
    firefox.click("a", "Score a file")
    firefox.choose(path)
    firefox.click("button", "Download CSV")
    scored = tmp_path / "in-firefox-scored.csv"
    eventually(lambda: scored.exists() and len(scored.read_text().splitlines()) == 1 + len(iris))
    assert firefox.errors == []

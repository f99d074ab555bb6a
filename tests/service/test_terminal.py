"""The command on a real pseudo-terminal."""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pexpect
import psutil
import pytest

BAR = r"\d+%\|"
ENDLESS = "--target y --search grid --cells none --loss hinge --grid-size 30 --folds 50 --tol 1e-9"


@pytest.fixture
def terminal(tmp_path):
    children = []

    def start(words):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("CELLSVM_")}
        children.append(
            pexpect.spawn(
                str(Path(sys.executable).with_name("cellsvm")),
                words.split(),
                cwd=tmp_path,
                env=environment,
                encoding="utf-8",
                timeout=280,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        )
        return children[-1]

    random = np.random.default_rng(0)
    noise = (
        pd.DataFrame(random.normal(size=(4000, 6))).add_prefix("x").assign(y=random.choice(["a", "b"], 4000))
    )
    noise.to_csv(tmp_path / "noise.csv", index=False)
    yield start
    for child in children:
        child.close(force=True)


def interrupt(child):
    child.sendintr()
    child.expect(pexpect.EOF, timeout=60)
    child.close()
    assert child.signalstatus == signal.SIGINT and "Traceback" not in child.before, child.before
    return child.before


def test_ctrl_c_stops_local_training_and_leaves_the_old_model(terminal, tmp_path):
    (tmp_path / "model").write_text("an older model")
    child = terminal(f"train noise.csv -o model {ENDLESS}")
    child.expect(BAR)
    interrupt(child)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "noise.csv"]
    assert (tmp_path / "model").read_text() == "an older model"


def test_ctrl_c_cancels_the_job_in_the_service(terminal, server):
    child = terminal(f"train noise.csv --url {server.url} {ENDLESS}")
    child.expect(BAR)
    said, job = interrupt(child), server.http.get("/jobs?limit=1").json()["items"][0]
    assert job["status"] == "cancelled" and f"{job['id']}: cancelled" in said


def test_ctrl_c_between_the_upload_and_its_answer_still_cancels(terminal, server, eventually):
    api = server.child("cellsvm_service")
    api.suspend()
    try:
        child = terminal(f"train noise.csv --name hasty --url {server.url} {ENDLESS}")
        command = psutil.Process(child.pid)
        eventually(lambda: any(file.position for file in command.open_files() if "noise" in file.path))
        child.sendintr()
        child.expect("Cancelling")
    finally:
        api.resume()
    child.expect(": cancelled")
    job = server.http.get("/jobs?limit=1").json()["items"][0]
    assert (job["name"], job["status"]) == ("hasty", "cancelled")


def test_names_and_labels_never_act_on_the_terminal(terminal, server, tmp_path):
    bold, reverse, csi = "\x1b[1m", "\u202e", "\x9b"
    labels = [f"a{bold}b", f"c{reverse}{csi}d"] * 15
    frame = pd.DataFrame({f"x{bold}": [0, 1] * 15, f"y{reverse}": labels})
    frame.to_csv(tmp_path / "marked.csv", index=False)
    server.train(frame, target=frame.columns[1], name="marked")

    def shown(words):
        child = terminal(f"{words} --url {server.url}")
        child.expect(pexpect.EOF)
        assert "\\u" in child.before or "\\x" in child.before, child.before
        assert not any(mark in child.before for mark in (bold, reverse, csi)), child.before
        return child.before

    for words in ("models show marked", "predict marked marked.csv", "train marked.csv --target z"):
        shown(words)
    assert json.loads(shown("predict marked marked.csv --json"))["predictions"] == labels

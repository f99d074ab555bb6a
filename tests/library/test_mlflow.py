"""Runs the manual's recipe. MLflow is no dependency, so this is skipped unless it has been installed."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
from sklearn.datasets import load_wine

PAGE = (Path(__file__).parents[2] / "docs/lifecycle.md").read_text()


def test_an_estimator_is_logged_to_mlflow_and_served_from_it(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    pytest.importorskip("mlflow")
    logging, serving = re.findall(r"```\w+\n(.*?)```", PAGE.partition("## MLflow")[2], re.S)
    X, y = load_wine(return_X_y=True, as_frame=True)
    exec(logging, names := {"X": X, "y": y})

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    server = subprocess.Popen(serving.replace("5000", port).split(), start_new_session=True)
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=100) as http:
            while server.poll() is None:
                try:
                    answer = http.post("/invocations", json={"dataframe_records": X.to_dict("records")})
                    break
                except httpx.ConnectError:
                    time.sleep(0.2)
        assert server.poll() is None and answer.json()["predictions"] == names["model"].predict(X).tolist()
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()

"""Starts each server on a free port of this machine, and stops it again."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np

from benchmarks.data import Array
from cellsvm_worker.compiling import compile_everything

START_SECONDS = 300
# Run by MLServer's own Python, whose scikit-learn must be the one that reads the pickle.
FIT_SVC = """
import sys, joblib, numpy, sklearn.svm
rows = numpy.load("rows.npz")
model = sklearn.svm.SVC(C=float(sys.argv[1]), gamma=float(sys.argv[2])).fit(rows["X"], rows["y"])
joblib.dump(model, "model.joblib")
print(len(model.support_))
"""


@contextmanager
def cellsvm_service(folder: Path) -> Iterator[str]:
    """With default settings."""
    compile_everything()
    port = _free_port()
    command = [
        Path(sys.executable).with_name("cellsvm"),
        "serve",
        "--port",
        port,
        "--data-dir",
        folder / "data",
    ]
    with _running(command, folder / "cellsvm.log", url := f"http://127.0.0.1:{port}", "/readyz"):
        yield url


@contextmanager
def mlserver(
    venv: Path, folder: Path, X: Array, y: Array, C: float, gamma: float
) -> Iterator[tuple[str, int]]:
    """Serves an SVC named `svc`, with no worker processes, metrics, log or gzip. Also gives its vectors."""
    np.savez(folder / "rows.npz", X=X, y=y)
    fit = [venv / "bin/python", "-c", FIT_SVC, str(C), str(gamma)]
    vectors = int(subprocess.run(fit, cwd=folder, capture_output=True, check=True).stdout)
    port = _free_port()
    settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": _free_port(), "debug": False}
    settings |= {"parallel_workers": 0, "metrics_endpoint": None, "gzip_enabled": False}
    model = {"name": "svc", "implementation": "mlserver_sklearn.SKLearnModel"}
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "model-settings.json").write_text(json.dumps(model | {"parameters": {"uri": "model.joblib"}}))
    url = f"http://127.0.0.1:{port}"
    with _running(
        [venv / "bin/mlserver", "start", folder], folder / "mlserver.log", url, "/v2/models/svc/ready"
    ):
        yield url, vectors


@contextmanager
def _running(command: list[object], log: Path, url: str, ready_path: str) -> Iterator[None]:
    unset = ("CELLSVM_", "OPENBLAS_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(unset)}
    with log.open("w") as file:
        process = subprocess.Popen(
            list(map(str, command)), stdout=file, stderr=file, env=environment, cwd=log.parent
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _answers(url + ready_path):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
            time.sleep(0.2)
        yield
    finally:
        process.terminate()
        process.wait()


def _answers(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).is_success
    return False


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]

"""A real `cellsvm serve`, with what the benchmarks ask of it."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import pandas as pd
import psutil

from cellsvm.table.content import chunks_of
from cellsvm_worker.compiling import compile_everything

COMMAND = str(Path(sys.executable).with_name("cellsvm"))
KINDS = {"cellsvm_service": "API", "cellsvm_worker$": "worker", "compiling$": "compiler", "-server": "Redis"}

Stages = dict[str, list[float]]


@dataclass(frozen=True)
class Service:
    http: httpx.Client
    process: psutil.Process
    folder: Path
    url: str

    def call(self, method: str, path: str, **request: Any) -> Any:
        response = self.http.request(method, path, **request)
        if not response.is_success:
            raise RuntimeError(f"{method} {path}: {response.text}")
        return response.json() if response.content else None

    def upload(self, file: Path) -> str:
        with file.open("rb") as content:
            return str(self.call("POST", "/datasets", content=chunks_of(content))["id"])

    def run(self, path: str = "/jobs", **request: Any) -> tuple[dict[str, Any], float]:
        """A job that has succeeded, and the seconds since it was sent."""
        started = time.perf_counter()
        job = self.ended(self.call("POST", path, params={"wait": 600}, **request))
        return job, time.perf_counter() - started

    def ended(self, job: dict[str, Any]) -> dict[str, Any]:
        while not job["finished"]:
            job = self.call("GET", f"/jobs/{job['id']}", params={"wait": 600})
        if job["status"] != "succeeded":
            raise RuntimeError(f"{job['id']} {job['status']}: {job['error']}")
        return job

    def error_of(self, model: str, test: pd.DataFrame) -> float:
        answer = self.call("POST", f"/models/{model}/predict", content=test.to_parquet())
        return float(np.mean(np.array(answer["predictions"]) != test["y"]))

    def processes(self) -> list[tuple[str, psutil.Process]]:
        found = []
        for child in self.process.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                line = " ".join(child.cmdline())
                found += [(kind, child) for pattern, kind in KINDS.items() if re.search(pattern, line)]
        return found

    def peak_mb(self) -> dict[str, float]:
        """The most that one process of each kind has ever held. Only Linux keeps that figure."""
        peaks: dict[str, float] = {}
        for kind, process in self.processes():
            found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peaks[kind] = max(peaks.get(kind, 0), int(found[1]) * 1024 / 1e6 if found else 0)
        return peaks

    def staged(self, spec: dict[str, Any]) -> tuple[dict[str, Any], float, Stages]:
        """As `run`, with the CPU seconds of the API's check and of each task, which load does not stretch."""
        api = next(process for kind, process in self.processes() if kind == "API")
        started, used = time.perf_counter(), sum(api.cpu_times()[:2])
        job = self.call("POST", "/jobs", json=spec)
        stages = {"check": [sum(api.cpu_times()[:2]) - used]}
        job, seconds = self.ended(job), time.perf_counter() - started
        while f"{job['id']} ran finish" not in (log := (self.folder / "log").read_text()):
            time.sleep(0.05)
        for line in log.splitlines():
            if '"task"' in line and (event := json.loads(line))["job_id"] == job["id"]:
                stages.setdefault(event["task"].partition("_")[0], []).append(event["cpu_seconds"])
        return job, seconds, stages


@contextmanager
def serving(workers: int, *flags: str, is_cold: bool = False) -> Iterator[Service]:
    """Ready, and warm unless its compile cache is to be empty. The temporary folder must be on a disk."""
    if not is_cold:
        compile_everything()
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("CELLSVM_", "OPENBLAS_"))
    }
    with TemporaryDirectory(prefix="cellsvm-bench-") as name, (log := Path(name) / "log").open("w") as file:
        command = [COMMAND, "serve", "--port", "0", "--data-dir", name]
        command += ["--workers", str(workers), "--log-level", "debug", *flags]
        environment |= {"NUMBA_CACHE_DIR": f"{name}/compiled"} if is_cold else {}
        process = subprocess.Popen(command, stdout=file, stderr=file, env=environment)
        try:
            while not (found := re.search(r"serving at (\S+)", log.read_text())):
                if process.poll() is not None:
                    raise RuntimeError(f"The service did not start:\n{log.read_text()}")
                time.sleep(0.1)
            with httpx.Client(base_url=f"{found[1]}/api/v1", timeout=None, trust_env=False) as http:
                service = Service(http, psutil.Process(process.pid), Path(name), found[1])
                while len(service.call("GET", "/workers")["items"]) < workers:
                    time.sleep(0.1)
                yield service
        finally:
            process.terminate()
            process.wait()

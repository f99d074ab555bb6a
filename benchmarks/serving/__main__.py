"""Time one API process against MLServer, and print Markdown tables."""

import shutil
import time
from argparse import ArgumentParser
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.svm import SVC

from benchmarks.data import Array, load_split
from benchmarks.markdown import header, line, yes
from benchmarks.runner import cpu_model
from benchmarks.serving.calls import as_arrow, as_binary_tensor, as_csv, as_other_json, as_rows, as_tensor
from benchmarks.serving.load import Call, measure, under_load
from benchmarks.serving.servers import cellsvm_service, mlserver
from cellsvm import Classifier, Regressor
from cellsvm.model import Model

TRAINING_ROWS, C, GAMMA = 4750, 10.0, 0.1  # which gives the SVC about 1600 support vectors
OTHER_ROWS, CELL_ROWS = 1600, 20_000  # least squares keeps every row
BATCH_ROWS, LARGE_BATCH_ROWS = 10_000, 300_000
DECIMALS = 5
PARTS = ("one-row", "batches", "stalls")


@dataclass(frozen=True)
class Bench:
    folder: Path
    url: str
    peer_url: str
    seconds: int
    model: Model
    svc: SVC  # as MLServer holds it
    frame: pd.DataFrame  # BATCH_ROWS of them

    @property
    def rows(self) -> Array:
        return np.ascontiguousarray(self.frame)

    def of_peer(self, rows: Array) -> Call:
        return as_tensor(self.peer_url, "svc", rows, "predict")

    def of_both_routes(self, rows: Array) -> dict[str, Call]:
        return {
            "`/predict`": as_rows(self.url, "magic", rows),
            "`/v2`": as_tensor(self.url, "magic", rows, "predictions"),
        }


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.serving", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds magic, bank-marketing, diamonds and covtype")
    parser.add_argument("--mlserver", type=Path, required=True, metavar="VENV", help="where it is installed")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seconds", type=int, default=2, help="of each measurement")
    arguments = parser.parse_args()
    if not shutil.which("wrk"):
        parser.error("wrk is not on PATH.")
    split = load_split(arguments.folder, "magic", TRAINING_ROWS, "given")
    X, test = (
        ((frame - split.X.mean()) / split.X.std()).round(DECIMALS) for frame in (split.X, split.X_test)
    )
    y, truth = (1 * (labels == split.y[0]) for labels in (split.y, split.y_test))
    options = {"loss": "hinge", "kernel": "gaussian", "scaling": "none", "cells": "none", "refit": "full"}
    ours = Classifier(C=C, gamma=GAMMA, **options).fit(X, y)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory()))
        peer_url, vectors = stack.enter_context(
            mlserver(arguments.mlserver.absolute(), scratch, X, y, C, GAMMA)
        )
        url = stack.enter_context(cellsvm_service(scratch))
        _upload(url, "magic", ours.model_)
        batch = test.sample(BATCH_ROWS, replace=True, random_state=0)
        svc = SVC(C=C, gamma=GAMMA).fit(X.to_numpy(), y)
        bench = Bench(arguments.folder, url, peer_url, arguments.seconds, ours.model_, svc, batch)
        answers = as_rows(url, "magic", np.ascontiguousarray(test)).once().json()["predictions"]
        peers = bench.of_peer(test.to_numpy()).once().json()["outputs"][0]["data"]
        print(f"{cpu_model()}.\n\n{header('server', 'support vectors', 'test error over HTTP, %')}")
        print(line("MLServer", vectors, 100 * np.mean(peers != truth)))
        print(line("cellsvm", ours.report_.summary.support_vectors, 100 * np.mean(answers != truth)))
        for name, part in zip(PARTS, (one_row, batches, stalls), strict=True):
            if name in arguments.only:
                part(bench)


def one_row(bench: Bench) -> None:
    def timed(call: Call) -> tuple[float, float]:
        return measure(call, 16, bench.seconds).per_second, measure(call, 1, bench.seconds).median_ms

    columns = "requests/s, 16 connections", "median ms, one connection"
    print("\n" + header("one row", *columns, "rate / MLServer's", "latency / MLServer's", "5x and 1/3"))
    peer_rate, peer_ms = timed(bench.of_peer(bench.rows[:1]))
    print(line("MLServer", round(peer_rate), peer_ms, "", "", ""))
    ours = {name: timed(call) for name, call in bench.of_both_routes(bench.rows[:1]).items()}
    for name, (rate, ms) in ours.items():
        is_met = rate >= 5 * peer_rate and 3 * ms <= peer_ms
        print(line(name, round(rate), ms, rate / peer_rate, ms / peer_ms, yes(is_met)))

    bank = _default_model(bench, "bank-marketing", Classifier(), OTHER_ROWS)
    diamond = _default_model(bench, "diamonds", Regressor(cell_size=OTHER_ROWS), CELL_ROWS)
    others = {
        "numbers, with probabilities": as_rows(bench.url, "magic", bench.rows[:1], "?outputs=probabilities"),
        "a record of 16 columns, 9 of them text": as_rows(bench.url, "bank-marketing", bank),
        "a record for a regressor in cells": as_rows(bench.url, "diamonds", diamond),
    }
    print("\n" + header("one row to `/predict`", *columns, "time / a numeric row's, at each"))
    plain_rate, plain_ms = ours["`/predict`"]
    for name, call in others.items():
        rate, ms = timed(call)
        print(line(name, round(rate), ms, f"{plain_rate / rate:.2f}; {ms / plain_ms:.2f}"))


def batches(bench: Bench) -> None:
    def rate(call: Call, connections: int, rows: int = BATCH_ROWS) -> int:
        return round(rows * measure(call, connections, bench.seconds).per_second)

    def library_rate(rows: Any, model: Model | SVC = bench.model) -> int:
        started, count = time.perf_counter(), 0
        while (seconds := time.perf_counter() - started) < bench.seconds:
            model.predict(rows)
            count += len(rows)
        return round(count / seconds)

    def show(name: str, served: int, alone: int) -> None:
        """`alone` is the rate of the model in this process. The rest of the time is the server's own."""
        print(line(name, served, served / peer, alone, f"{served / alone:.0%}", 1e6 / served - 1e6 / alone))

    columns = "rows/s", "/ MLServer's", "the model alone", "its share of the time", "the rest, µs a row"
    print("\n" + header(f"JSON batches of {BATCH_ROWS:,}, one connection", *columns))
    # So few of these fit in a run that the one cut off at its end would count against the peer.
    peer = round(BATCH_ROWS * 1000 / measure(bench.of_peer(bench.rows), 1, bench.seconds).median_ms)
    show("MLServer", peer, library_rate(bench.rows, bench.svc))
    alone = library_rate(bench.rows)
    records = as_rows(bench.url, "magic", bench.frame.to_dict("records"))
    for name, call in (bench.of_both_routes(bench.rows) | {"`/predict`, records": records}).items():
        show(name, rate(call, 1), alone)
    show("CSV, for comparison", rate(as_csv(bench.url, "magic", bench.frame), 1), alone)

    columns = "rows", "the library's rows/s", "share of it, one connection", "four connections"
    print("\n" + header("batches", *columns))
    for count in (BATCH_ROWS, 10 * BATCH_ROWS):
        frame = bench.frame.sample(count, replace=True, random_state=0)
        table, matrix = pa.Table.from_pandas(frame, preserve_index=False), np.ascontiguousarray(frame)
        for name, rows, call in (
            ("Arrow", table, as_arrow(bench.url, "magic", table)),
            ("binary tensor", matrix, as_binary_tensor(bench.url, "magic", matrix)),
        ):
            here = library_rate(rows)
            print(line(name, count, here, rate(call, 1, count) / here, rate(call, 4, count) / here))


def stalls(bench: Bench) -> None:
    def show(name: str) -> None:
        load = measure(as_rows(bench.url, "magic", bench.rows[:1]), 1, bench.seconds)
        print(line(name, load.median_ms, load.p99_ms, load.longest_ms, yes(load.p99_ms < 10)))

    print("\n" + header("one row, beside", "median ms", "99th percentile", "longest", "under 10 ms"))
    show("nothing")
    large = bench.frame.sample(LARGE_BATCH_ROWS, replace=True, random_state=0)
    calls = {
        f"JSON to {name}": call for name, call in bench.of_both_routes(np.ascontiguousarray(large)).items()
    }
    calls |= as_other_json(bench.url, "magic", large)
    calls["CSV"] = as_csv(bench.url, "magic", large)
    calls["Arrow"] = as_arrow(bench.url, "magic", pa.Table.from_pandas(large, preserve_index=False))
    for name, call in calls.items():
        with under_load(call, 1, bench.seconds):
            show(f"batches of {len(call.body) / 1e6:.0f} MB, {name}")

    with httpx.Client(base_url=f"{bench.url}/api/v1", timeout=300, trust_env=False) as http:
        files = {"file": (bench.folder / "covtype.train.csv.gz").read_bytes()}
        form = {"target": "y", "config": '{"search": "grid"}'}
        path = f"/jobs/{http.post('/train', files=files, data=form).raise_for_status().json()['id']}"
        while http.get(path, params={"wait": 1}).json()["status"] == "queued":
            pass
        show("a job that trains on covtype")
        if (status := http.get(path).json()["status"]) != "running":
            raise RuntimeError(f"The job should still be running, but its status is {status}.")
        http.post(f"{path}/cancel")


def _default_model(bench: Bench, name: str, estimator: Any, rows: int) -> list[dict[str, Any]]:
    """Serves it under the set's name, and gives a test row."""
    split = load_split(bench.folder, name, rows, "given")
    _upload(bench.url, name, estimator.fit(split.X, split.y).model_)
    return split.X_test[:1].to_dict("records")


def _upload(url: str, name: str, model: Model) -> None:
    Call(f"{url}/api/v1/models?name={name}", model.to_bytes(), {}).once()


if __name__ == "__main__":
    main()

"""Time the SDK against raw HTTP calls, and new processes of the command. Prints Markdown tables."""

import io
import os
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.datasets import load_iris

from benchmarks.clients.features import features
from benchmarks.data import load_split
from benchmarks.markdown import header, line, yes
from benchmarks.runner import cpu_model
from benchmarks.scale.service import COMMAND
from benchmarks.serving.calls import as_arrow, as_rows
from benchmarks.serving.load import Call
from benchmarks.serving.servers import cellsvm_service
from cellsvm_client import Client

PARTS = ("sdk", "start", "memory", "features")
TRAINING_ROWS, BATCH_ROWS, FILE_ROWS = 2000, (10_000, 100_000), (500_000, 2_000_000)
# A child's peak memory starts from its parent's, so a small process stands between.
PEAK = (
    "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
)


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.clients", description=__doc__)
    parser.add_argument("folder", type=Path, help="of the data sets")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed copy has its bytecode
    print(f"{cpu_model()}.")
    for name, part in zip(PARTS, (sdk, start, memory, features), strict=True):
        if name in arguments.only:
            with TemporaryDirectory() as scratch:
                part(arguments.folder, Path(scratch))


def sdk(folder: Path, scratch: Path) -> None:
    """The raw call sends a body that is already encoded, and does not decode its answer."""

    def raw(call: Call) -> None:
        http.post(call.url, content=call.body, headers=call.headers).raise_for_status()

    with (
        cellsvm_service(scratch) as url,
        Client(url, progress=False) as client,
        httpx.Client(trust_env=False, timeout=600) as http,
    ):
        print("\n" + header("set", "rows", "given as", "raw ms", "SDK ms", "SDK / raw", "within 1.3x"))
        for name in ("magic", "bank-marketing"):
            split = load_split(folder, name, TRAINING_ROWS, "given")
            model = client.train(split.X, split.y).wait()
            for count in (1, *BATCH_ROWS):
                frame = split.X_test.sample(count, replace=True, random_state=0)
                arrow = as_arrow(url, model.id, pa.Table.from_pandas(frame, preserve_index=False))
                kinds: dict[str, Any] = {"pandas": (frame, arrow), "polars": (pl.from_pandas(frame), arrow)}
                if (array := np.ascontiguousarray(frame)).dtype != object:
                    np.save(file := io.BytesIO(), array)
                    kinds["array"] = array, Call(arrow.url, file.getvalue(), arrow.headers)
                if count < BATCH_ROWS[-1]:
                    kinds["dicts"] = (records := frame.to_dict("records")), as_rows(url, model.id, records)
                for kind, (rows, call) in kinds.items():
                    bare, ours = _in_turn(partial(raw, call), partial(model.predict, rows))
                    verdict = yes(ours <= 1.3 * bare) if count > 1 else ""
                    print(line(name, count, kind, 1000 * bare, 1000 * ours, ours / bare, verdict), flush=True)


def start(_: Path, scratch: Path) -> None:
    iris = load_iris(as_frame=True)
    iris.frame.to_csv(scratch / "iris.csv", index=False)
    np.savez(scratch / "iris.npz", X=iris.data, y=iris.target)
    python = [sys.executable, "-c"]
    opening = "import numpy, cellsvm; iris = numpy.load('iris.npz'); cellsvm."
    runs = {
        **{f"cellsvm {words}--help": 0.3 for words in ("", "train ", "models ", "serve ")},
        "cellsvm train iris.csv --target target -o model": 2.5,
        "cellsvm predict model iris.csv": None,
    }
    commands = {f"`{words}`": ([COMMAND, *words.split()[1:]], limit) for words, limit in runs.items()}
    commands["`Classifier().fit`"] = [*python, opening + "Classifier().fit(**iris)"], 2.5
    commands["`load(...).predict`"] = [*python, opening + "load('model').predict(iris['X'])"], None
    print("\n" + header("a new process", "seconds", "target", "met"))
    for name, (command, limit) in commands.items():
        (seconds,) = _in_turn(partial(subprocess.run, command, cwd=scratch, check=True, capture_output=True))
        print(line(name, seconds, limit or "", yes(seconds <= limit) if limit else ""), flush=True)


def memory(folder: Path, scratch: Path) -> None:
    split = load_split(folder, "magic", TRAINING_ROWS, "given")
    pd.DataFrame(split.X).assign(y=split.y).to_csv(scratch / "training.csv", index=False)
    run = partial(subprocess.run, cwd=scratch, check=True, capture_output=True)
    run([COMMAND, "train", "training.csv", "--target", "y", "-o", "model"])
    rows = split.X_test.sample(BATCH_ROWS[0], replace=True, random_state=0)
    names, _, lines = rows.to_csv(index=False).partition("\n")
    print("\n" + header("`cellsvm predict`, rows", "file MB", "seconds", "peak MB"))
    for count in FILE_ROWS:
        size = (scratch / "rows.csv").write_text(f"{names}\n{lines * (count // len(rows))}")
        started = time.perf_counter()
        peak = int(
            run([sys.executable, "-c", PEAK, COMMAND, "predict", "model", "rows.csv", "-o", "out.csv"]).stdout
        )
        print(line(count, size // 10**6, time.perf_counter() - started, peak // 1000), flush=True)


def _in_turn(*calls: Callable[[], object]) -> list[float]:
    """Median seconds, after a round of warming up, over three rounds or half a second."""
    rounds: list[list[float]] = []
    while len(rounds) < 4 or sum(map(sum, rounds[1:])) < 0.5:
        rounds.append([])
        for call in calls:
            started = time.perf_counter()
            call()
            rounds[-1].append(time.perf_counter() - started)
    return [median(times) for times in zip(*rounds[1:], strict=True)]


if __name__ == "__main__":
    main()

"""Time jobs through a real service, and print Markdown tables."""

import statistics
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris

from benchmarks.data import MAX_TEST_ROWS, TARGET
from benchmarks.markdown import header, line
from benchmarks.runner import cpu_model
from benchmarks.scale.generated import generate, write_generated
from benchmarks.scale.service import Service, Stages, serving
from cellsvm import Classifier
from cellsvm.table import read_table
from cellsvm.training import train
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles

IRIS_JOBS = 20
COLD_ROWS = 2000
FLEET = 100


def workers(arguments: Namespace) -> None:
    """From POST /jobs on a stored data set to the served model, against the library on a table in memory."""
    file = arguments.folder / f"{arguments.set}.train.csv.gz"
    test = pd.read_csv(arguments.folder / f"{arguments.set}.test.csv.gz")[:MAX_TEST_ROWS]
    results, tasks = {}, {}
    fleets = {
        "1 worker of one thread": (1, "--threads", "1"),
        "2 workers of one thread": (2, "--threads", "1"),
        "2 workers that share the cores": (2,),
    }
    for name, fleet in fleets.items():
        with serving(*fleet) as service:
            spec = {"dataset": service.upload(file), "target": TARGET}
            runs = (service.staged(spec) for _ in range(arguments.repeats))
            job, seconds, tasks[name] = min(runs, key=lambda run: run[1])
            results[name] = seconds, service.error_of(job["model"], test)
    text, frame = read_table(file), pd.read_csv(file)
    X, y = frame.drop(columns=TARGET), frame[TARGET]
    fits = {
        "library, 2 threads, the file's text": lambda: train(text, Roles(target=TARGET), Config(n_jobs=2)),
        "library, 2 threads, a frame of numbers": lambda: Classifier(n_jobs=2).fit(X, y).model_,
    }
    Classifier(cell_size=500).fit(X[:5000], y[:5000])
    for name, fit in fits.items():
        timed = [(-time.perf_counter(), fit(), time.perf_counter()) for _ in range(arguments.repeats)]
        answer = timed[0][1].predict(test)
        labels = np.array(answer.classes)[answer.predictions]
        results[name] = min(start + end for start, _, end in timed), float(np.mean(labels != test[TARGET]))
    two = results["2 workers of one thread"][0]
    print(
        header(f"{arguments.set}, {len(frame):,} rows", "seconds", "over two workers' seconds", "test error")
    )
    for name, (seconds, error) in results.items():
        print(line(name, seconds, seconds / two, error))
    _print_tasks("workers", tasks)


def growth(arguments: Namespace) -> None:
    """Each size on a new service of two one-thread workers, whose peaks cover every step."""
    test, tasks, first = generate(MAX_TEST_ROWS, 0).to_pandas(), {}, None
    steps = [
        "upload s",
        "train s",
        "over the first",
        "serve 20,000 s",
        "predict all s",
        "test error",
        "model MB",
    ]
    print(header("generated rows", *steps, "API MB", "worker MB", "Redis MB"))
    for rows in arguments.rows:
        with serving(2, "--threads", "1") as service:
            write_generated(file := service.folder / "rows.parquet", rows)
            uploading, dataset = _timed(service.upload, file)
            file.unlink()
            job, training, tasks[f"{rows:,}"] = service.staged({"dataset": dataset, "target": TARGET})
            answering, error = _timed(service.error_of, job["model"], test)
            scoring, _ = _timed(_score_all, service, dataset, job["model"])
            size = service.call("GET", f"/models/{job['model']}")["file_bytes"] / 1e6
            first, peaks = first or training, service.peak_mb()
            times = (uploading, training, training / first, answering, scoring)
            print(
                line(f"{rows:,}", *times, error, size, *(peaks[kind] for kind in ("API", "worker", "Redis"))),
                flush=True,
            )
    _print_tasks("rows", tasks)


def serial(arguments: Namespace) -> None:
    """Only the training of `growth`."""
    tasks = {}
    for rows in arguments.rows:
        with serving(2, "--threads", "1") as service:
            write_generated(file := service.folder / "rows.parquet", rows)
            tasks[f"{rows:,}"] = service.staged({"dataset": service.upload(file), "target": TARGET})[2]
    _print_tasks("rows", tasks)


def iris(arguments: Namespace) -> None:
    """From POST /train to the first prediction: alone, and while a large job holds the worker."""
    data = load_iris(as_frame=True).frame.rename(columns={"target": TARGET})
    request = {"files": {"file": data.to_csv(index=False).encode()}, "data": {"target": TARGET}}

    def once() -> float:
        started = time.perf_counter()
        job, _ = service.run("/train", **request)
        service.call("POST", f"/models/{job['model']}/predict", json={"rows": [[5.1, 3.5, 1.4, 0.2]]})
        return 1000 * (time.perf_counter() - started)

    print(header("iris, POST to first prediction", "first ms", "median ms", "slowest ms"))
    with serving(1) as service:
        times = [once() for _ in range(IRIS_JOBS)]
        print(line("idle worker", times[0], statistics.median(times), max(times)))
        write_generated(file := service.folder / "rows.parquet", 200_000)
        spec = {"dataset": service.upload(file), "target": TARGET, "config": {"search": "grid"}}
        large = service.call("POST", "/jobs", json=spec)
        while service.call("GET", f"/jobs/{large['id']}?wait=0.2")["stage"] != "fitting cells":
            pass
        times = [once() for _ in range(IRIS_JOBS)]
        print(line("worker on a large job's parts", times[0], statistics.median(times), max(times)))
        service.call("POST", f"/jobs/{large['id']}/cancel")


def cold(arguments: Namespace) -> None:
    """From launching the service with an empty compile cache, on a table of numbers and categories."""
    frame = pd.read_csv(arguments.folder / "bank-marketing.train.csv.gz").sample(COLD_ROWS, random_state=0)
    request = {"files": {"file": frame.to_csv(index=False).encode()}, "data": {"target": TARGET}}
    body = {"rows": frame.drop(columns=TARGET)[:1].to_dict("records")}
    print(header("from the launch until", "seconds", "CPU seconds of the worker", "of all processes"))
    started = time.perf_counter()
    with serving(1, is_cold=True) as service:

        def show(event: str) -> None:
            used = [(kind, sum(process.cpu_times()[:4])) for kind, process in service.processes()]
            own = next(seconds for kind, seconds in used if kind == "worker")
            print(line(event, time.perf_counter() - started, own, sum(seconds for _, seconds in used)))

        show("it is ready")
        path = f"/models/{service.run('/train', **request)[0]['model']}/predict"
        service.call("POST", path, json=body)
        show("the first prediction")
        slowest = 0.0
        while any(kind == "compiler" for kind, _ in service.processes()):
            slowest = max(slowest, _timed(lambda: service.call("POST", path, json=body))[0])
            time.sleep(0.1)
        show("everything is compiled")
        print(f"\nThe slowest prediction meanwhile took {1000 * slowest:.0f} ms.")


def faults(arguments: Namespace) -> None:
    """With default settings, two workers, and parts that take seconds."""
    with serving(2, "--threads", "1") as service:
        write_generated(file := service.folder / "rows.parquet", 200_000)
        config = {"search": "grid", "kernel": "gaussian", "loss": "hinge", "feature_weights": "none"}
        job = service.call(
            "POST", "/jobs", json={"dataset": service.upload(file), "target": TARGET, "config": config}
        )
        attempts = service.folder / "store/attempts" / job["id"]
        _seconds_until(lambda: len(list(attempts.glob("fit_*"))) >= 2)
        next(process for kind, process in service.processes() if kind == "worker").kill()
        rerun = _seconds_until(lambda: any(attempts.glob("fit_*.2")))
        time.sleep(1)  # until both are well into a part
        begun = len(list(attempts.iterdir()))
        started = time.perf_counter()
        service.call("POST", f"/jobs/{job['id']}/cancel")
        _seconds_until(lambda: len(list(attempts.iterdir())) <= begun - 2)  # each withdraws its attempt
        freed = time.perf_counter() - started
        print(header("event", "seconds"))
        print(line("from kill -9 of a worker until its part runs again", rerun))
        print(line("from cancel until both workers are free", freed))


def _seconds_until(condition: Callable[[], object]) -> float:
    started = time.perf_counter()
    while not condition():
        time.sleep(0.01)
    return time.perf_counter() - started


def _score_all(service: Service, dataset: str, model: str) -> None:
    job, _ = service.run(json={"kind": "predict", "dataset": dataset, "model": model})
    with service.http.stream("GET", f"/jobs/{job['id']}/result", headers={"Accept": "text/csv"}) as result:
        lines = sum(chunk.count(b"\n") for chunk in result.iter_bytes())
    if lines != job["rows"] + 1:
        raise RuntimeError(f"The result has {lines:,} lines for {job['rows']:,} rows.")


def _timed(work: Any, *arguments: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - started, result


def _print_tasks(what: str, runs: dict[str, Stages]) -> None:
    """A stage of one task is serial."""
    print("\n" + header(what, "stage", "tasks", "CPU seconds", "longest", "share"))
    totals = {name: sum(map(sum, stages.values())) for name, stages in runs.items()}
    for name, stages in runs.items():
        for stage, own in stages.items():
            print(line(name, stage, len(own), sum(own), max(own), f"{sum(own) / totals[name]:.1%}"))
    print("\n" + header(what, "CPU seconds", "serial", "serial share", f"so {FLEET} workers gain at most"))
    for name, stages in runs.items():
        alone = sum(own[0] for own in stages.values() if len(own) == 1)
        share = alone / totals[name]
        print(line(name, totals[name], alone, f"{share:.1%}", f"{1 / (share + (1 - share) / FLEET):.0f}x"))


def main() -> None:
    suites = {suite.__name__: suite for suite in (workers, growth, serial, iris, cold, faults)}
    parser = ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NAME.train.csv.gz and NAME.test.csv.gz")
    parser.add_argument(
        "--suite", nargs="+", choices=list(suites), default=[name for name in suites if name != "serial"]
    )
    parser.add_argument("--set", default="covtype", help="for `workers`: a set with classes")
    parser.add_argument("--repeats", type=int, default=2, help="for `workers`: the fastest counts")
    parser.add_argument(
        "--rows", type=int, nargs="+", default=[10**6, 10**7], help="for `growth` and `serial`"
    )
    arguments = parser.parse_args()
    print(cpu_model())
    for name in arguments.suite:
        print(f"\n## {name}\n")
        suites[name](arguments)


if __name__ == "__main__":
    main()

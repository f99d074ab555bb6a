"""Sparse data against LIBSVM, LIBLINEAR and scikit-learn's reader, on one thread."""

import ctypes
import gc
import gzip
import math
import os
import statistics
import time
import warnings
from argparse import ArgumentParser
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
from libsvm import svm, svmutil
from scipy.sparse import csr_matrix
from sklearn.datasets import load_svmlight_file, load_svmlight_files
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from benchmarks.markdown import header, line
from benchmarks.measure import BLAS_OVERRIDES
from benchmarks.runner import cpu_model
from cellsvm import Classifier, load
from cellsvm.table import read_table
from cellsvm.warmup import warm_up

LINEAR_SETS = ["reuters", "sms-spam", "a9a", "conll2000"]
GRID, FOLDS = [0.01, 0.1, 1.0, 10.0, 100.0], 5
POLYNOMIAL = {"kernel": "polynomial", "degree": 2, "gamma": 1.0, "coef0": 1.0, "C": 0.1, "folds": 1}
LIBSVM_OPTIONS = "-t 1 -d 2 -g 1 -r 1 -c 0.1 -m 2000 -q"
POLYNOMIAL_ROWS, DECODED_BY_LIBSVM = 50_000, 3000
FILE_BYTES = 100_000_000
REPEATS, REPEAT_UNDER_SECONDS = 3, 2.0


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    times: list[float] = []
    while len(times) < (REPEATS if times and times[0] < REPEAT_UNDER_SECONDS else 1):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return result, statistics.median(times)


@cache
def load_set(folder: Path, name: str) -> tuple[Any, ...]:
    X, y, X_test, y_test = load_svmlight_files(
        [folder / f"{name}.{part}.svm.gz" for part in ("train", "test")]
    )
    narrow = (csr_matrix((m.data, m.indices.astype("i"), m.indptr.astype("i")), m.shape) for m in (X, X_test))
    return *narrow, y.astype(int), y_test.astype(int)


def linear(folder: Path, rows: int | None) -> None:
    columns = (
        "seconds",
        "its seconds",
        "times faster",
        "error",
        "its error",
        "standard error of the difference",
    )
    print(f"\n## linear\n\n{header('set', 'rows', 'search', 'C', 'its C', *columns)}")
    for name in LINEAR_SETS:
        X, X_test, y, y_test = load_set(folder, name)
        X, y = X[:rows], y[:rows]
        fold = np.random.default_rng(0).permutation(len(y)) % FOLDS
        search = GridSearchCV(LinearSVC(), {"C": GRID}, cv=PredefinedSplit(fold))
        peer, its_seconds = timed(lambda: search.fit(X, y))  # noqa: B023
        its_misses = peer.predict(X_test) != y_test
        for way in ("race", "grid"):
            ours = Classifier(kernel="linear", C=GRID, search=way, n_jobs=1)
            _, seconds = timed(lambda: ours.fit(X, y, groups=fold))  # noqa: B023
            misses = ours.predict(X_test) != y_test
            noise = float(np.std(misses * 1.0 - its_misses) / len(misses) ** 0.5)
            costs, times = (ours.best_params_["C"], peer.best_params_["C"]), (seconds, its_seconds)
            errors = misses.mean(), its_misses.mean(), noise
            print(line(name, len(y), way, *costs, *times, its_seconds / seconds, *errors), flush=True)


def polynomial(folder: Path, rows: int | None) -> None:
    X, X_test, y, y_test = load_set(folder, "conll2000")
    X, y = X[: rows or POLYNOMIAL_ROWS], y[: rows or POLYNOMIAL_ROWS]
    problem = svm.svm_problem(y, X)
    theirs, its_seconds = timed(lambda: svmutil.svm_train(problem, LIBSVM_OPTIONS))
    with TemporaryDirectory() as scratch:
        path = Path(scratch) / "model"
        svmutil.svm_save_model(str(path), theirs)
        its_error = _decoding(path, X_test, y_test)
    columns = ("multiclass", "rows", "seconds", "its seconds", "times faster", "error", "its error")
    print(f"\n## training degree 2\n\n{header(*columns)}")
    for multiclass in ("auto", "ava"):
        ours = Classifier(**POLYNOMIAL, multiclass=multiclass, n_jobs=1)
        _, seconds = timed(lambda: ours.fit(X, y))  # noqa: B023
        error = (ours.predict(X_test) != y_test).mean()
        print(line(multiclass, len(y), seconds, its_seconds, its_seconds / seconds, error, its_error))


def _decoding(path: Path, X: Any, y: Any) -> float:
    """Returns the model's error on all the test rows, of which LIBSVM itself decodes only some."""
    theirs, ours = svmutil.svm_load_model(str(path)), load(path).set_params(n_jobs=1)
    some = np.random.default_rng(0).permutation(len(y))[:DECODED_BY_LIBSVM]
    nodes = [svm.gen_svm_nodearray((row.indices, row.data))[0] for row in X[some]]
    values = [(ctypes.c_double * math.comb(theirs.get_nr_class(), 2))() for _ in nodes]
    its_labels, its_seconds = timed(
        lambda: [svm.libsvm.svm_predict_values(theirs, *pair) for pair in zip(nodes, values, strict=True)]
    )
    difference = np.abs(ours.pairwise_decision_function(X[some]) - np.array(values)).max()
    labels, seconds = timed(lambda: ours.predict(X))
    objects = [[dict(zip((row.indices + 1).tolist(), row.data, strict=True))] for row in X[some]]
    _, singly = timed(lambda: [ours.model_.predict(row) for row in objects])
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        memory, its_memory = (
            fresh.submit(_held_megabytes, path, is_ours).result() for is_ours in (True, False)
        )
    columns = ("µs a row", "its µs", "times faster", "MB held", "its MB", "memory ratio", "other labels")
    print(f"\n## decoding {theirs.l:,} support vectors\n\n{header('rows', *columns, 'largest difference')}")
    its_micros, others = 1e6 * its_seconds / len(some), int((labels[some] != its_labels).sum())
    for way, micros in (("all at once", 1e6 * seconds / len(y)), ("one at a time", 1e6 * singly / len(some))):
        speed = micros, its_micros, its_micros / micros
        print(line(way, *speed, memory, its_memory, memory / its_memory, others, difference), flush=True)
    return float((labels != y).mean())


def _held_megabytes(path: Path, is_ours: bool) -> float:
    """By how much a warm process grows to load the model and predict with it. It needs glibc."""

    def resident() -> int:
        gc.collect()
        pa.default_memory_pool().release_unused()
        ctypes.CDLL(None).malloc_trim(0)
        return int(psutil.Process().memory_info().rss)

    def loaded() -> Any:
        model = load(path) if is_ours else svmutil.svm_load_model(str(path))
        model.predict([{1: 1.0}]) if is_ours else svmutil.svm_predict([], [{1: 1.0}], model, "-q")
        return model

    loaded()
    before, _kept = resident(), loaded()
    return (resident() - before) / 1e6


def reading(folder: Path, rows: int | None) -> None:
    print(f"\n## reading\n\n{header('repeated set', 'MB', 'rows', 'seconds', 'its seconds', 'times faster')}")
    for name in ("reuters", "conll2000"):
        text = gzip.decompress((folder / f"{name}.train.svm.gz").read_bytes())
        with TemporaryDirectory() as scratch:
            path = Path(scratch) / "rows.svm"
            size = path.write_bytes(text * math.ceil(FILE_BYTES / len(text)))
            table, seconds = timed(lambda: read_table(path))  # noqa: B023
            (matrix, _), its_seconds = timed(lambda: load_svmlight_file(path))  # noqa: B023
        assert np.array_equal(table["features"].combine_chunks().flatten().field("value"), matrix.data)
        print(line(name, size / 1e6, len(table), seconds, its_seconds, its_seconds / seconds), flush=True)


PARTS = {"reading": reading, "linear": linear, "polynomial": polynomial}


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.sparse", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NAME.train.svm.gz and NAME.test.svm.gz")
    parser.add_argument("--only", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--max-rows", type=int, metavar="N", help="train on the first N rows of any set")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    pa.set_cpu_count(1)
    warm_up(training=True)
    unset = [name for name in BLAS_OVERRIDES if name in os.environ]
    print(f"{cpu_model()}, one thread.{f' Unset {unset} for a fair run.' * bool(unset)}")
    with threadpool_limits(1):
        for name in arguments.only:
            PARTS[name](arguments.folder, arguments.max_rows)


if __name__ == "__main__":
    main()

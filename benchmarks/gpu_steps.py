"""The steps of benchmarks/gpu.py. Times are of the public calls, so they include every transfer."""

import json
import logging
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pyarrow.csv
from numpy.typing import NDArray
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from benchmarks.grids import liquid_grid
from cellsvm import Classifier
from cellsvm.core.kernel import Kernel
from cellsvm.core.resources import usable_cores
from cellsvm.scorers.expansion import Expansion, Support, Term
from cellsvm.solvers.cuda import access
from cellsvm.warmup import warm_up

TEST_ROWS = 20_000
GRID_ROWS, XRFM_ROWS, WARM_UP_ROWS = 4000, 100_000, 20_000
PREDICTED_ROWS, VECTORS = 200_000, (10_000, 100_000)
REPEATS, REPEAT_UNDER_SECONDS = 3, 3
HINGE = {"loss": "hinge", "kernel": "gaussian", "search": "grid"}


class Rows(NamedTuple):
    X: NDArray[Any]
    y: NDArray[Any]
    X_test: NDArray[Any]
    y_test: NDArray[Any]

    def first(self, count: int) -> "Rows":
        return self._replace(X=self.X[:count], y=self.y[:count])

    def scaled(self, scaler: Any) -> "Rows":
        return self._replace(X=scaler.fit_transform(self.X), X_test=scaler.transform(self.X_test))


def start() -> None:
    logging.basicConfig()
    logging.getLogger("cellsvm").setLevel(logging.DEBUG)
    versions = [f"{name} {import_module(name).__version__}" for name in ("numpy", "numba")]
    print(f"{usable_cores()} cores, Python {sys.version.split()[0]}, {', '.join(versions)}")
    began = time.perf_counter()
    device = access.gpu_lanes().device
    print(f"The {device.name} agrees with the CPU, and offers {device.memory / 2**30:.1f} GiB.")
    warm_up(training=True)
    print(f"Compiling and checking took {time.perf_counter() - began:.0f} s.")


def make_rows(count: int, folder: str) -> Rows:
    rng, files = (
        np.random.default_rng(0),
        [Path(folder, f"covtype.{part}.csv.gz") for part in ("train", "test")],
    )
    if folder and all(file.exists() for file in files):
        print("covtype")
        tables = [np.column_stack(pyarrow.csv.read_csv(file).columns) for file in files]  # y comes first
        train, test = (
            rng.permutation(table)[:rows] for table, rows in zip(tables, (count, TEST_ROWS), strict=True)
        )
    else:
        print("GENERATED rows of covtype's shape, since there is no covtype. Errors and times will differ.")
        train, test = np.split(_like_covtype(count + TEST_ROWS, rng), [count])
    return Rows(np.float32(train[:, 1:]), train[:, 0] > 0, np.float32(test[:, 1:]), test[:, 0] > 0)


def _like_covtype(count: int, rng: np.random.Generator) -> NDArray[Any]:
    """A patchy label, ten numbers and two categories, all of which follow a few hidden coordinates."""
    place = rng.standard_normal((count, 4))

    def waves(frequency: float, columns: int) -> NDArray[Any]:
        return np.sin(place @ rng.normal(0, frequency, (4, columns)) + rng.uniform(0, 7, columns))

    numbers = np.round(100 * (waves(0.5, 10) + rng.normal(0, 0.05, (count, 10))))
    categories = [np.eye(size, dtype=np.float32)[waves(0.3, size).argmax(axis=1)] for size in (4, 40)]
    label = waves(2, 20).sum(axis=1) + rng.normal(0, 0.3, count)
    return np.column_stack([label, numbers, *categories])


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """The median of a few runs, if they are short."""
    times: list[float] = []
    while len(times) < REPEATS and min(times, default=0) < REPEAT_UNDER_SECONDS:
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return result, float(np.median(times))


def _verdict(seconds: float, is_wrong: NDArray[Any]) -> dict[str, Any]:
    error = is_wrong.mean()
    noise = 1.96 * (error * (1 - error) / len(is_wrong)) ** 0.5
    return {"seconds": seconds, "text": f"{seconds:.3g} s, error {error:.2%} ± {noise:.2%}"}


def fit(rows: Rows, device: str, **options: Any) -> dict[str, Any]:
    model, solved_by = Classifier(device=device, **options), Counter[str]()
    model.fit(*rows.first(WARM_UP_ROWS)[:2])

    def counted(*arguments: Any, **named: Any) -> Any:
        return replace(access.gpu_backend(*arguments, **named), solved_by=solved_by)

    with patch("cellsvm.training.session.gpu_backend", counted):
        _, seconds = _timed(lambda: model.fit(rows.X, rows.y))
    results = model.cv_results_
    print(f"{len(rows.y):,} rows; {sum(results['converged'])} of {len(results['C'])} candidates converged")
    print(f"{model.best_params_}; solves by method: {dict(solved_by) or 'all on the CPU'}")
    return _verdict(seconds, model.predict(rows.X_test) != rows.y_test)


def grid(rows: Rows, device: str) -> dict[str, Any]:
    rows = rows.first(GRID_ROWS).scaled(MinMaxScaler())
    return fit(rows, device, **HINGE, **liquid_grid(rows), scaling="none", cells="none")


def prediction(rows: Rows, device: str) -> dict[str, Any]:
    """Models of one cell with random coefficients. A row's encoding weighs more beside fewer vectors."""
    if device == "cuda":
        access.gpu_lanes()  # or else prediction would quietly use the CPU
    rows = rows.scaled(MinMaxScaler())
    fixed = {"kernel": "gaussian", "gamma": 1.0, "C": 1.0, "folds": 1, "scaling": "none"}
    # Fitted on noise, so that the encoder drops no rare column.
    noise = np.random.default_rng(0).random((500, rows.X.shape[1]), np.float32)
    model = Classifier(device="cpu", **fixed).fit(noise, noise[:, 0] > 0.5)
    queries, space, texts = rows.X[:PREDICTED_ROWS], model.model_.scorer.space, []
    for count in VECTORS:
        vectors = space.place(model.model_.encoder.features(rows.X[:count]))
        numbers = np.arange(len(vectors))
        coefficients = np.random.default_rng(0).standard_normal((1, len(vectors)), np.float32)
        support = Support(vectors, numbers, [Term(Kernel("gaussian"), numbers, numbers[:1], coefficients)])
        model.model_ = replace(model.model_, scorer=Expansion.of_one_cell(space, np.zeros(1), support))
        expected = model.set_params(device="cpu").decision_function(queries[:1000])
        model.set_params(device=device).decision_function(queries)
        scores, seconds = _timed(lambda: model.decision_function(queries))
        np.testing.assert_allclose(scores[:1000], expected, atol=1e-4 * expected.std())
        rate = len(queries) * len(vectors) / seconds / 1e9
        texts.append(f"{rate:.3g} billion with {len(vectors):,} vectors of {vectors.shape[1]} features")
    return {"seconds": seconds, "text": "; ".join(texts)}


def against_xrfm(rows: Rows, side: str) -> dict[str, Any]:
    rows = rows.first(XRFM_ROWS)
    if side == "cuda":
        return fit(rows, side)
    import torch
    from xrfm import xRFM

    rows = rows.scaled(StandardScaler())
    X, y, X_test = (torch.as_tensor(each) for each in (rows.X, rows.y.astype(np.int64), rows.X_test))

    def train(count: int) -> Any:
        model, cut = xRFM(device="cuda", random_state=0, verbose=False), count * 4 // 5
        model.fit(X[:cut], y[:cut], X[cut:count], y[cut:count])
        torch.cuda.synchronize()
        return model

    train(min(len(y), GRID_ROWS))
    model, seconds = _timed(lambda: train(len(y)))
    return _verdict(seconds, np.ravel(model.predict(X_test)) != rows.y_test)


BENCHMARKS: dict[str, Callable[[Rows, str], dict[str, Any]]] = {
    "grid": grid,
    "defaults": fit,
    "cell-grid": lambda rows, device: fit(rows, device, search="grid"),
    "cell-grid-hinge": lambda rows, device: fit(rows, device, **HINGE),
    "prediction": prediction,
    "xrfm": against_xrfm,
}


def main(scratch: str, name: str, *rest: str) -> None:
    stored = Path(scratch, "rows.npz")
    if name == "start":
        start()
    elif name == "rows":
        np.savez(stored, **make_rows(int(rest[0]), rest[1])._asdict())
    else:
        found = BENCHMARKS[name](Rows(**np.load(stored)), rest[0])
        print(found["text"])
        Path(scratch, f"{name}-{rest[0]}.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])

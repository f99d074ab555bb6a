"""Drift's false alarms and misses, verdicts on equal models, and what counting traffic costs a request."""

import argparse
import http.client
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import orjson
import pandas as pd
import psutil

from benchmarks.markdown import header, line
from benchmarks.serving.servers import cellsvm_service
from cellsvm import Classifier, Regressor
from cellsvm_client import Client

CHEAP = {"kernel": "linear", "C": 0.1, "folds": 3}  # a column's summary does not depend on the machine
WITHIN_ROWS, CONNECTIONS = 500, 50


def drift(folder: Path) -> None:
    """Each test file as it is, and its first rows with one column of numbers spoilt at a time."""
    print(header("table", "flagged as it is", "numbers", "missed: / 1000", "missed: / 100", "missed: null"))
    for path in sorted(folder.glob("*.train.csv.gz")):
        X, test = (pd.read_csv(each) for each in (path, str(path).replace(".train.", ".test.")))
        y = X.pop("y")
        model = (Regressor if y.nunique() > 12 else Classifier)(**CHEAP).fit(X, y)

        def flagged(rows: pd.DataFrame, model: Classifier = model) -> set[str]:
            return {each.column for each in model.drift(rows).columns if each.drifted}

        some = test[:WITHIN_ROWS]
        numbers = [each.name for each in model.model_.inputs if each.used and each.kind == "number"]
        numbers = [name for name in numbers if pd.api.types.is_numeric_dtype(some[name])]
        spoilt = (some.assign(**{name: some[name] * by for name in numbers}) for by in (1e-3, 1e-2, np.nan))
        missed = (len(set(numbers) - flagged(rows)) for rows in spoilt)
        found = sorted(flagged(test)) + ["(predictions)"] * model.drift(test).predictions.drifted
        print(line(path.name.partition(".")[0], ", ".join(found), len(numbers), *missed), flush=True)


def equal(trials: int) -> None:
    """One machine, on either of two columns that tell equally much."""

    def twins(count: int, seed: int, cut: float) -> pd.DataFrame:
        hidden, *noise = np.random.default_rng(seed).normal(size=(3, count))
        columns = {"a": hidden + 0.7 * noise[0], "b": hidden + 0.7 * noise[1]}
        return pd.DataFrame(columns | {"y": hidden > cut, "size": np.exp(hidden)})

    print(header("metric", "rows", "positive", "better", "worse"))
    cases = [("error", 30, 0), ("error", 1000, 0), ("log_loss", 100, 0), ("rmse", 100, 0), ("f1", 300, 1.3)]
    for metric, count, cut in [*cases, ("auc", 300, 1.6), ("average_precision", 300, 1.6)]:
        (kind, target), known = (
            (Regressor, "size") if metric == "rmse" else (Classifier, "y"),
            twins(400, 0, cut),
        )
        first, second = (kind(gamma=0.3, C=1).fit(known.a.to_frame(name), known[target]) for name in "ab")
        tables = (twins(count, seed + 1, cut) for seed in range(trials))
        verdicts = Counter(first.compare(second, rows, metric=metric).verdict for rows in tables)
        shares = (known.y.mean(), verdicts["better"] / trials, verdicts["worse"] / trials)
        print(line(metric, count, *(f"{share:.1%}" for share in shares)), flush=True)


def traffic(rounds: int, requests: int = 5000) -> None:
    """The API process's CPU time for one row, with a summary of the columns and without, in turns."""
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 16))).add_prefix("x")
    X["town"] = (X.pop("x0") * 2).round().astype(str) + " street"
    model = Classifier(gamma=0.1, C=1).fit(X, X.x1 > X.x2).model_
    models = {"counted": model, "plain": replace(model, encoder=replace(model.encoder, histograms=[]))}
    bodies = [orjson.dumps({"rows": [row]}) for row in X.to_dict("records")]
    with TemporaryDirectory() as folder, cellsvm_service(Path(folder)) as url, Client(url) as client:
        api = next(each for each in psutil.Process().children(True) if "cellsvm_service" in each.cmdline())
        connections = [http.client.HTTPConnection(url.removeprefix("http://")) for _ in range(CONNECTIONS)]
        seconds = Counter[str]()
        for name, each in models.items():
            client.import_model(each.to_bytes(), name).predict(pd.concat([X] * 5))  # uses up the allowance
        for name in [*models] * rounds:
            seconds[name] -= sum(api.cpu_times()[:2])
            for start in range(0, requests, CONNECTIONS):
                for at, connection in enumerate(connections, start):
                    connection.request("POST", f"/api/v1/models/{name}/predict", bodies[at % len(bodies)])
                assert all(b"predictions" in connection.getresponse().read() for connection in connections)
            client.model("counted").drift()  # which counts the rows that still wait
            seconds[name] += sum(api.cpu_times()[:2])
    print(header("model", "microseconds of CPU a request"))
    for name in models:
        print(line(name, seconds[name] / rounds / requests * 1e6))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--drift", type=Path, metavar="DATA_FOLDER")
    parser.add_argument("--equal", type=int, metavar="TRIALS")
    parser.add_argument("--traffic", type=int, metavar="ROUNDS")
    for name, value in vars(parser.parse_args()).items():
        if value:
            {"drift": drift, "equal": equal, "traffic": traffic}[name](value)

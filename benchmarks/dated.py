"""Later rows of dated tables: `python -m benchmarks.dated FOLDER`. README.md describes the columns."""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.data import TARGET, Array, Split, find_sets
from benchmarks.markdown import header, line
from cellsvm.model import Model
from cellsvm.table import as_table
from cellsvm.training import train
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles

DATE = "date"


def rmse(predictions: Array, rows: pd.DataFrame) -> float:
    return float(np.sqrt(np.mean((predictions - rows[TARGET]) ** 2)))


def boosted(past: pd.DataFrame, future: pd.DataFrame) -> float:
    """The error of five early-stopped LightGBM folds, with the date as calendar columns."""
    from benchmarks.contenders.boosting import FiveFolds

    X = pd.concat([past, future], ignore_index=True).drop(columns=TARGET)
    date = pd.to_datetime(X.pop(DATE))
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category")).assign(
        weekday=date.dt.day_of_week,
        day_of_year=date.dt.day_of_year,
        hour=date.dt.hour,
        elapsed=(date - date.min()) / pd.Timedelta(days=1),
    )
    split = Split(X[: len(past)], past[TARGET].to_numpy(), X[len(past) :], future[TARGET].to_numpy(), True)
    return rmse(FiveFolds(split).predict(split.X_test), future)


def _covered(model: Model, rows: pd.DataFrame) -> float:
    """By the 90% intervals or the outer levels, among the rows that are not too far ahead."""
    answer = model.predict(rows, [] if model.levels else ["intervals"])
    ends = answer.predictions if answer.intervals is None else answer.intervals
    inside = ((ends[:, 0] <= rows[TARGET]) & (rows[TARGET] <= ends[:, -1])).to_numpy()
    warned = [row for each in answer.warnings if each.kind == "later_than_training" for row in each.rows]
    return float(np.delete(inside, warned).mean())


def _timed(past: pd.DataFrame, role: str | None, **options: Any) -> tuple[Model, float]:
    started = time.process_time()
    model = train(as_table(past), Roles(target=TARGET, time=role), Config(n_jobs=1, **options))
    return model, time.process_time() - started


def measure(past: pd.DataFrame, future: pd.DataFrame, peer: float, role: str | None) -> dict[str, float]:
    model, seconds = _timed(past, role)
    real, later = rmse(model.predict(future).predictions, future), model.report.summary.validation_later
    assert later
    return {
        "RMSE": real,
        "over LightGBM's": real / peer,
        "reported over real": later.estimate / real,
        "90% intervals": _covered(model, future),
        "0.05 to 0.95": _covered(_timed(past, role, scenario="quantile")[0], future),
        "CPU seconds": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--name-time", action="store_true", help="give the date the role `time`")
    parser.add_argument("--peer", type=Path, help="a JSON file that keeps LightGBM's errors between runs")
    given = parser.parse_args()
    peers = json.loads(given.peer.read_text()) if given.peer and given.peer.exists() else {}
    rows = {}
    for name in given.sets or find_sets(given.folder):
        past, future = (pd.read_csv(given.folder / f"{name}.{part}.csv.gz") for part in ("train", "test"))
        peers[name] = peers.get(name) or boosted(past, future)
        if given.peer:
            given.peer.write_text(json.dumps(peers))
        rows[name] = measure(past, future, peers[name], DATE if given.name_time else None)
    table = pd.DataFrame(rows).T
    print(header("set", *table))
    for name, row in table.iterrows():
        print(line(name, *row))
    print(line("mean", "", *np.exp(np.log(table.iloc[:, 1:3]).mean()), *table.iloc[:, 3:].mean()))


if __name__ == "__main__":
    main()

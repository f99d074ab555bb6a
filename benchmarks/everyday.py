"""The default model against boosting: `python -m benchmarks.everyday FOLDER`. README.md has the method."""

import argparse
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.contenders.boosting import FiveFolds, catboost
from benchmarks.data import TARGET, Split, find_sets
from benchmarks.markdown import header, line
from benchmarks.scoring import task_loss
from cellsvm import Classifier, Regressor

SET_ASIDE = frozenset(
    {"ames", "bank-churn", "blood", "coupons", "dropout", "fish-toxicity", "food-delivery"}
    | {"hmda", "job-change", "medical-charges", "phishing", "seismic", "visits"}
)
DECLARED = "categories written as numbers: "
SEEDS, FEWEST_FOR_SEEDS = 6, 2000


def load(folder: Path, name: str) -> Split:
    """Words, and the columns that the index beside the folder declares, become pandas categories."""
    about = pd.read_csv(folder.parent / "index.csv").set_index("name").loc[name]
    train, test = (
        pd.read_csv(folder / f"{name}.{part}.csv.gz", low_memory=False) for part in ("train", "test")
    )
    X = pd.concat([train, test], ignore_index=True)
    y, count = X.pop(TARGET).to_numpy(), len(train)
    for column in {*X.select_dtypes(exclude="number"), *about.notes.partition(DECLARED)[2].split()}:
        X[column] = X[column].astype("category")
    return Split(X[:count], y[:count], X[count:], y[count:], about.task == "regression")


def ours(split: Split, seed: int = 0) -> Any:
    return (Regressor if split.is_regression else Classifier)(n_jobs=1, random_state=seed).fit(
        split.X, split.y
    )


CONTENDERS: dict[str, Callable[[Split], Any]] = {"cellsvm": ours, "CatBoost": catboost, "LightGBM": FiveFolds}


def measure(split: Split) -> dict[str, float]:
    found = {}
    for name, fit in CONTENDERS.items():
        started = time.perf_counter()
        model = fit(split)
        found |= {f"{name} s": time.perf_counter() - started, name: task_loss(split, model).error}
    return found


def summary(title: str, table: pd.DataFrame, peer: str) -> str:
    ratios, faster = table.cellsvm / table[peer], table[f"{peer} s"] / table["cellsvm s"]
    means = np.exp(np.log([ratios, faster]).mean(axis=1))
    worst = f"{ratios.max():.2f} ({ratios.idxmax()})"
    return line(title, peer, len(table), means[0], ratios.median(), (ratios <= 1).sum(), worst, means[1])


def over_seeds(split: Split) -> tuple[float, float, float]:
    """The span of the AUC; the rarer class's mean probability and test share, over its training share."""
    models = [ours(split, seed) for seed in range(SEEDS)]
    labels, counts = np.unique(split.y, return_counts=True)
    stated = np.mean([model.predict_proba(split.X_test)[:, counts.argmin()] for model in models])
    rate, in_test = counts.min() / counts.sum(), np.mean(split.y_test == labels[counts.argmin()])
    return np.ptp([task_loss(split, model).error for model in models]), stated / rate, in_test / rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--seeds", action="store_true", help="only how two-class tables vary with the seed")
    given = parser.parse_args()
    splits = {name: load(given.folder, name) for name in given.sets or find_sets(given.folder)}
    if given.seeds:
        print(header("set", "span of AUC", "mean probability over the rate", "test rate over the rate"))
        for name, split in splits.items():
            if len(np.unique(split.y)) == 2 and len(split.y) > FEWEST_FOR_SEEDS:
                print(line(name, *over_seeds(split)), flush=True)
        return
    for split in splits.values():  # so that no compiling or loading is timed
        ours(split.training_rows(np.arange(min(len(split.y), 600))))
    rows = {}
    print(header("set", *(f"{name}{unit}" for name in CONTENDERS for unit in (" s", ""))))
    for name, split in splits.items():
        rows[name] = measure(split)
        print(line(name, *rows[name].values()), flush=True)
    table = pd.DataFrame(rows).T
    is_aside = table.index.isin(SET_ASIDE)
    print(
        "\n"
        + header("sets", "against", "count", "loss ratio", "median", "as good on", "worst", "times faster")
    )
    for title, own in {"all": table, "developed on": table[~is_aside], "set aside": table[is_aside]}.items():
        for peer in ("CatBoost", "LightGBM") if len(own) else ():
            print(summary(title, own, peer))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main()

"""Finds the dense sets in a folder and splits them into training and test rows."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Array = NDArray[Any]
Features = pd.DataFrame | Array
SplitKind = Literal["given", "fresh", "whole"]

TARGET = "y"
MAX_TEST_ROWS = 20_000
TEST_SHARE = 0.2
MAX_NUMBERED_CLASSES = 12
GRADED_SETS = frozenset({"wine-quality-white"})  # few whole numbers, but a scale and not classes


@dataclass(frozen=True)
class Split:
    X: Features
    y: Array
    X_test: Features
    y_test: Array
    is_regression: bool

    def training_rows(self, rows: Array) -> "Split":
        return replace(self, X=self.X.take(rows, axis=0), y=self.y[rows])

    def shrunk(self, size: int) -> "Split":
        """About `size` rows, with enough of each class that is kept for any contender's folds."""
        rows = np.arange(len(self.y))[:size]
        if not self.is_regression:
            labels = by_frequency(self.y)[:3]
            rows = np.concatenate([np.flatnonzero(self.y == each)[: size // len(labels)] for each in labels])
        small = self.training_rows(np.sort(rows))
        return replace(small, X_test=small.X, y_test=small.y)


def by_frequency(labels: Array) -> Array:
    """The distinct labels, commonest first."""
    distinct, counts = np.unique(labels, return_counts=True)
    return distinct[np.argsort(-counts, kind="stable")]


def find_sets(folder: Path) -> list[str]:
    """The names of the dense sets, smallest file first."""
    unsplit = [file for file in folder.glob("*.csv") if TARGET in pd.read_csv(file, nrows=0)]
    files = sorted([*folder.glob("*.train.csv.gz"), *unsplit], key=lambda file: file.stat().st_size)
    return [file.name.removesuffix(".train.csv.gz").removesuffix(".csv") for file in files]


def load_split(folder: Path, name: str, rows: int | None, kind: SplitKind) -> Split:
    """At most `rows` training rows of a set, and its test rows.

    `given` keeps the set's own split where it has one. `fresh` splits all its rows again, and drops test
    rows whose features are in training. `whole` uses all rows, in their order, on both sides.
    """
    tables = _read(folder, name)
    pooled = pd.concat(tables, ignore_index=True)
    if kind == "whole":
        train = test = pooled
    elif kind == "given" and len(tables) == 2:
        train, test = (table.sample(frac=1, random_state=0) for table in tables)
    else:
        shuffled = pooled.sample(frac=1, random_state=int(kind == "fresh"))
        cut = round(TEST_SHARE * len(shuffled))
        train, test = shuffled[cut:], shuffled[:cut]
    train = train[:rows]
    if kind == "fresh":
        test = test[~_fingerprints(test).isin(_fingerprints(train))]
    return Split(*_columns(train), *_columns(test[:MAX_TEST_ROWS]), _is_regression(name, pooled[TARGET]))


@cache
def _read(folder: Path, name: str) -> list[pd.DataFrame]:
    unsplit = folder / f"{name}.csv"
    files = [unsplit] if unsplit.exists() else [folder / f"{name}.{p}.csv.gz" for p in ("train", "test")]
    return [pd.read_csv(file) for file in files]


def _columns(table: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
    return table.drop(columns=TARGET).reset_index(drop=True), table[TARGET].to_numpy()


def _fingerprints(table: pd.DataFrame) -> pd.Series:
    return pd.util.hash_pandas_object(table.drop(columns=TARGET), index=False)


def _is_regression(name: str, target: pd.Series) -> bool:
    if not pd.api.types.is_any_real_numeric_dtype(target):
        return False
    return name in GRADED_SETS or target.nunique() > MAX_NUMBERED_CLASSES or bool((target % 1).any())

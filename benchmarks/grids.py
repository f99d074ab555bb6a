"""Grids that both sides of a comparison search, as cellsvm's `gamma` and `C`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:  # the GPU benchmarks run without pandas
    from benchmarks.data import Split

FOLDS = 5
POINTS = 10
Grid = dict[str, list[float]]


def liquid_grid(split: Split) -> Grid:
    """The default grid of liquidSVM, which states it as widths and lambdas."""
    fold_rows, features = len(split.y) * (FOLDS - 1) / FOLDS, split.X.shape[1]
    widths = np.geomspace(5 * (1 + 5 / fold_rows) ** features, 0.2 * fold_rows ** (-1 / features), POINTS)
    lambdas = np.geomspace(0.01, 0.001 / fold_rows, POINTS)
    return {"gamma": (1 / widths**2).tolist(), "C": (1 / (2 * lambdas * fold_rows)).tolist()}


def libsvm_grid(_: Split) -> Grid:
    """The default grid of LIBSVM's grid.py."""
    return {"gamma": (2.0 ** np.arange(-15, 4, 2)).tolist(), "C": (2.0 ** np.arange(-5, 16, 2)).tolist()}


def one_point(split: Split) -> dict[str, float]:
    """scikit-learn's `gamma="scale"`, and a moderate cost."""
    return {"gamma": 1 / (split.X.shape[1] * float(split.X.var())), "C": 10.0}


def epsilon_grid(split: Split) -> Grid:
    return {"gamma": _gammas(split), "C": np.geomspace(0.1, 100, POINTS).tolist()}


def one_class_grid(split: Split) -> Grid:
    nus = np.geomspace(0.5, 0.01, POINTS)
    return {"gamma": _gammas(split), "C": (1 / (nus * len(split.y))).tolist()}


def _gammas(split: Split) -> list[float]:
    """Around the usual 1 / features, for standardised features."""
    return (np.geomspace(0.03, 30, POINTS) / split.X.shape[1]).tolist()

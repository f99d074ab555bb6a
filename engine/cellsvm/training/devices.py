"""What `device: auto` chooses. It ignores the cores, so that `n_jobs` never changes a model."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from cellsvm.errors import DataError
from cellsvm.features.survey import Survey
from cellsvm.solvers.cuda.access import WORTH_STARTING
from cellsvm.training.budget import CELL_ROWS, HALO, LARGEST_SINGLE_CELL, Workload
from cellsvm_schema.config import CLASSIFIERS, Config

# In a core's operations, for a process whose GPU is started: the pilot's many small calls to the device
# take about a millisecond each.
WORTH_TRAINING = 1e11
PATH_SHARE = 0.3  # a warm start's work, as a share of a cold one's


@dataclass(frozen=True)
class Shape:
    rows: int
    features: int
    is_sparse: bool = False

    @classmethod
    def of(cls, survey: Survey) -> Self:
        features = survey.sample.features
        return cls(survey.rows, features.shape[1], not isinstance(features, np.ndarray))


def check_device(config: Config, shape: Shape) -> None:
    if config.device == "cuda" and (obstacle := _obstacle(config, shape)):
        raise DataError(f"device='cuda' cannot train {obstacle}. Use 'auto' or 'cpu'.")


def suits_gpu(config: Config, shape: Shape, is_started: bool) -> bool:
    """A worker's GPU `is_started`. A library call assumes not, so that the same fit always chooses alike."""
    check_device(config, shape)
    if config.device != "auto":
        return config.device == "cuda"
    return _spread_work(config, shape) > (WORTH_TRAINING if is_started else WORTH_STARTING)


def _obstacle(config: Config, shape: Shape) -> str | None:
    if config.scenario in ("feature_line", "clustering"):
        return f"scenario {config.scenario!r}"
    if config.kernel not in ("auto", "product", "gaussian", "laplace", "matern"):
        return "with a callable kernel" if callable(config.kernel) else f"with the {config.kernel} kernel"
    return "on sparse rows" if shape.is_sparse else None


def _spread_work(config: Config, shape: Shape) -> float:
    """About what the CPU would spend on solves, or 0 if they are too few to spread over a GPU."""
    rows, features = shape.rows, shape.features
    is_auto = config.cells == config.cell_size == "auto"
    is_whole = config.cells == "none" or (is_auto and rows <= LARGEST_SINGLE_CELL)
    cell_rows = CELL_ROWS if config.cell_size == "auto" else config.cell_size
    size = rows if is_whole else min(rows, (1 + HALO) * cell_rows)
    if _obstacle(config, shape) or not rows or size > 2 * LARGEST_SINGLE_CELL:
        return 0
    cells = 1 if is_whole else (1 + HALO) * rows / size
    may_be_squared = config.scenario in ("auto", "regression", *CLASSIFIERS) and config.epsilon == "auto"
    is_squared = config.loss == "squared" or (may_be_squared and config.loss == config.C == "auto")
    if config.search == "race" and is_squared:
        return cells * Workload(rows, features, 1).solve_flops(size)
    candidates = math.prod(
        config.grid_size if axis == "auto" else 1 if isinstance(axis, float) else len(axis)
        for axis in (config.gamma, config.C)
    )
    if is_whole and (config.search == "race" or candidates == 1):
        return 0  # one descent after another, each on a few of the device's multiprocessors
    solved = candidates * PATH_SHARE if config.search == "grid" else 1
    return cells * max(solved, 1) * Workload(rows, features, 0).solve_flops(size)

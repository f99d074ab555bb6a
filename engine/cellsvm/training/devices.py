"""What `device: auto` chooses. It ignores the cores, so that `n_jobs` never changes a model."""

import math

from cellsvm.cuda.access import WORTH_STARTING, has_gpu
from cellsvm.training.budget import CELL_ROWS, HALO, LARGEST_SINGLE_CELL, Workload
from cellsvm_schema.config import CLASSIFIERS, Config

# In a core's operations, for a process whose GPU is started: the pilot's many small calls to the device
# take about a millisecond each.
WORTH_TRAINING = 1e11
PATH_SHARE = 0.3  # a warm start's work, as a share of a cold one's


def wants_gpu(config: Config, rows: int, features: int) -> bool:
    """For a process that may never have started one."""
    if config.device != "auto":
        return config.device == "cuda"
    return _spread_work(config, rows, features) > WORTH_STARTING and has_gpu()


def suits_gpu_worker(config: Config, rows: int, features: int) -> bool:
    if config.device != "auto":
        return config.device == "cuda"
    return _spread_work(config, rows, features) > WORTH_TRAINING


def _spread_work(config: Config, rows: int, features: int) -> float:
    """About what the CPU would spend on solves, or 0 if they are too few to spread over a GPU."""
    is_whole = config.cells == "none" or (config.cells == config.cell_size == "auto" and rows <= LARGEST_SINGLE_CELL)
    size = rows if is_whole else min(rows, (1 + HALO) * (CELL_ROWS if config.cell_size == "auto" else config.cell_size))
    if config.gpu_obstacle or not rows or size > 2 * LARGEST_SINGLE_CELL:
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

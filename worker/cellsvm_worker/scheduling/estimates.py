"""How long a job will keep one core busy, roughly. Only its queue depends on that, and never its result."""

import math

from cellsvm.model import Model
from cellsvm.training.budget import CELL_ROWS, LARGEST_SINGLE_CELL
from cellsvm_schema.config import Config

QUICK_SECONDS = 3.0
OPERATIONS = 1e11  # of a core in a second
VALUE_SECONDS = 1e-7  # to read and encode one value of a table
SOLVE_SECONDS = 2e-4  # to set one solve up
PAIR_OPERATIONS = 700  # to make a kernel value and descend on it, beside two for each feature
ROW_SECONDS = 1.5e-4  # for the default model's choices and members, beside its solves
LINE_OPERATIONS = 25  # for a row and a pair of rows
WARM_SHARE = 0.3  # a warm start's work, as a share of a cold one's


def training_seconds(config: Config, rows: int, features: float) -> float:
    if config.scenario == "feature_line":
        return rows**3 * LINE_OPERATIONS / OPERATIONS
    is_whole = config.cells == "none" or (config.cell_size == "auto" and rows <= LARGEST_SINGLE_CELL)
    size = rows if is_whole else min(rows, CELL_ROWS if config.cell_size == "auto" else config.cell_size)
    candidates = math.prod(
        config.grid_size if axis == "auto" else len(axis) if isinstance(axis, list | tuple) else 1
        for axis in (config.gamma, config.C)
    )
    cold_solves = max(WARM_SHARE * candidates, 1) if config.search == "grid" else 1  # a race skips most
    solves = cold_solves * config.folds * rows / max(size, 1)
    seconds = solves * (SOLVE_SECONDS + size**2 * (2 * features + PAIR_OPERATIONS) / OPERATIONS)
    if config.kernel == config.gamma == config.C == "auto":
        seconds = max(seconds, rows * ROW_SECONDS)
    return rows * features * VALUE_SECONDS + min(seconds, config.time_limit or math.inf)


def prediction_seconds(model: Model, rows: int, columns: int) -> float:
    return rows * (columns * VALUE_SECONDS + 3 * model.work_per_row / OPERATIONS)

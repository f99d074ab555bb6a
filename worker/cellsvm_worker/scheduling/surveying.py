"""What is learnt of a job before it is accepted: its table's survey, and a rough estimate of its length.

The survey is also the start of its plan. Only its queue depends on the estimate, and never its result.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa

from cellsvm.core.resources import free_memory
from cellsvm.errors import LimitError
from cellsvm.features.columns import assign_roles
from cellsvm.features.survey import Survey, settle_config
from cellsvm.model import Model
from cellsvm.training import SAMPLE_ROWS, check_survey, survey_batches
from cellsvm.training.budget import CELL_ROWS, LARGEST_SINGLE_CELL
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles
from cellsvm_worker.storage.stored_table import StoredTable

# A larger table takes more than a few seconds to survey, which a request should not wait for.
MOST_CHECKED_VALUES, MOST_CHECKED_BYTES = 50_000_000, 2**29
BYTES_PER_SAMPLED = 16  # a survey holds each value of its sample as a double, and encoded twice
QUICK_SECONDS = 3.0
OPERATIONS = 1e11  # of a core in a second
VALUE_SECONDS = 1e-7  # to read and encode one value of a table
SOLVE_SECONDS = 2e-4  # to set one solve up
PAIR_OPERATIONS = 700  # to make a kernel value and descend on it, beside two for each feature
ROW_SECONDS = 1.5e-4  # for the default model's choices and members, beside its solves
LINE_OPERATIONS = 25  # for a row and a pair of rows
WARM_SHARE = 0.3  # a warm start's work, as a share of a cold one's


def require_room(table: StoredTable, roles: Roles, *, is_read_whole: bool) -> None:
    """Training checks its memory once it has the survey. In a container, getting that far could be fatal."""
    first, sampled = next(table.batches()), min(table.rows, SAMPLE_ROWS)
    needed = first.nbytes / len(first) * (table.rows if is_read_whole else sampled)
    needed += BYTES_PER_SAMPLED * sampled * (len(table.names) - len(roles.ignore))
    if needed > (free := free_memory()):
        raise LimitError(
            f"Reading {table.rows:,} rows of {len(table.names):,} columns needs about "
            f"{needed / 1e6:,.0f} MB, but {free / 1e6:,.0f} MB is free. Use fewer rows or columns, "
            "or give the worker more memory."
        )


def survey_stored(table: StoredTable, roles: Roles, config: Config) -> Survey:
    return survey_batches(table.batches, roles, config, _outcomes(table, roles, config))


def check_stored(table: StoredTable, roles: Roles, config: Config) -> tuple[Config, Survey | None]:
    """The configuration with its scenario settled. Of a huge table, only the roles and target are checked."""
    if table.rows * len(table.names) > MOST_CHECKED_VALUES or table.file_bytes > MOST_CHECKED_BYTES:
        return settle_config(_outcomes(table, roles, config), roles, config), None
    survey = survey_stored(table, roles, config)
    return check_survey(survey), survey


def _outcomes(table: StoredTable, roles: Roles, config: Config) -> Callable[[], Iterator[pa.Table]]:
    if table.is_sparse:  # its roles depend on that column, so it cannot be left empty
        return table.batches
    columns = assign_roles(table.names, roles, config)
    return partial(table.batches, only={columns.target, columns.weight} - {None})  # type: ignore[arg-type]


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

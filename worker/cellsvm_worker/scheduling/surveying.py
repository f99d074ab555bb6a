"""What is learnt of a job before it is accepted: its table's survey, and a rough estimate of its length.

The survey is also the start of its plan. Only its queue depends on the estimate, and never its result.
"""

import math

from cellsvm.core.lazy_records import Span
from cellsvm.core.pool import Pool
from cellsvm.core.resources import free_memory
from cellsvm.errors import LimitError
from cellsvm.features.census import Census
from cellsvm.features.columns import assign_roles
from cellsvm.features.survey import Survey
from cellsvm.model import Model
from cellsvm.training import SAMPLE_ROWS, census_of, check_survey, survey_batches
from cellsvm.training.budget import CELL_ROWS, LARGEST_SINGLE_CELL
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles
from cellsvm_worker.scheduling.workspace import PRELUDE, SURVEY, TALLY, Outline, Prelude, Workspace
from cellsvm_worker.storage.stored_table import StoredTable

# A larger table takes more than a few seconds to survey, which a request should not wait for.
MOST_CHECKED_VALUES, MOST_CHECKED_BYTES = 50_000_000, 2**29
BYTES_PER_SAMPLED = 16  # a survey holds each value of its sample as a double, and encoded twice
VALUES_PER_SPAN = 1 << 24  # that one task holds, of features or of answers
SPANS_PER_WORKER = 2
QUICK_SECONDS = 3.0
OPERATIONS = 1e11  # of a core in a second
VALUE_SECONDS = 1e-7  # to read and encode one value of a table
SOLVE_SECONDS = 2e-4  # to set one solve up
PAIR_OPERATIONS = 700  # to make a kernel value and descend on it, beside two for each feature
ROW_SECONDS = 1.5e-4  # for the default model's choices and members, beside its solves
LINE_OPERATIONS = 25  # for a row and a pair of rows
WARM_SHARE = 0.3  # a warm start's work, as a share of a cold one's


def require_room(table: StoredTable, roles: Roles, rows_read: int) -> None:
    """Training checks its memory once it has the survey. In a container, getting that far could be fatal."""
    needed = BYTES_PER_SAMPLED * min(table.rows, SAMPLE_ROWS) * (len(table.names) - len(roles.ignore))
    if rows_read:
        needed += (first := next(table.batches())).nbytes * min(rows_read, table.rows) // len(first)
    if needed > (free := free_memory()):
        raise LimitError(
            f"Reading {table.rows:,} rows of {len(table.names):,} columns needs about "
            f"{needed / 1e6:,.0f} MB, but {free / 1e6:,.0f} MB is free. Use fewer rows or columns, "
            "or give the worker more memory."
        )


def check_stored(table: StoredTable, roles: Roles, config: Config) -> Survey | Census:
    """Of a huge table, only the roles and the target are checked."""
    census = census_stored(table, roles, config)
    if table.rows * len(table.names) > MOST_CHECKED_VALUES or table.file_bytes > MOST_CHECKED_BYTES:
        return census
    check_survey(survey := survey_batches(table.batches, roles, config, census, (), Pool(config.n_jobs)))
    return survey


def census_stored(table: StoredTable, roles: Roles, config: Config) -> Census:
    if table.is_sparse:  # its roles depend on that column, so it cannot be left empty
        return census_of(table.batches, roles, config)
    columns = assign_roles(table.names, roles, config)
    only = {at for at in (columns.target, columns.weight) if at is not None}
    return census_of(lambda: table.batches(only=only), roles, config)


def hand_over(found: Survey | Census, table: StoredTable, workers: int, workspace: Workspace) -> None:
    """Leave a large job what its check has found. Tallies come before `start`, so not under a time limit."""
    workspace.make_ours()
    if isinstance(found, Survey):
        workspace.put(SURVEY, found)
    elif workers > 1 and not (found.is_sparse or found.config.time_limit):
        spans = spans_of(table, 0, workers)
        workspace.put(PRELUDE, Prelude(Outline(stages={TALLY: len(spans)}, spans=spans), found))


def spans_of(table: StoredTable, values_per_row: int, workers: int) -> list[Span]:
    """Enough to fit in memory, and to keep every worker busy."""
    needed = math.ceil(table.rows * max(values_per_row, len(table.names)) / VALUES_PER_SPAN)
    return table.spans(min(max(needed, SPANS_PER_WORKER * workers), table.rows))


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

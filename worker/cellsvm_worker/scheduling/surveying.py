"""Surveys of stored tables: the check before a job is accepted, and the start of its plan."""

from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa

from cellsvm.core.resources import free_memory
from cellsvm.errors import LimitError
from cellsvm.features.columns import assign_roles
from cellsvm.features.survey import Survey, settle_config
from cellsvm.training import SAMPLE_ROWS, check_survey, survey_batches
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles
from cellsvm_worker.storage.stored_table import StoredTable

# A larger table takes more than a few seconds to survey, which a request should not wait for.
MOST_CHECKED_VALUES, MOST_CHECKED_BYTES = 50_000_000, 2**29
BYTES_PER_SAMPLED = 16  # a survey holds each value of its sample as a double, and encoded twice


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

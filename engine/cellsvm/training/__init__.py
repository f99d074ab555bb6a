"""Training in three calls, `plan`, `fit_part` and `assemble`, and `train`, which runs them in one process."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from cellsvm.core.arrays import Ints
from cellsvm.core.control import Control
from cellsvm.core.pool import Pool, SerialBlas
from cellsvm.core.rows import Rows
from cellsvm.errors import DataError
from cellsvm.features.batches import Batches
from cellsvm.features.census import Census, SpanTally, take_census
from cellsvm.features.encoder import Reserve
from cellsvm.features.survey import Secret, Survey, take_survey
from cellsvm.model import Model
from cellsvm.solvers.cpu.backend import CpuBackend
from cellsvm.training import advice, feature_lines, parts, planning
from cellsvm.training.assembly import assemble
from cellsvm.training.budget import CELL_ROWS
from cellsvm.training.clustering import training as clustering
from cellsvm.training.devices import Shape, check_device, suits_gpu
from cellsvm.training.feature_lines import check_lines
from cellsvm.training.parts import Part
from cellsvm.training.planning import Plan
from cellsvm.training.rehearsal import Rehearsal, rehearse
from cellsvm.training.session import Session
from cellsvm.training.setup import is_blend, set_up
from cellsvm.training.split import confidence_of
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles

__all__ = [
    "SAMPLE_ROWS",
    "Part",
    "Plan",
    "Session",
    "assemble",
    "census_of",
    "check_job",
    "check_survey",
    "fit_part",
    "is_divisible",
    "plan",
    "survey_batches",
    "survey_table",
    "train",
]

SAMPLE_ROWS = 1 << 17
SAMPLED_PER_CELL = 32
FEWEST_ROUTED, ROUTED_SLICES = 1 << 14, 64  # rows that one thread routes at a time, and of how many slices
REHEARSED_SHARE = 0.3  # of a time limit
SAMPLED_PER_SECOND = 10_000  # of a time limit
VALUES_PER_THREAD, FEWEST_VALUES = (
    25_000,
    64,
)  # a row counts for no fewer; less work would only queue for the GIL


def survey_table(table: pa.Table, roles: Roles, config: Config, pool: Pool | None = None) -> Survey:
    return survey_batches(lambda: [table], roles, config, census_of(lambda: [table], roles, config), (), pool)


def census_of(batches: Batches, roles: Roles, config: Config) -> Census:
    size = CELL_ROWS if config.cell_size == "auto" else config.cell_size
    least = int(min(SAMPLE_ROWS, SAMPLED_PER_SECOND * (1 + (config.time_limit or math.inf))))
    return take_census(batches, roles, config, lambda rows: max(least, SAMPLED_PER_CELL * rows // size))


def survey_batches(
    batches: Batches,
    roles: Roles,
    config: Config,
    census: Census,
    spans: Sequence[SpanTally],
    pool: Pool | None,
) -> Survey:
    survey = partial(take_survey, batches, roles, config, census, spans, pool, is_blend(config))
    with SerialBlas():  # it solves for texts, and is also called apart from training
        if confidence_of(config) is None or roles.target is None:
            return survey(None)
        blind = survey(Secret(Reserve(config.random_state, 1.0)))
        if blind.encoder.vocabulary:
            return blind
        split = set_up(blind).split
        return survey(Secret(Reserve(split.seed, split.reserved_share), blind.encoder))


def check_job(table: pa.Table, roles: Roles, config: Config) -> Config:
    return check_survey(survey_table(table, roles, config))


def check_survey(survey: Survey) -> Config:
    """The configuration with its scenario settled. Raises what `train` would raise about the input."""
    check_device(survey.config, Shape.of(survey))
    checks = {"feature_line": check_lines, "clustering": clustering.check_clustering}
    checks.get(survey.config.scenario, set_up)(survey)
    return survey.config


def is_divisible(config: Config) -> bool:
    """Whether `train` is the three calls, with parts that several workers could share."""
    return config.scenario not in ("feature_line", "clustering") and config.cells != "none"


def train(
    table: pa.Table, roles: Roles, config: Config, control: Control | None = None, on_gpu: bool | None = None
) -> Model:
    """`on_gpu` is for a caller that has already settled `device: auto`."""
    started, control = time.time(), control or Control()
    control.on_progress(0.0, "reading columns")
    with SerialBlas():
        survey = survey_table(table, roles, config, Pool(config.n_jobs, control))
        if on_gpu is None:
            on_gpu = suits_gpu(config, Shape.of(survey), is_started=False)
        session = Session(config.n_jobs, control, config if on_gpu else None)
        if config.scenario == "feature_line":
            return feature_lines.train_lines(survey, session.pool)
        if config.scenario == "clustering":
            return clustering.train_clustering(survey, session.pool, started)
        planned = plan(survey, session, started)
        return assemble(planned, _fit_parts(planned, table, survey, session), session)


def plan(survey: Survey, session: Session, started: float | None = None, workers: int | None = None) -> Plan:
    """As `planning.plan`, with a rehearsal if the table has a timeline or ids.

    That is a part, and so runs beside the cells. Only under a time limit does it come first, in its share.
    """
    started, comes_first = started or time.time(), survey.config.time_limit is not None
    session.use_at_most(
        max(survey.rows * max(survey.encoder.values_per_row, FEWEST_VALUES) // VALUES_PER_THREAD, 1)
    )
    rehearsal = _rehearse(survey, session) if comes_first else None
    planned, warnings = session.pool.both(
        lambda: planning.plan(survey, session, started, workers), lambda: advice.on_table(survey)
    )
    remarks = replace(survey.remarks, warnings=survey.remarks.warnings + warnings)
    planned = replace(planned, facts=replace(planned.facts, remarks=remarks)).after(rehearsal)
    return replace(planned, to_rehearse=[survey]) if survey.held_back and not comes_first else planned


def fit_part(planned: Plan, part: int, routed: Rows, session: Session) -> Part:
    """`routed` are the rows that `planned.route` sent to this part, in any order."""
    fitted = parts.fit_part(planned, part, routed, session)
    is_rehearsal = part < len(planned.to_rehearse)
    return (
        replace(fitted, rehearsal=_rehearse(planned.to_rehearse[part], session)) if is_rehearsal else fitted
    )


def _rehearse(survey: Survey, session: Session) -> Rehearsal | None:
    if not (held := survey.held_back):
        return None
    limit, aside = survey.config.time_limit, session.aside()
    config = survey.config.model_copy(
        update={"time_limit": limit and REHEARSED_SHARE * limit, "polish": False}
    )

    def fit(table: pa.Table) -> tuple[Model, Rows]:
        own = survey_table(table, held.roles, config, aside.pool)
        planned = replace(planning.plan(own, aside), kept_members=None)
        return assemble(planned, _fit_parts(planned, table, own, aside), aside), own.sample

    session.control.on_progress(
        0.02 if limit else 0.2, "validating on later rows" if held.timeline else "validating on new ids"
    )
    with suppress(DataError):  # the rows that are left may be too few or all alike
        return rehearse(survey, held, fit, CpuBackend(session.pool))
    return None


def _fit_parts(planned: Plan, table: pa.Table, survey: Survey, session: Session) -> list[Part]:
    is_whole = len(survey.sample) == survey.rows
    session.use_at_most(planned.most_threads)

    def route(span: slice) -> tuple[Rows, dict[int, Ints]]:
        rows = survey.sample[span] if is_whole else planned.encoder.training_rows(table[span], span.start)
        return rows, dict(planned.route(rows))

    def fit(part: int) -> Part:
        own = Rows.join([rows[members.get(part, np.zeros(0, np.int64))] for rows, members in routed])
        return fit_part(planned, part, own, session)

    count = survey.rows if is_whole else len(table)
    routed = session.pool.slices(route, count, max(FEWEST_ROUTED, count // ROUTED_SLICES))
    return session.pool.map(fit, range(planned.parts))

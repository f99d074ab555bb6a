"""A training job's tasks. A small job is one. A large one is planned, routed, fitted and assembled."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Annotated

import numpy as np

from cellsvm.analysis import select
from cellsvm.core.lazy_records import LazyRecords, lazy
from cellsvm.core.pool import Pool, SerialBlas
from cellsvm.core.record_file import file_chunks
from cellsvm.core.rows import Rows
from cellsvm.features.census import SpanTally
from cellsvm.features.survey import Survey
from cellsvm.model import Model
from cellsvm.training import (
    SAMPLE_ROWS,
    Part,
    Plan,
    Session,
    assemble,
    fit_part,
    is_divisible,
    plan,
    survey_batches,
    train,
)
from cellsvm_schema.config import Config
from cellsvm_schema.resources import JobSpec
from cellsvm_worker.compiling import is_warm
from cellsvm_worker.errors import Damaged, NotFound
from cellsvm_worker.running.steps import Step, Steps
from cellsvm_worker.scheduling.surveying import census_stored, require_room, spans_of
from cellsvm_worker.scheduling.workspace import FINISH, FIT, PLAN, ROUTE, START, SURVEY, TALLY, Outline

PARTS_PER_WORKER = 16  # so that the workers end close together
VALUES_PER_PART = 1 << 21  # of its own rows' features


@dataclass(frozen=True)
class Routed:
    """A span of the table's rows, sorted into the parts that need them."""

    rows: Annotated[Sequence[Rows], lazy(Rows)]  # for each part


class PartSession(Session):
    """Gives a part its share of a time limit, and shares that among its cells."""

    def __init__(self, step: Step, planned: Plan) -> None:
        super().__init__(step.threads, step.control, _gpu_for(step))
        self.use_at_most(planned.most_threads)
        self._cells, self._deadline = len(planned.cells_of(step.task.number)), planned.deadline
        if self._deadline is not None:
            share = min(step.workers() / step.state.broker.likely_awaited(step.task.job), 1)
            self._deadline = time.time() + (self._deadline - time.time()) * share

    def begin_cell(self, cells: int, deadline: float | None) -> float:
        return super().begin_cell(self._cells, self._deadline)


def start(step: Step) -> bool:
    spec, table = _spec(step), step.table()
    config = _config(step, spec.config)
    while config.time_limit and not is_warm.wait(0.1):  # or compiling would use up the limit
        step.control.check()
    if not (step.request.is_large and is_divisible(config)):
        require_room(table, spec.roles, table.rows)
        model = train(table.read(), spec.roles, config, step.control, step.on_gpu)
        step.workspace.model_file.put_whole(file_chunks(_with_origin(step, model)))
        return True
    if not step.workspace.has(PLAN):
        require_room(table, spec.roles, 0 if step.workspace.has(SURVEY) else SAMPLE_ROWS)
        step.workspace.put(PLAN, _plan(step, config))
    planned = _stored_plan(step)  # whichever attempt made it
    spans = spans_of(table, planned.encoder.values_per_row, step.workers())
    step.workspace.put_outline(Outline(stages={ROUTE: len(spans), FIT: planned.parts}, spans=spans))
    return False


def tally(step: Step) -> None:
    if prelude := step.workspace.prelude():
        span, pool = prelude.outline.spans[step.task.number], Pool(step.threads, step.control)
        step.workspace.put(step.task.name, prelude.census.tally_span(step.table().read(span), span[0], pool))


def route(step: Step) -> None:
    planned, (first_row, stop) = _stored_plan(step), step.outline().spans[step.task.number]
    pieces = []
    with SerialBlas():
        for batch in step.table().batches((first_row, stop)):
            pieces.append(planned.encoder.training_rows(batch, first_row))
            first_row += len(batch)
        rows = Rows.join(pieces)
        del pieces
        members, nobody = dict(planned.route(rows)), np.zeros(0, np.int64)
    step.control.check()
    by_part = LazyRecords.of(Rows, (rows[members.get(part, nobody)] for part in range(planned.parts)))
    step.workspace.put(step.task.name, Routed(by_part))


def fit(step: Step) -> None:
    def own_rows(name: str) -> Rows:
        step.control.check()
        return step.kept(name, lambda: step.workspace.get(name, Routed)).rows[step.task.number]

    planned = _stored_plan(step)
    rows = Rows.join(list(step.state.store.read_each(own_rows, step.outline().names(ROUTE))))
    with SerialBlas():
        part = fit_part(planned, step.task.number, rows, PartSession(step, planned))
    step.workspace.put_part(step.task.name, part)


def finish(step: Step) -> bool:
    def load(name: str) -> Part:
        step.control.check()
        return step.workspace.part(name)

    with SerialBlas():
        parts = map(load, step.outline().names(FIT))
        model = assemble(_stored_plan(step), parts, _lone_session(step))
    step.workspace.model_file.put_pieces(_with_origin(step, model))
    return True


STEPS: Steps = {TALLY: tally, START: start, ROUTE: route, FIT: fit, FINISH: finish}


def _with_origin(step: Step, model: Model) -> Model:
    """A model that is retrained decides as the one before it does."""
    origin = step.request.origin_of(step.task.job)
    return replace(reduce(select, origin.selections if origin else (), model), origin=origin)


def _plan(step: Step, config: Config) -> Plan:
    started, workers = time.time(), step.workers()
    step.control.on_progress(0.01, "reading columns")
    with SerialBlas():
        session = _lone_session(step)
        survey = step.workspace.if_sound(SURVEY, Survey) or _survey(step, config, session.pool)
        planned = plan(replace(survey, config=_config(step, survey.config)), session, started, workers)
    cells = planned.cells
    fitting = VALUES_PER_PART * cells // (survey.rows * planned.encoder.values_per_row)
    return replace(
        planned, cells_per_part=max(min(cells // (PARTS_PER_WORKER * workers), fitting), step.threads)
    )


def _survey(step: Step, config: Config, pool: Pool) -> Survey:
    """If a span's tally is missing or damaged, the whole table is read."""
    table, roles, spans = step.table(), _spec(step).roles, []
    if prelude := step.workspace.prelude():
        with suppress(NotFound, Damaged):
            get = partial(step.workspace.get, kind=SpanTally)
            spans = list(step.state.store.read_each(get, prelude.outline.names(TALLY)))
    census = prelude.census if prelude else census_stored(table, roles, config)
    return survey_batches(table.batches, roles, config, census, spans, pool)


def _lone_session(step: Step) -> Session:
    """The job's other workers wait for this task, so it may use the cores of those on its machine.

    Not under a time limit, for which the plan counts each worker's threads.
    """
    lone = step if _spec(step).config.time_limit else replace(step, most_threads=step.machine_threads)
    return Session(lone.threads, step.control, _gpu_for(step))


def _gpu_for(step: Step) -> Config | None:
    return _spec(step).config if step.on_gpu else None


def _stored_plan(step: Step) -> Plan:
    return step.kept(PLAN, lambda: step.workspace.get(PLAN, Plan))


def _spec(step: Step) -> JobSpec:
    assert isinstance(step.request.spec, JobSpec)
    return step.request.spec


def _config(step: Step, config: Config) -> Config:
    return config.model_copy(update={"n_jobs": step.threads})

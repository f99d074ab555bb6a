"""A prediction job's tasks. Each scores a span of the data set's rows."""

from functools import partial

from cellsvm.analysis import scoring
from cellsvm.analysis.drifting import Reference
from cellsvm.core.lazy_records import Span
from cellsvm.core.pool import SerialBlas
from cellsvm.model import Model
from cellsvm_schema.resources import PredictionSpec
from cellsvm_worker.running.steps import Step, Steps
from cellsvm_worker.scheduling.surveying import spans_of
from cellsvm_worker.scheduling.workspace import FINISH, SCORE, START, Outline, Scored

MODEL_BYTES = 2**29  # of a worker's memory; a larger model's cells are read as they are needed
VALUES_PER_ANSWER = 8  # as many features take as much memory as one output's doubles, in all their forms


def start(step: Step) -> bool:
    table = step.table()
    if not step.request.is_large:
        _score(step, _load(step), f"{SCORE}_0", (0, table.rows))
        return True
    model, _ = step.state.models.load(_spec(step).model, room=0)
    answers = len(model.classes or model.levels or [0])
    spans = spans_of(table, model.encoder.values_per_row + VALUES_PER_ANSWER * answers, step.workers())
    step.workspace.put_outline(Outline(stages={SCORE: len(spans)}, spans=spans))
    return False


def score(step: Step) -> None:
    _score(
        step, step.kept("model", partial(_load, step)), step.task.name, step.outline().spans[step.task.number]
    )


STEPS: Steps = {START: start, SCORE: score, FINISH: lambda step: True}


def _score(step: Step, model: Model, name: str, span: Span) -> None:
    spec = _spec(step)
    with SerialBlas():
        rows = step.table().read(span)
        device = "auto" if step.has_gpu else "cpu"
        prediction = scoring.score(model, rows, spec, step.threads, span[0], step.control, device)
    if step.workspace.put(name, Scored.of(prediction)) and model.encoder.histograms:  # a retry adds nothing
        step.state.traffic.add(spec.model, Reference.of(model).count(model, [rows], prediction.predictions))


def _load(step: Step) -> Model:
    return step.state.models.load(_spec(step).model, MODEL_BYTES)[0]


def _spec(step: Step) -> PredictionSpec:
    assert isinstance(step.request.spec, PredictionSpec)
    return step.request.spec

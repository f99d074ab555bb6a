"""From a rehearsal to the model's treatment of later rows and unseen ids, and to the report on them."""

from dataclasses import replace

import numpy as np

from cellsvm.core.arrays import Doubles, Flags
from cellsvm.features.unlike import Timeline
from cellsvm.model import Model
from cellsvm.model.unlike import KINDS, LATER, UNSEEN, Mix, Treatment, Unlike
from cellsvm.outputs.classes import ClassOutputs
from cellsvm.outputs.conformal import Ranking
from cellsvm.outputs.numbers import NumberOutputs, level_shifts
from cellsvm.problems.metrics import headline
from cellsvm.problems.problem import Problem
from cellsvm.report.validation import estimate
from cellsvm.solvers.cpu.backend import CpuBackend
from cellsvm.training.rehearsal import STEPS_PER_REACH, Rehearsal, history, outlook_of
from cellsvm_schema.pictures import Forward
from cellsvm_schema.report import Horizon, UnlikeValidation

HORIZONS, PERIODS = 4, 120
ROWS_FOR_A_SHARE = 15  # in a pictured period; with a row or two, a class's share only jumps between 0 and 1
FASTEST_GROWTH = 8  # of the squared miss, over the whole reach
PICTURED_COVERAGE = 0.9
NORMAL_90 = 1.645  # deviations that hold 90%


def with_rehearsal(model: Model, rehearsal: Rehearsal, backend: CpuBackend) -> Model:
    outputs, timeline, ids = model.outputs, rehearsal.timeline, rehearsal.ids
    assert isinstance(outputs, ClassOutputs | NumberOutputs) and isinstance(model.background, np.ndarray)
    reach = float(rehearsal.ahead.max())
    past, treatments = history(model, timeline, reach, backend), []
    for kind, mix in zip(KINDS, rehearsal.mixes, strict=True):
        own = _carried(mix, rehearsal.forecasters, model.scorer.forecasters)
        treatments.append(_treatment(outputs, rehearsal, kind, own, _drift(past, mix.trend) / (reach or 1)))
    unlike = Unlike(outlook_of(past, timeline, rehearsal.series, reach), ids, treatments)
    summary, pictures = {}, {}
    if timeline:
        is_later = (rehearsal.kind & LATER > 0) & ~rehearsal.is_stranger
        is_later = is_later if is_later.any() else rehearsal.rows_for(LATER)
        method = "The latest rows, scored by a model that was trained on the earlier ones."
        later = _validation(outputs.problem, rehearsal, is_later, timeline.column, method)
        horizons = _horizons(outputs.problem, rehearsal, is_later, timeline)
        summary["validation_later"] = later.model_copy(update={"horizons": horizons})
        pictures["forward"] = _picture(model, unlike.treatments[0], rehearsal, is_later, timeline)
    if ids:
        method = "The rows of some ids, scored by a model that was trained on the others."
        rows = rehearsal.rows_for(UNSEEN)
        summary["validation_unseen"] = _validation(outputs.problem, rehearsal, rows, ids.column, method)
    report = model.report
    update = {
        "summary": report.summary.model_copy(update=summary),
        "pictures": report.pictures.model_copy(update=pictures),
    }
    return replace(model, unlike=unlike, report=report.model_copy(update=update))


def _carried(mix: Mix, rehearsed: list[str], own: list[str]) -> Mix:
    """The usual scores stand in for a forecaster that only the rehearsal had."""
    places = [own.index(name) if name in own else 0 for name in rehearsed]
    return replace(mix, weights=mix.weights @ np.eye(len(own))[places])


def _drift(past: Doubles, trend: float) -> float:
    """The mean square by which the scores have moved within one reach, beyond the trend that is followed."""
    moves = past[:, :-STEPS_PER_REACH] - past[:, STEPS_PER_REACH:]
    return float(np.mean((moves - trend * moves.mean()) ** 2)) if moves.size else 0.0


def _treatment(
    outputs: ClassOutputs | NumberOutputs, rehearsal: Rehearsal, kind: int, mix: Mix, drift: float
) -> Treatment:
    """`drift` is a variance by unit of time. It counts if the rehearsal met a calm stretch."""
    rows, problem = rehearsal.rows_for(kind), outputs.problem
    answers, target, ahead = rehearsal.answers[:, rows], rehearsal.target[rows], rehearsal.ahead[rows]
    spread = np.zeros(problem.outputs)
    if isinstance(outputs, ClassOutputs):
        surprises = -answers[target.astype(np.int64), np.arange(len(target))]
        return Treatment(mix, Ranking.of(surprises), 0, spread, spread)
    scores, fitted = problem.scale.inward(answers), problem.scale.inward(target)
    sizes, gaps = np.abs(fitted - scores.mean(axis=0)), scores.mean(axis=1) - scores.mean()
    growth = _growth(sizes, ahead)
    widths = np.sqrt(1 + growth * ahead)
    if problem.levels:
        spread = _spread(problem, (fitted - scores + gaps[:, None]) / widths, rehearsal.weight[rows])
    shifts = Treatment(mix, Ranking.of(sizes), growth, spread, gaps).shifts(ahead)
    misses = Ranking.of(outputs.misses_of(scores + shifts, target) / widths)
    if deviation := float(np.quantile(sizes / widths, 0.9)) / NORMAL_90:
        growth = max(growth, min(drift / deviation**2, FASTEST_GROWTH / (rehearsal.ahead.max() or 1)))
    return Treatment(mix, misses, growth, spread, gaps)


def _growth(misses: Doubles, ahead: Doubles) -> float:
    """The likeliest, if misses are exponential and their scale grows as that of a random walk does."""
    if not (np.ptp(ahead) and misses.any()):
        return 0.0
    growths = np.linspace(0, np.sqrt(FASTEST_GROWTH), 16) ** 2 / ahead.max()
    widths = np.sqrt(1 + growths[:, None] * ahead)
    return float(growths[(np.log((misses / widths).mean(axis=1)) + np.log(widths).mean(axis=1)).argmin()])


def _spread(problem: Problem, residuals: Doubles, weight: Doubles) -> Doubles:
    """The next drift may go either way, so a level shares its mirror's misses."""
    levels = np.array(problem.levels)
    mirror = np.abs(levels[:, None] + levels - 1).argmin(axis=1)
    mirrored = np.where(np.isclose(levels + levels[mirror], 1)[:, None], -residuals[mirror], residuals)
    shifts = level_shifts(problem, np.hstack([residuals, mirrored]), np.tile(weight, 2))
    return np.where(shifts * (levels - 0.5) > 0, shifts, 0.0)


def _validation(
    problem: Problem, rehearsal: Rehearsal, rows: Flags, column: str, method: str
) -> UnlikeValidation:
    found = estimate(problem, rehearsal.losses[rows], rehearsal.weight[rows], 0.0, method)
    return UnlikeValidation(**dict(found), column=column)


def _periods(rehearsal: Rehearsal, rows: Flags, count: int) -> list[Flags]:
    """Of equal length, without the empty ones."""
    period = np.ceil(rehearsal.ahead / (rehearsal.ahead.max() or 1) * count)
    return [rows & (period == each) for each in np.unique(period[rows])]


def _horizons(problem: Problem, rehearsal: Rehearsal, rows: Flags, timeline: Timeline) -> list[Horizon]:
    return [
        Horizon(
            ahead=rehearsal.ahead[own].max() * (1 if timeline.are_dates else timeline.unit),
            estimate=headline(problem, np.average(rehearsal.losses[own], weights=rehearsal.weight[own])),
            rows=own.sum(),
        )
        for own in _periods(rehearsal, rows, HORIZONS)
    ]


def _picture(
    model: Model, treatment: Treatment, rehearsal: Rehearsal, rows: Flags, timeline: Timeline
) -> Forward:
    count = min(int(rows.sum()) // ROWS_FOR_A_SHARE + 2, PERIODS) if model.classes else PERIODS
    outputs, periods = model.outputs, _periods(rehearsal, rows, count)
    targets, answers, label, low, high = rehearsal.target, rehearsal.answers, None, None, None

    def means(values: Doubles) -> list[float]:
        return [float(values[own].mean()) for own in periods]

    if isinstance(outputs, NumberOutputs):
        scale, widths = outputs.problem.scale, treatment.widths(rehearsal.ahead)
        reach = 0 if model.levels else treatment.misses.bound(PICTURED_COVERAGE) * np.array([[-1], [1]])
        ends = outputs.outward(
            scale.inward(answers) + treatment.shifts(rehearsal.ahead) + reach * widths, 1.0
        )
        predictions, low, high = answers[len(answers) // 2], means(ends[0]), means(ends[-1])
    else:
        assert isinstance(outputs, ClassOutputs) and model.classes
        shown = outputs.positive if len(answers) == 2 else int(answers.sum(axis=1).argmax())
        targets, predictions, label = targets == shown, answers[shown], model.classes[shown]
    return Forward(
        column=timeline.column,
        times=means(timeline.origin + timeline.unit * rehearsal.time),
        are_dates=timeline.are_dates,
        targets=means(targets),
        predictions=means(predictions),
        low=low,
        high=high,
        label=label,
    )

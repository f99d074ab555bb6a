"""A rehearsal: a second model, trained without the latest rows and without some ids, answers those rows.

It is then thrown away. What stays is how best to mix its forecasts for each kind of row, and its answers.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pyarrow as pa

from cellsvm.core.arrays import Doubles, Flags, Ints
from cellsvm.core.rows import Rows
from cellsvm.features.survey import Survey
from cellsvm.features.unlike import FEWEST_HELD, HeldBack, Ids, Series, Timeline, timeline_of
from cellsvm.model import Model
from cellsvm.model.unlike import ALL_HELD, KINDS, LATER, TIME_HELD, UNSEEN, VIEWS, Mix, Outlook
from cellsvm.outputs.classes import ClassOutputs
from cellsvm.outputs.numbers import NumberOutputs
from cellsvm.problems.metrics import headline_losses, log_losses
from cellsvm.solvers.cpu.backend import CpuBackend

MOST_ANSWERED = 4000  # rows of each kind
STEPS_PER_REACH, MOST_STEPS = 4, 24  # back in time
SLOPE_REACHES = 2  # over which the recent slope is taken
STEPS = (0.1, 0.25, 0.5, 1.0)
TRENDS, DAMPED = (0.0, 0.25, 0.5, 0.75, 1.0), 0.5  # without evidence, half a trend is followed
LEAST_GAIN = 0.005  # for a mix to move; this and the next are in the logarithm of the loss
TREND_DOUBT, WEIGHT_DOUBT = 2.0, 0.03

Fit = Callable[[pa.Table], tuple[Model, Rows]]  # the model, and the rows as it encoded them


@dataclass(frozen=True)
class Rehearsal:
    """The arrays have an entry for each row that was held back."""

    timeline: Timeline | None  # this and the next two are the real model's
    series: Series | None
    ids: Ids | None
    forecasters: list[str]
    mixes: list[Mix]  # for the kinds from 1 on
    kind: Ints
    is_stranger: Flags
    time: Doubles  # the real model's feature
    ahead: Doubles
    target: Doubles
    weight: Doubles
    answers: Doubles  # [classes, rows] of probabilities, or [levels or 1, rows] in the target's units
    losses: Doubles  # the headline ones

    @property
    def used(self) -> tuple[str, ...]:
        """The forecasters that some mix gives a weight."""
        return tuple(compress(self.forecasters, np.any([mix.weights for mix in self.mixes], axis=(0, 1))))

    def rows_for(self, kind: int) -> Flags:
        return _rows_for(kind, self.kind)


def _rows_for(kind: int, kinds: Ints) -> Flags:
    """Its own, or where they are too few, the most similar."""
    choices = [kinds == kind, (kinds & kind) == kind, kinds >= UNSEEN if kind >= UNSEEN else kinds > 0]
    return next((rows for rows in choices if rows.sum() >= FEWEST_HELD), kinds > 0)


def history(model: Model, timeline: Timeline | None, reach: float, backend: CpuBackend) -> Doubles:
    """[outputs, times, rows]: a few rows' scores, at the end of training and at steps before it."""
    probes = model.background
    if timeline:
        step = reach / STEPS_PER_REACH
        steps = min(int((timeline.end - timeline.start) / step), MOST_STEPS)
        probes = np.tile(probes, (steps + 1, 1))
        times = timeline.end - step * np.arange(steps + 1)
        probes[:, timeline.feature] = times.repeat(len(model.background))
    scores = model.scorer.scores(probes, backend, backend.pool)
    return scores.reshape(len(scores), -1, len(model.background))


def outlook_of(past: Doubles, timeline: Timeline | None, series: Series | None, reach: float) -> Outlook:
    levels = past[:, : SLOPE_REACHES * STEPS_PER_REACH + 1].mean(axis=2)
    times = np.arange(levels.shape[1]) * -reach / STEPS_PER_REACH
    times -= times.mean()
    return Outlook(timeline, series, reach, levels.mean(axis=1), levels @ times / (times @ times or 1))


def rehearse(survey: Survey, held: HeldBack, fit: Fit, backend: CpuBackend) -> Rehearsal:
    sample, table, is_held = survey.sample, held.table, held.is_later | held.is_stranger
    if survey.encoder.classes:  # a class that only the held rows have lends one, so that the classes agree
        classes, first = np.unique(sample.target, return_index=True)
        is_held[first[~np.isin(classes, sample.target[~is_held])]] = False
    model, trained = fit(table.filter(~is_held))
    kinds = (LATER * held.is_later + UNSEEN * held.is_unseen) * is_held
    shuffled = np.lexsort((sample.target, sample.identity))
    picked = np.concatenate([shuffled[kinds[shuffled] == kind][:MOST_ANSWERED] for kind in KINDS])
    kinds, rows, features = kinds[picked], sample[picked], model.encoder.features(table.take(picked))

    timeline = held.timeline and timeline_of(model.encoder, trained.features, held.timeline.column)
    series = Series.of(model.encoder, trained.features, timeline) if timeline else None
    ahead = timeline.ahead(features) * (kinds & LATER) if timeline else np.zeros(len(rows))
    reach, outputs = float(ahead.max()), model.outputs
    timeline = timeline if reach else None
    outlook = outlook_of(history(model, timeline, reach, backend), timeline, series, reach)
    assert isinstance(outputs, ClassOutputs | NumberOutputs)
    views = {
        view: model.scorer.forecasts(outlook.viewed(features, view), backend, backend.pool)
        for view in (VIEWS if series else [TIME_HELD])
    }
    mixes, scores = [], np.empty(views[TIME_HELD].shape[1:])
    for kind in KINDS:
        like = _rows_for(kind, kinds)
        own = {view: each[..., like] for view, each in views.items() if view == TIME_HELD or kind & LATER}
        mixes.append(_best_mix(outputs, outlook, own, ahead[like], rows[like]))
        scores[:, kinds == kind] = outlook.mixed(mixes[-1], views, ahead)[:, kinds == kind]

    real, time = timeline and held.timeline, np.zeros(len(rows))
    if timeline and real:
        time, ahead = rows.features[:, real.feature].astype(np.float64), ahead * timeline.unit / real.unit
    needs_series = any(mix.weights[ALL_HELD].any() for mix in mixes)
    return Rehearsal(
        real,
        Series.of(survey.encoder, sample.features, real) if real and needs_series else None,
        held.ids,
        model.scorer.forecasters,
        mixes,
        kinds,
        held.is_stranger[picked],
        time,
        ahead,
        rows.target,
        rows.weight,
        _answers(outputs, scores),
        headline_losses(outputs.problem, outputs.predict(scores, (), 0.9).predictions, rows.target),
    )


def _answers(outputs: ClassOutputs | NumberOutputs, scores: Doubles) -> Doubles:
    if isinstance(outputs, NumberOutputs):
        return np.atleast_2d(outputs.predict(scores, (), 0.9).predictions.T)
    assert outputs.link
    return outputs.link.probabilities(outputs.class_scores(scores))


def _best_mix(
    outputs: ClassOutputs | NumberOutputs,
    outlook: Outlook,
    views: dict[int, Doubles],
    ahead: Doubles,
    rows: Rows,
) -> Mix:
    """Steps from the usual scores towards one forecast or another, for as long as that clearly gains.

    Later rows are one draw of the future, however many they are, so there it costs to leave the start.
    """
    problem, shape, looks_ahead = outputs.problem, (len(VIEWS), len(views[TIME_HELD])), bool(ahead.any())
    corners = list(np.eye(len(views) * shape[1], math.prod(shape)).reshape(-1, *shape))
    if problem.classes or not looks_ahead:  # the mean score; a number's level does not return to it
        corners.append(np.zeros(shape))
    if isinstance(outputs, ClassOutputs) and outputs.threshold:  # which was set for the usual scores
        return Mix(corners[0])
    start = Mix(corners[0], DAMPED * looks_ahead)

    def cost(mix: Mix) -> float:
        answers = _answers(outputs, outlook.mixed(mix, views, ahead))
        if problem.classes:
            losses = log_losses(answers, rows.target.astype(np.int64))
        else:
            losses = headline_losses(problem, answers.T if problem.levels else answers[0], rows.target)
        doubt = TREND_DOUBT * (mix.trend - start.trend) ** 2
        doubt += WEIGHT_DOUBT * looks_ahead * ((mix.weights - start.weights) ** 2).sum()
        return float(math.log(rows.weight @ losses + 1e-300) + doubt)

    mix, lowest = start, cost(start)
    while True:
        moves = [
            replace(mix, weights=mix.weights + step * (corner - mix.weights))
            for corner in corners
            for step in STEPS
        ]
        moves += [replace(mix, trend=trend) for trend in TRENDS if looks_ahead]
        costs = list(map(cost, moves))
        if not min(costs) < lowest - LEAST_GAIN:
            return mix
        mix, lowest = moves[int(np.argmin(costs))], min(costs)

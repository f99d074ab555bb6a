"""Weighs a blend's members by their held-out scores."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from cellsvm.core.arrays import Doubles, Flags
from cellsvm.core.rows import Distinct
from cellsvm.outputs.numbers import NumberOutputs, level_shifts
from cellsvm.problems.metrics import headline, headline_losses
from cellsvm.problems.problem import Problem
from cellsvm.scorers.blend import soft_logits
from cellsvm.training.recurrence import evidence_weights

EVENNESS, WHOLENESS = 10.0, 2.0  # in log likelihood: the pull towards equal weights, and towards a sum of 1
SHIFT_PULL = 0.25  # keeps the intercept of a class with no held-out row finite
LEAST_SHARE = 0.04  # of the weights; a member with less is not worth its time
LEAST_TOTAL = 0.05  # a few rows may favour no member at all, yet their order is better than none
MOST_VALUES = 60_000  # rows times outputs; a few weights need no more
RECENTRING_STEPS = 8
SOFTNESSES = 0.02, 0.06, 0.2, 0.6, 2.0


@dataclass(frozen=True)
class Mixture:
    weights: Doubles  # 0 for a member that earns too little
    intercept: Doubles
    misfit: float  # minus the log likelihood, with the pulls

    def scores(self, members: list[Doubles]) -> Doubles:
        total: Doubles = sum(map(np.multiply, self.weights, members), self.intercept[:, None])
        return total

    def recentred(self, problem: Problem, members: list[Doubles], rows: Distinct) -> "Mixture":
        """With the intercept that makes each class as likely on these rows as it is common among them."""
        if not problem.classes or len(np.unique(rows.target)) < 2:
            return self
        scores, y, shift = self.scores(members), problem.targets(rows.target), np.zeros(problem.outputs)
        weight = evidence_weights(rows)
        counts = (y > 0) @ weight
        for _ in range(RECENTRING_STEPS):
            expected = counts + misfit(problem, scores + shift[:, None], y, weight)[1].sum(axis=1)
            shift += np.log((counts + 0.5) / (expected + 0.5)) * (counts > 0)
        return replace(self, intercept=self.intercept + shift)


def misfit(problem: Problem, scores: Doubles, y: Doubles, weight: Doubles) -> tuple[float, Doubles]:
    """Minus the log likelihood, and its slope by each score. A number's noise takes its likeliest size."""
    if problem.classes == 2:
        losses = np.log1p(np.exp(-np.abs(scores[0]))) + np.maximum(-y[0] * scores[0], 0)
        return float(losses @ weight), y * np.expm1(-losses) * weight
    if problem.classes:
        odds = np.exp(scores := scores - scores.max(axis=0))
        total = odds.sum(axis=0)
        return float((np.log(total) - (scores * (y > 0)).sum(axis=0)) @ weight), (
            odds / total - (y > 0)
        ) * weight
    residual, levels = y - scores, np.array(problem.levels or [0.5])[:, None]
    pull = np.where(residual > 0, levels, levels - 1) * weight
    power = 2 if problem.is_quadratic else 1
    pull *= np.abs(residual) if problem.is_quadratic else 1
    loss, rows = float(np.vdot(pull, residual)) + 1e-24, float(weight.sum())
    return rows / power * np.log(loss), -rows / loss * pull


def fit_mixture(problem: Problem, members: list[Doubles], target: Doubles, weight: Doubles) -> Mixture:
    """`members` are their scores of rows in random order. `weight` counts a row that is drawn once as 1."""
    rows = slice(max(MOST_VALUES // problem.outputs, 2000))
    y, weight = problem.targets(target[rows]), weight[rows]
    if not len(weight) or (problem.classes and (y == y[:, :1]).all()):  # there is nothing to tell apart
        return Mixture(np.full(len(members), 1 / len(members)), np.zeros(problem.outputs), 0.0)
    scores = np.array([_at_levels(problem, own[:, rows], y, weight) for own in members])
    shifts = (scores - np.array([np.broadcast_to(own[:, rows], scores.shape[1:]) for own in members]))[
        :, :, 0
    ]
    is_kept = np.ones(len(members), bool)
    while True:
        mixture = _best_mixture(problem, scores, y, weight, is_kept)
        shares = np.where(is_kept, mixture.weights / mixture.weights.sum(), np.inf)
        if shares.min() >= LEAST_SHARE:
            return replace(mixture, intercept=mixture.intercept + mixture.weights @ shifts)
        is_kept[shares.argmin()] = False


def _at_levels(problem: Problem, scores: Doubles, y: Doubles, weight: Doubles) -> Doubles:
    """A member that knows only the mean takes its residuals' own levels."""
    return scores + level_shifts(problem, y - scores, weight)[:, None] if problem.levels else scores


def _best_mixture(problem: Problem, scores: Doubles, y: Doubles, weight: Doubles, is_kept: Flags) -> Mixture:
    scores = scores[is_kept]
    count, means = len(scores), scores @ weight / weight.sum()
    unit = 1.0 if problem.classes else float(y.std()) or 1.0
    centred, centre = (scores - means[:, :, None]).reshape(count, -1), means.mean(axis=0)

    def cost(values: Doubles) -> tuple[float, Doubles]:
        weights, shift = values[:count], values[count:]
        blended = (weights @ centred).reshape(len(shift), -1) + (centre + unit * shift)[:, None]
        total, slopes = misfit(problem, blended, y, weight)
        uneven, excess = weights - weights.mean(), weights.sum() - 1
        total += EVENNESS * uneven @ uneven + WHOLENESS * excess**2 + SHIFT_PULL * shift @ shift
        by_weight = centred @ slopes.ravel() + 2 * (EVENNESS * uneven + WHOLENESS * excess)
        return total, np.concatenate([by_weight, unit * slopes.sum(axis=1) + 2 * SHIFT_PULL * shift])

    starts = [
        np.concatenate([own, (own @ means - centre) / unit])
        for own in (np.full(count, 1 / count), *np.eye(count))
    ]
    bounds = [(LEAST_TOTAL * (count == 1) + 1e-12, None)] * count + [(None, None)] * len(centre)
    start = min(starts, key=lambda values: cost(values)[0])
    best = minimize(cost, start, jac=True, bounds=bounds, options={"maxiter": 50, "ftol": 1e-7})
    weights = np.zeros(len(is_kept))
    weights[is_kept] = best.x[:count]
    return Mixture(weights, centre + unit * best.x[count:] - best.x[:count] @ means, float(best.fun))


def own_loss(problem: Problem, scores: Doubles, rows: Distinct) -> float | None:
    """One member's, calibrated alone: the log loss for classes, and else the headline metric."""
    if not len(rows):
        return None
    weight = rows.weight / rows.copies
    scores = fit_mixture(problem, [scores], rows.target, weight / weight.mean()).scores([scores])
    if problem.classes:
        return misfit(problem, scores, problem.targets(rows.target), weight / weight.sum())[0]
    answers = (
        NumberOutputs(problem).calibrated(scores, rows.target, weight).predict(scores, (), 0.9).predictions
    )
    return headline(problem, float(headline_losses(problem, answers, rows.target) @ weight / weight.sum()))


def best_softness(problem: Problem, scores: Doubles, rows: Distinct) -> float:
    """For the held-out scores of a least-squares classifier."""
    some = slice(max(MOST_VALUES // 8 // problem.outputs, 2000))
    scores, rows = scores[:, some], rows[some]
    weight = rows.weight / rows.copies
    return min(
        SOFTNESSES,
        key=lambda softness: (
            fit_mixture(problem, [soft_logits(scores, softness)], rows.target, weight).misfit
        ),
    )

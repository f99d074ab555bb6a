"""A regressor's answers: one number, or one for each level, sorted so that they never cross."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from cellsvm.core.arrays import Doubles
from cellsvm.core.checks import finite, require, shaped
from cellsvm.features.histograms import Histogram
from cellsvm.outputs.conformal import Ranking
from cellsvm.outputs.prediction import Extra, Prediction
from cellsvm.problems.problem import Problem

ON_LIMIT = 0.01  # the share of targets on their extreme that marks it as a limit, such as a cap or zero
EXPECTILE_STEPS = 12


@dataclass(frozen=True)
class NumberOutputs:
    problem: Problem
    stretch: float = 1.0
    floor: float | None = None  # where many targets sit on a limit, predictions keep to it
    ceiling: float | None = None
    # By how much held-out targets fell outside the predictions, on the fitted scale.
    misses: Ranking | None = None
    shifts: Doubles | None = None  # [levels], on the fitted scale
    is_never_negative: bool = False  # of the held-out targets, and so of the intervals
    held_answers: Histogram | None = None  # of the held-out predictions; with levels, of their means
    kind: Literal["numbers"] = "numbers"

    @property
    def extras(self) -> set[Extra]:
        return {"scores", "intervals"} if self.misses else {"scores"}

    def predict(
        self, scores: Doubles, extras: Collection[Extra], coverage: float, bounds: Doubles | float = -np.inf
    ) -> Prediction:
        """`bounds` are on each row's miss, where they exceed that of the held-out rows."""
        scores = self._in_order(scores)
        values = self.outward(scores, self.stretch)
        intervals = None
        if "intervals" in extras and self.misses:
            reach, middle = np.maximum(self.misses.bound(coverage), bounds), (scores[0] + scores[-1]) / 2
            ends = np.array([np.minimum(scores[0] - reach, middle), np.maximum(scores[-1] + reach, middle)])
            intervals = self.outward(ends, 1.0).T
            intervals = np.maximum(intervals, 0) if self.is_never_negative else intervals
        answers = values.T if self.problem.levels else values[0]
        return Prediction(answers, scores=answers if "scores" in extras else None, intervals=intervals)

    def _in_order(self, scores: Doubles) -> Doubles:
        scores = np.sort(scores, axis=0) if len(scores) > 1 else scores
        return scores if self.shifts is None else np.sort(scores + self.shifts[:, None], axis=0)

    def recentred(self, scores: Doubles, target: Doubles, weight: Doubles) -> "NumberOutputs":
        """A fit misses its own rows by less than new ones, so its outer levels lie too close together."""
        residuals = self.problem.scale.inward(target) - self._in_order(scores)
        return replace(self, shifts=shrunk(level_shifts(self.problem, residuals, weight), residuals))

    def outward(self, scores: Doubles, stretch: float) -> Doubles:
        values = self.problem.scale.outward(scores, stretch)
        values = values if self.floor is None else np.maximum(values, self.floor)
        return values if self.ceiling is None else np.minimum(values, self.ceiling)

    def misses_of(self, scores: Doubles, target: Doubles) -> Doubles:
        fitted = self.problem.scale.inward(target)
        misses = np.maximum(scores.min(axis=0) - fitted, fitted - scores.max(axis=0))
        # A target on a limit is covered by any interval that reaches the limit.
        misses = np.where(target == self.floor, scores.min(axis=0) - fitted, misses)
        return np.asarray(np.where(target == self.ceiling, fitted - scores.max(axis=0), misses))

    def calibrated(self, scores: Doubles, target: Doubles, weight: Doubles) -> "NumberOutputs":
        scale, scores = self.problem.scale, self._in_order(scores)
        misses = self.misses_of(scores, target)
        stretch = 1.0 if self.problem.levels else scale.best_stretch(scores[0], target, weight)
        answers = Histogram.of_numbers(self.outward(scores, stretch).mean(axis=0))
        return replace(
            self,
            stretch=stretch,
            misses=Ranking.of(misses),
            is_never_negative=bool(target.min() >= 0),
            held_answers=answers,
        )

    def check(self, scores: int, classes: int) -> None:
        problem, scale = self.problem, self.problem.scale
        require(not problem.classes and not problem.odds and problem.outputs == scores, "outputs")
        numbers = [self.stretch, self.floor, self.ceiling, scale.centre, scale.half_range, scale.pole]
        require(
            all(number is None or math.isfinite(number) for number in [*numbers, scale.side]),
            "target's scale",
        )
        if self.shifts is not None:
            finite("levels", self.shifts, scores)
        if misses := self.misses:
            shaped("intervals", misses.values, None)
            finite("intervals", misses.shares, len(misses.values))


def limits_of(target: Doubles) -> tuple[float | None, float | None]:
    """The floor and the ceiling that predictions should keep to."""
    least = max(ON_LIMIT * len(target), 5)
    floor, ceiling = (
        float(end) if np.count_nonzero(target == end) >= least else None
        for end in (target.min(), target.max())
    )
    return 0.0 if floor is None and target.min() >= 0 else floor, ceiling


def level_shifts(problem: Problem, residuals: Doubles, weight: Doubles) -> Doubles:
    """Each level's own quantile or expectile of `residuals`, which are [levels or 1, rows]."""
    levels = np.array(problem.levels)[:, None]
    residuals = np.broadcast_to(residuals, (len(levels), len(weight)))
    shifts: Doubles = np.zeros(len(levels))
    if problem.loss == "pinball":
        for k, own in enumerate(residuals):
            shifts[k] = np.quantile(own, levels[k, 0], weights=weight, method="inverted_cdf")
        return shifts
    for _ in range(EXPECTILE_STEPS):
        pull = weight * np.where(residuals > shifts[:, None], levels, 1 - levels)
        shifts = (residuals * pull).sum(axis=1) / pull.sum(axis=1)
    return shifts


def shrunk(shifts: Doubles, residuals: Doubles) -> Doubles:
    """Without the part that chance explains in so few rows (James and Stein, 1961)."""
    lower, upper = np.quantile(residuals, [0.25, 0.75], axis=1)
    variance = (upper - lower) ** 2 / residuals.shape[1]  # about that of a median
    kept: Doubles = shifts * np.maximum(1 - variance / np.maximum(shifts**2, 1e-30), 0)
    return kept

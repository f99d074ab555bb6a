"""A classifier's answers. The label, the largest score and the largest probability agree, except
under `dag`, a threshold or costs."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from cellsvm.core.arrays import Doubles, Floats, Ints
from cellsvm.core.checks import finite, positions, require, shaped
from cellsvm.outputs.conformal import Ranking
from cellsvm.outputs.prediction import Extra, Prediction
from cellsvm.outputs.thresholds import NormalScores
from cellsvm.problems.calibration import Link, fit_link
from cellsvm.problems.problem import Problem

TIED_LOGITS = 0.02
_BOTH_SIGNS = np.array([[-1.0], [1.0]])
SHIFT_EVIDENCE = 2.0  # standard errors by which shifting the classes must cut the held-out errors


@dataclass(frozen=True)
class Labelled:
    """Held-out rows, kept so that the decision can be changed without training."""

    scores: Floats  # [outputs, rows]; for more than two classes, [classes, rows]
    truth: Ints
    weight: Doubles
    copies: Ints


@dataclass(frozen=True)
class Threshold:
    positive: int  # the class that an alarm names
    value: float  # on the score of that class


@dataclass(frozen=True)
class ClassOutputs:
    problem: Problem
    held_out: Labelled
    link: Link | None  # None without folds
    point: int = 0  # with two classes, the output that decides
    eliminates: bool = False  # `dag`
    threshold: Threshold | None = None
    costs: Doubles | None = None  # [true class, predicted class]
    reserved: NormalScores | None = None
    kind: Literal["classes"] = "classes"

    @property
    def extras(self) -> set[Extra]:
        return {"scores", "probabilities", "sets"} if self.link else {"scores"}

    @property
    def positive(self) -> int:
        """Of two classes, the one that an alarm names: the threshold's, else the rarer, else the second."""
        if self.threshold:
            return self.threshold.positive
        first, second = np.bincount(self.held_out.truth, self.held_out.copies, 2)
        return int(second <= first)

    def class_scores(self, scores: Doubles) -> Doubles:
        """[classes, rows], before any shift or threshold."""
        return self.problem.class_scores(scores[self.point, None] if self.problem.classes == 2 else scores)

    @cached_property
    def held_class_scores(self) -> Doubles:
        scores = self.held_out.scores.astype(np.float64)
        return self.class_scores(scores) if self.problem.classes == 2 else scores

    def held_labels(self) -> Ints:
        """The held-out rows' labels; not under `dag`, whose pairs' scores are not kept."""
        return self._labels(self.held_class_scores)

    def predict(
        self, scores: Doubles, extras: Collection[Extra], coverage: float, bounds: Doubles | float = -np.inf
    ) -> Prediction:
        """`bounds` are on each row's surprise, where they exceed that of the held-out rows."""
        if not extras and self._goes_by_sign:
            return Prediction((scores[self.point] > 0).astype(np.int64))
        raw = self.class_scores(scores)
        eliminates = self.eliminates and self.costs is None
        answer = Prediction(_eliminate(scores, self.problem.classes) if eliminates else self._labels(raw))
        if "scores" in extras:
            answer.scores = self._decisive(raw).T
        if self.link and ("probabilities" in extras or "sets" in extras):
            probabilities = self.link.probabilities(raw)
            if "probabilities" in extras:
                answer.probabilities = probabilities.T
            if "sets" in extras:
                answer.sets = (probabilities >= self._least_probability(coverage, bounds)).T
        return answer

    @cached_property
    def _goes_by_sign(self) -> bool:
        """Whether a label needs nothing but its score's sign, which spares a single row much work."""
        is_moved = self.threshold or self.costs is not None or (self.link and self.link.has_shifts)
        return self.problem.classes == 2 and not is_moved and not self.eliminates

    def _labels(self, raw: Doubles) -> Ints:
        labels: Ints
        if self.costs is not None and self.link:
            labels = (self.costs.T @ self.link.probabilities(raw)).argmin(axis=0)
        elif self.problem.classes == 2:
            labels = (self._margin(raw) > 0).astype(np.int64)
        else:
            labels = self._decisive(raw).argmax(axis=0)
        return labels

    def _decisive(self, raw: Doubles) -> Doubles:
        """With two classes, each score is the other's negative."""
        if self.problem.classes == 2:
            both: Doubles = _BOTH_SIGNS * self._margin(raw)
            return both
        return self.link.shifted(raw) if self.link else raw

    def _margin(self, raw: Doubles) -> Doubles:
        """The second of two classes wins above zero."""
        if self.threshold:
            raw = raw - (1 if self.threshold.positive else -1) * self.threshold.value
        elif self.link and self.link.has_shifts:
            raw = self._link_of_margins.shifted(raw)
        margin: Doubles = raw[1]
        return margin

    @cached_property
    def _link_of_margins(self) -> Link:
        assert self.link
        return replace(self.link, shifts=self.link.shifts - self.link.shifts[0])

    def _least_probability(self, coverage: float, bounds: Doubles | float) -> Doubles:
        """Of a class in a set. Where scores level off, only rounding would tell a row from the bound."""
        least: Doubles = -np.maximum(self._surprises.bound(coverage), bounds)
        return least - TIED_LOGITS * least * (1 - least)

    @cached_property
    def _surprises(self) -> Ranking:
        assert self.link
        truth = self.held_out.truth
        own = self.link.probabilities(self.held_class_scores)[truth, np.arange(len(truth))]
        return Ranking.of(-own)

    def check(self, scores: int, classes: int) -> None:
        problem, held = self.problem, self.held_out
        require(
            problem.classes == classes and problem.outputs == scores and 0 <= self.point < scores, "outputs"
        )
        require(problem.pairs or not self.eliminates, "outputs")
        positions("held-out rows", held.truth, classes)
        shaped("held-out rows", held.scores, scores if classes == 2 else classes, len(held.truth))
        finite("held-out rows", held.weight, len(held.truth))
        shaped("held-out rows", held.copies, len(held.truth))
        if link := self.link:
            finite("calibration", link.knots, None)
            finite("calibration", link.slopes, len(link.knots) + 1)
            finite("calibration", link.shifts, classes)
            require((link.slopes > 0).all() and (np.diff(link.knots) > 0).all(), "calibration")
        if threshold := self.threshold:
            require(
                classes == 2 and threshold.positive in (0, 1) and math.isfinite(threshold.value), "threshold"
            )
        if self.costs is not None:
            finite("costs", self.costs, classes, classes)
        if self.reserved:
            self.reserved.check()


def _eliminate(scores: Doubles, classes: int) -> Ints:
    """The first and the last class left meet, and the loser goes (Platt et al., 2000)."""
    rows = np.arange(scores.shape[1])
    first, last = np.zeros(len(rows), np.int64), np.full(len(rows), classes - 1)
    for _ in range(classes - 1):
        last_wins = scores[first * (2 * classes - first - 3) // 2 + last - 1, rows] > 0
        first, last = first + last_wins, last - ~last_wins
    return first


def calibrate(
    scores: Doubles, truth: Ints, weight: Doubles, may_shift: bool, must_shift: bool = False
) -> Link:
    """From [classes, rows]. The machine's own labels stand unless shifts clearly do better."""
    if (may_shift or must_shift) and len(truth):
        link = fit_link(scores, truth, weight, shifts=True)
        was_wrong, is_wrong = (own.argmax(axis=0) != truth for own in (scores, link.logits(scores)))
        saved = weight * (was_wrong * 1.0 - is_wrong)
        if must_shift or not link.shifts.any() or saved.sum() > SHIFT_EVIDENCE * np.sqrt(saved @ saved):
            return link
    return fit_link(scores, truth, weight, shifts=False)

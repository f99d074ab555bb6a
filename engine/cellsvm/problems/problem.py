"""A scenario as targets and costs for the one dual. No scenario brings a solver of its own."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
from numba import njit

from cellsvm.core.arrays import Doubles, Ints
from cellsvm.problems.losses import LOSSES, Loss
from cellsvm.problems.target import TargetScale
from cellsvm.solvers.backend import Dual


@dataclass(frozen=True)
class Task:
    """Some of a model's outputs, posed on some of a cell's points."""

    outputs: Ints
    members: Ints | slice
    dual: Dual


@dataclass(frozen=True)
class Problem:
    loss: Loss
    classes: int = 0  # with two, one output is positive for the second; with more, see `pairs`
    # an output for each pair of classes, positive for the second; else one for each class
    pairs: bool = False
    odds: tuple[float, ...] = ()  # an output for each of these weights of the second class against the first
    levels: tuple[float, ...] = ()  # an output for each quantile or expectile level
    epsilon: float = 0.0  # on the fitted scale
    scale: TargetScale = field(default_factory=TargetScale)

    @property
    def outputs(self) -> int:
        if self.classes > 2:
            return self.classes * (self.classes - 1) // 2 if self.pairs else self.classes
        return len(self.odds or self.levels) or 1

    @property
    def is_quadratic(self) -> bool:
        return LOSSES[self.loss].is_quadratic

    @property
    def cost_unit(self) -> float:
        """A user's C, which goes with the target's own units, divided by the C of the fitted scale."""
        return 1.0 if self.is_quadratic else self.scale.half_range

    def least_squares(self) -> "Problem":
        """The cheap stand-in on which the pilot chooses the space and the kernel."""
        return replace(self, loss="squared", pairs=False, odds=(), levels=(), epsilon=0.0)

    def targets(self, target: Doubles) -> Doubles:
        """[1 or classes, rows]"""
        if self.loss == "one_class":
            return np.ones((1, len(target)))
        if not self.classes:
            return self.scale.inward(target)[None]
        return np.where(target == np.arange(self.classes == 2, self.classes)[:, None], 1.0, -1.0)

    def pose(
        self, target: Doubles, weight: Doubles, point: Ints, offset: Doubles | None
    ) -> tuple[Doubles, list[Task]]:
        """A cell's intercepts and duals. Rows at one `point` are merged. Only a `Correction` has an `offset`.

        An output whose target is constant needs no dual, so a cell of one class is free.
        """
        intercept, tasks = np.zeros(self.outputs), []
        for outputs, y, own_weight in self._parts(target, weight):
            if point[-1] + 1 < len(point):
                starts = np.flatnonzero(np.diff(point, prepend=-1))
                totals = np.add.reduceat(y * own_weight, starts, axis=1)
                own_weight = np.add.reduceat(own_weight, starts)
                y = totals / np.maximum(own_weight, 1e-300)
            members: Ints | slice = slice(None) if own_weight.all() else np.flatnonzero(own_weight)
            y, own_weight = y[:, members], own_weight[members]
            if not len(own_weight):
                continue
            varies = (np.ptp(y, axis=1) > 1e-12) | (self.loss == "one_class")
            mean = y @ own_weight / own_weight.sum()
            intercept[outputs] = np.where(varies, mean if LOSSES[self.loss].is_centred else 0, y[:, 0])
            if varies.any():
                outputs = outputs[varies]
                dual = self.dual(outputs, y[varies] - intercept[outputs, None], own_weight)
                tasks.append(Task(outputs, members, dual))
        return intercept, tasks

    def _parts(self, target: Doubles, weight: Doubles) -> Iterator[tuple[Ints, Doubles, Doubles]]:
        """Outputs that share their rows' weights, with their targets."""
        if self.pairs:
            for output, (first, second) in enumerate(combinations(range(self.classes), 2)):
                sign = (target == second) - (target == first).astype(np.float64)
                yield np.array([output]), sign[None], weight * np.abs(sign)
        elif self.odds:
            for output, odds in enumerate(self.odds):
                class_weight = np.where(target == 1, odds**0.5, odds**-0.5)
                yield np.array([output]), self.targets(target), weight * class_weight
        else:
            y = np.broadcast_to(self.targets(target), (self.outputs, len(target)))
            yield np.arange(self.outputs), y, weight

    def dual(self, outputs: Ints, y: Doubles, weight: Doubles) -> Dual:
        weights = np.repeat(weight[None], len(y), axis=0)
        levels = np.array(self.levels)[outputs, None] if self.levels else np.zeros(0)
        above, below = LOSSES[self.loss].prices(weights, y, levels)
        floor = np.zeros(1) if self.loss == "one_class" else y.min(axis=1)
        y = np.ascontiguousarray(y)
        return Dual(y, above, below, weights, floor, y.max(axis=1), self.epsilon, self.is_quadratic)

    def class_scores(self, scores: Doubles) -> Doubles:
        """[classes, rows] from [outputs, rows]. With pairs, a class scores its worst margin."""
        if self.classes == 2:
            both = np.zeros((2, scores.shape[1]))
            both[1] = scores[len(scores) // 2]
            return both
        return worst_margins(np.ascontiguousarray(scores, np.float64), self.classes) if self.pairs else scores


@njit(cache=True, nogil=True)
def worst_margins(scores: Doubles, classes: int) -> Doubles:
    worst, pair = np.full((classes, scores.shape[1]), np.inf), 0
    for first in range(classes):
        for second in range(first + 1, classes):
            for row in range(scores.shape[1]):
                worst[first, row] = min(worst[first, row], -scores[pair, row])
                worst[second, row] = min(worst[second, row], scores[pair, row])
            pair += 1
    return worst

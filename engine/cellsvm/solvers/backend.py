"""The one dual problem, and the interface of whatever solves it.

With no offset and c = C * weight, every loss is

    minimise  b'Kb/2 - y'b + epsilon*|b|_1 + sum(r * b^2)/2   over   lo <= b <= hi.

A `Dual` gives it by the cost of a residual y - f on either side. A residual beyond epsilon costs
C * above (or C * below, if negative) times its size, which makes hi = C * above, lo = -C * below and
r = 0. If `quadratic`, it costs that times its square: then b is unbounded, and r is 1/(2 C above)
where b > 0 and 1/(2 C below) elsewhere. A held-out row has lo = hi = 0.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from cellsvm.core.arrays import Doubles, Floats
from cellsvm.core.kernel import Kernel
from cellsvm.solvers.folds import Folds


@dataclass(frozen=True)
class Dual:
    """Problems on the same points, one for each output. Arrays are [outputs, points]."""

    y: Doubles
    above: Doubles
    below: Doubles
    weight: Doubles  # `tol` bounds the gap divided by C times the trained points' weight
    floor: Doubles  # [outputs]: the gap's primal loss is taken on predictions clipped to this range
    ceiling: Doubles
    epsilon: float = 0.0
    quadratic: bool = False

    @cached_property
    def is_ridge(self) -> bool:
        """Whether every output is least squares with the same weights, so that one linear system serves."""
        return self.quadratic and bool(
            (self.above == self.below[0]).all() and (self.below == self.below[0]).all()
        )


class Points(Protocol):
    """Rows in the back end's own form, with whatever it keeps between solves."""

    def __len__(self) -> int: ...


@dataclass(frozen=True)
class Solution:
    # [outputs, fits, points]: a fit for each fold, or one for leave-one-out or no folds
    coefficients: Doubles
    held_out: Doubles  # [outputs, points]: each validated point's score from a fit that left it out
    fitted: Doubles  # [outputs, points]: the score of the fits' mean
    gap: float  # the largest, divided by the cost
    converged: bool
    warm_start: Any = None  # for the back end alone


@dataclass(frozen=True)
class Request:
    points: Points
    dual: Dual
    folds: Folds
    kernel: Kernel
    C: float
    tol: float
    previous: Solution | None = None  # of this request with another C or tol
    guess: Doubles | None = None  # [outputs, points] of coefficients to start from
    clipped: bool = True
    deadline: float = math.inf  # by time.time(); a solve that meets it returns what it has


class Backend(Protocol):
    def load(self, points: Floats) -> Points: ...

    def solve(self, batch: Sequence[Request]) -> list[Solution]: ...

    def follow(self, batch: Sequence[Request], costs: Sequence[float]) -> list[list[Solution]]:
        """[cost][request]: each request solved at each of these Cs in turn, each from the last."""
        ...

    def evaluate(self, queries: Floats, points: Points, kernel: Kernel, coefficients: Floats) -> Doubles:
        """[outputs, queries] of sum_j coefficients[output, j] * kernel(query, point j)."""
        ...

    def squared_distances(self, queries: Floats, points: Floats) -> Floats:
        """[queries, points], for a few queries."""
        ...


def residual_costs(dual: Dual, scores: Doubles) -> Doubles:
    """[outputs, points] of the loss at C = 1, with the scores clipped to the target's range."""
    residual = dual.y - np.minimum(np.maximum(scores, dual.floor[:, None]), dual.ceiling[:, None])
    size = np.maximum(np.abs(residual) - dual.epsilon, 0)
    costs: Doubles = np.where(residual > 0, dual.above, dual.below) * (
        size * size if dual.quadratic else size
    )
    return costs

"""Probabilities from held-out class scores: softmax(link(score) + shift).

The link is shared by the classes, rises, is piecewise linear and passes through 0. So the likeliest
class is the one with the largest shifted score, and without shifts it is the machine's own choice.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from cellsvm.core.arrays import Doubles, Ints

KNOTS = np.array([-1, -0.5, 0, 0.5, 1.0])  # in units of the largest typical score
PRIOR_SLOPE, SLOPE_DOUBT, BEND_DOUBT, SHIFT_DOUBT = 2.0, 4.0, 1.5, 1.0
FLATTEST = 0.02
MOST_VALUES = 60_000  # rows times classes that a fit looks at; its few parameters need no more
MOST_SHIFTED_CLASSES = 12


@dataclass(frozen=True)
class Link:
    knots: Doubles
    slopes: Doubles  # one more than there are knots
    shifts: Doubles  # [classes]

    @cached_property
    def has_shifts(self) -> bool:
        return bool(self.shifts.any())

    def logits(self, scores: Doubles) -> Doubles:
        """[classes, rows], like `scores`."""
        return _bend(np.ascontiguousarray(scores, np.float64), self.knots, self.slopes, self.shifts)

    def shifted(self, scores: Doubles) -> Doubles:
        """The scores that would give the same logits with no shifts."""
        return self._inverse.logits(self.logits(scores)) if self.has_shifts else scores

    def probabilities(self, scores: Doubles) -> Doubles:
        return _softmax(self.logits(scores))

    @cached_property
    def _inverse(self) -> "Link":
        heights = _bend(self.knots[None], self.knots, self.slopes, np.zeros(1))[0]
        return Link(heights, 1 / self.slopes, np.zeros(len(self.shifts)))


@njit(cache=True, nogil=True)
def _bend(values: Doubles, knots: Doubles, slopes: Doubles, shifts: Doubles) -> Doubles:
    """The sum over pieces of the slope times the length of the piece between 0 and the value."""
    bent = np.zeros_like(values)
    for piece in range(len(slopes)):
        low, high = knots[piece - 1] if piece else -np.inf, knots[piece] if piece < len(knots) else np.inf
        slope, start = slopes[piece], min(max(0.0, low), high)
        for k in range(len(values)):
            shift = shifts[k] if piece == len(knots) else 0.0
            for row in range(values.shape[1]):
                bent[k, row] += slope * (min(max(values[k, row], low), high) - start) + shift
    return bent


def _softmax(logits: Doubles) -> Doubles:
    odds: Doubles = np.exp(logits - np.maximum.reduce(logits))
    odds /= np.add.reduce(odds)
    return odds


def fit_link(scores: Doubles, truth: Ints, weight: Doubles, shifts: bool) -> Link:
    """Newton's method on the log loss, with weak priors. The rows are in random order."""
    classes = len(scores)
    rows = slice(max(MOST_VALUES // classes, 2000))
    scores, truth, weight = scores[:, rows], truth[rows], weight[rows]
    unit = float(np.clip(np.abs(scores).max(axis=0).mean(), 1e-12, 1)) if len(truth) else 1.0
    pieces, moved = len(KNOTS) + 1, classes * (shifts and classes <= MOST_SHIFTED_CLASSES)
    edges = np.concatenate([[-np.inf], KNOTS, [np.inf]])[:, None, None]
    design = np.zeros((pieces + moved, *scores.shape))
    design[:pieces] = np.clip(scores / unit, edges[:-1], edges[1:]) - np.clip(0, edges[:-1], edges[1:])
    design[pieces + np.arange(moved), np.arange(moved)] = 1
    precision = np.eye(len(design)) / SHIFT_DOUBT**2
    precision[:pieces, :pieces] = np.linalg.inv(SLOPE_DOUBT**2 + BEND_DOUBT**2 * np.eye(pieces))
    prior = np.where(np.arange(len(design)) < pieces, PRIOR_SLOPE, 0.0)
    values = _newton(design, truth, weight * len(weight) / (weight.sum() or 1), prior, precision, pieces)
    return Link(KNOTS * unit, values[:pieces] / unit, values[pieces:] if moved else np.zeros(classes))


def _newton(
    design: Doubles, truth: Ints, weight: Doubles, prior: Doubles, precision: Doubles, slopes: int
) -> Doubles:
    rows, flat = np.arange(len(truth)), design.reshape(len(design), -1)
    observed = design[:, truth, rows] @ weight
    floor = np.where(np.arange(len(prior)) < slopes, FLATTEST, -np.inf)

    def cost(values: Doubles) -> tuple[float, Doubles]:
        shares = _softmax((values @ flat).reshape(design.shape[1:]))
        away = values - prior
        return float(
            away @ precision @ away / 2 - weight @ np.log(np.maximum(shares[truth, rows], 1e-300))
        ), shares

    values = prior
    lowest, shares = cost(values)
    for _ in range(30):
        weighted = design * shares
        means = weighted.sum(axis=1)
        gradient = means @ weight - observed + precision @ (values - prior)
        hessian = (weighted * weight).reshape(flat.shape) @ flat.T - (means * weight) @ means.T + precision
        free = (values > floor) | (gradient < 0)
        step = np.zeros(len(values))
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
        for length in (1, 0.5, 0.1, 0.01):
            tried = np.maximum(values - length * step, floor)
            lower, tried_shares = cost(tried)
            if lower < lowest:
                break
        else:
            break
        values, shares, gained, lowest = tried, tried_shares, lowest - lower, lower
        if gained < 0.05:
            break
    return values

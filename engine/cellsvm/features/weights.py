"""Learns the space by gradient descent on the leave-one-out error of small kernel ridge fits.

Each step takes a few neighbourhoods of rows, so it costs the same at any size and sees the data at its true
density. With G the inverse of K + ridge and b = G y, leaving row i out gives the residual b[i] / G[i, i]
(Sundararajan and Keerthi, 2001). What is learned: a weight for each feature, a slope for each of its
pieces, and a mixing of the features.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import islice

import numpy as np

from cellsvm.cells.tree import some_leaves
from cellsvm.core.arrays import Doubles, Floats, Ints
from cellsvm.core.pool import Pool
from cellsvm.features.scaling import Space
from cellsvm.solvers.cpu import kernels
from cellsvm.solvers.cpu.ridge import invert_with_ridge

NEIGHBOURHOOD = 192
ROWS_PER_VISIT = 40  # a neighbourhood for this many rows is four passes over them; more begins to overfit
FEWEST_VISITS, MOST_VISITS, MOST_STEPS = 60, 400, 100
STEADINESS = 0.75  # a step on several neighbourhoods is longer by this power of their number
PARTITIONS = 5  # neighbourhoods are found again as the space changes
MOST_MIXED = 128
ROWS_PER_MIXED = 4  # for each entry of the mixing, to learn it at the full rate
RIDGES = 3e-4, 0.1  # the smallest, and the first
SCALE_RATE, PIECE_RATE, MIXING_RATE = 0.06, 0.03, 0.05
DAMPING = 0.3
MOMENTUM, MEMORY = 0.8, 0.97  # Adam's


@dataclass(frozen=True)
class Examples:
    features: Floats
    targets: Floats  # [rows, outputs]
    weight: Doubles  # with a mean of 1


@partial(kernels.inner_loop, fastmath={"contract"})
def _add_piece_gradient(features: Floats, edges: Floats, origin: Floats, pulls: Floats, out: Floats) -> None:
    for row in range(len(features)):
        values, pull = features[row], pulls[row]
        for piece in range(len(out)):
            low, high, own = edges[piece], edges[piece + 1], out[piece]
            for f in range(len(own)):
                own[f] += pull[f] * (
                    min(max(values[f], low[f]), high[f]) - min(max(origin[f], low[f]), high[f])
                )


def loss_gradient(
    points: Floats, y: Floats, weight: Doubles, ridge: float, pool: Pool
) -> tuple[Floats, float]:
    """Of half the weighted leave-one-out squared error: with respect to the points, and to log(ridge)."""
    squared = np.ascontiguousarray(
        kernels.distances_between(points, kernels.to_panels(points))[:, : len(points)]
    )
    values = np.empty_like(squared)
    kernels.kernel_values(squared.reshape(-1), kernels.LAPLACE, np.float32(1), values.reshape(-1))
    ridges = ridge / weight
    inverse = invert_with_ridge(values, ridges, pool)

    b, pivots = inverse @ y, inverse.diagonal()[:, None]
    residual = b / pivots
    pull = residual * (weight[:, None].astype(np.float32) / pivots)
    back = inverse @ pull
    inverse *= np.sqrt((pull * residual).sum(axis=1))
    by_matrix = inverse @ inverse.T
    by_matrix -= np.hstack([back, b]) @ (0.5 * np.hstack([b, back])).T
    by_ridge = float(by_matrix.diagonal() @ ridges)
    kernels.laplace_slopes(squared.reshape(-1), values.reshape(-1), by_matrix.reshape(-1))
    centred = points - points[0]
    return 4 * (by_matrix.sum(axis=1)[:, None] * centred - by_matrix @ centred), by_ridge


class Adam:
    """Kingma and Ba's steps (2015), slowing down over the second half of them."""

    def __init__(self, rates: Doubles, steps: int) -> None:
        """A slope below DAMPING times the typical one takes a shorter step, since it may be only noise."""
        self.rates, self.steps = rates, steps
        self.number, (self.momentum, self.power) = 0, np.zeros((2, len(rates)))

    def step(self, gradient: Doubles) -> Doubles:
        """What to subtract."""
        if not np.isfinite(gradient @ gradient):
            return np.zeros(len(gradient))
        pace, self.number = min(1, 2 * (1 - self.number / self.steps)), self.number + 1
        self.momentum += (1 - MOMENTUM) * (gradient - self.momentum)
        self.power += (1 - MEMORY) * (gradient * gradient - self.power)
        pace *= (1 - MEMORY**self.number) ** 0.5 / (1 - MOMENTUM**self.number)
        floor = DAMPING * np.sqrt(self.power[self.rates > 0].mean()) + 1e-30
        step: Doubles = pace * self.rates * self.momentum / (np.sqrt(self.power) + floor)
        return step


class _Learner:
    """Holds the parameters in one vector: log ridge, log scale, log weights, log bends, mixing."""

    def __init__(self, start: Space, rows: int) -> None:
        pieces, width = start.slopes.shape
        mixes = 1 < width <= MOST_MIXED
        support = min(rows / (ROWS_PER_MIXED * width**2), 1)
        sizes = [2, width, pieces * width, width * width * mixes]
        rates = [SCALE_RATE, SCALE_RATE, PIECE_RATE * (pieces > 1), MIXING_RATE * np.sqrt(support / width)]
        self.start, self.rates = start, np.repeat(rates, sizes)
        self.values = np.zeros(sum(sizes), np.float32)
        _, self.weights, bends, mixing = np.split(self.values, np.cumsum(sizes)[:-1])
        self.bends, self.mixing = (
            bends.reshape(pieces, width),
            mixing.reshape(width, width) if mixes else None,
        )
        self.values[0] = np.log(RIDGES[1])
        if self.mixing is not None:
            np.fill_diagonal(self.mixing, 1)

    def space(self) -> Space:
        slopes = self.start.slopes * np.exp(self.bends + (self.weights + self.values[1]))
        return Space(self.start.edges, slopes, self.start.origin, self.mixing)

    def place(self, features: Floats) -> tuple[Space, Floats, Floats]:
        space = self.space()
        warped = replace(space, mixing=None).place(features)
        return space, warped, warped if self.mixing is None else warped @ self.mixing

    @np.errstate(over="ignore", invalid="ignore")
    def gradient(self, examples: Examples, rows: Ints, pool: Pool) -> Doubles:
        features, y = examples.features[rows], examples.targets[rows]
        space, warped, points = self.place(features)
        ridge = float(np.exp(self.values[0]))
        pulls, by_ridge = loss_gradient(points, y - y.mean(axis=0), examples.weight[rows], ridge, pool)
        by_mixing = []
        if self.mixing is not None:
            by_mixing, pulls = [((warped - warped[0]).T @ pulls).ravel()], pulls @ self.mixing.T
        by_bend = np.zeros_like(space.slopes)
        _add_piece_gradient(features, space.edges, space.origin, pulls, by_bend)
        by_bend *= space.slopes
        by_weight = by_bend.sum(axis=0)
        return np.concatenate(
            [[by_ridge, by_weight.sum()], by_weight, by_bend.ravel(), *by_mixing], dtype=np.float64
        )


def _neighbourhoods(
    learner: _Learner, examples: Examples, visits: int, rng: np.random.Generator, pool: Pool
) -> Iterator[Ints]:
    """Without those whose targets are all alike, which teach nothing."""
    for _ in range(visits):
        leaves = some_leaves(learner.space().place(examples.features, pool), NEIGHBOURHOOD, visits, rng, pool)
        mixed = [rows for rows in leaves if (examples.targets[rows] != examples.targets[rows[0]]).any()]
        if not mixed:
            return
        yield from (mixed * PARTITIONS)[: -(-visits // PARTITIONS)]


def learn_space(
    examples: Examples, start: Space, seed: int, pool: Pool, must_stop: Callable[[], bool]
) -> tuple[Space, float]:
    """The space, scaled so that gamma = 1 suits the Laplace kernel, and the ridge that went with it."""
    count = len(examples.features)
    learner = _Learner(start, count)
    some = start.place(examples.features[:1024])
    apart = ((some - np.roll(some, 1, axis=0)) ** 2).sum(axis=1)
    learner.values[1] = -0.5 * np.log(max(np.median(apart[min(1, count - 1) :]), 1e-30) * 2)
    visits = min(max(count // ROWS_PER_VISIT, min(count // 4, FEWEST_VISITS), PARTITIONS), MOST_VISITS)
    together = 2 * -(-visits // (2 * MOST_STEPS))  # even, so that two threads have equal shares
    neighbourhoods = _neighbourhoods(learner, examples, visits, np.random.default_rng(seed), pool)
    adam = Adam(learner.rates * together**STEADINESS, visits // together)
    for _ in range(adam.steps):
        if not (batch := list(islice(neighbourhoods, together))):
            break
        with np.errstate(over="ignore", invalid="ignore"):
            gradient = reduce(np.add, pool.map(lambda rows: learner.gradient(examples, rows, pool), batch))
            learner.values -= adam.step(gradient)
        learner.values[0] = max(learner.values[0], np.log(RIDGES[0]))
        if must_stop():
            break
    return learner.space(), float(np.exp(learner.values[0]))

"""Learns the space by gradient descent on the leave-one-out error of small kernel ridge fits.

Each step takes a few neighbourhoods of rows, so it costs the same at any size and sees the data at its true
density. With G the inverse of K + ridge and b = G y, leaving row i out gives the residual b[i] / G[i, i]
(Sundararajan and Keerthi, 2001). What is learned: a weight for each feature, a slope for each of its
pieces, and a mixing of the features.

A visit is compiled whole, or threads would spend it handing the GIL to and fro. numba's cache does not notice
a change to the loops that it calls in other files: delete the __pycache__ folders after making one.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice

import numpy as np
from numba import njit

from cellsvm.cells.tree import some_leaves
from cellsvm.core.arrays import Doubles, Floats, Ints
from cellsvm.core.pool import Pool
from cellsvm.features.placing import mix, warp
from cellsvm.features.scaling import Space
from cellsvm.solvers.cpu import cholesky, kernels
from cellsvm.solvers.cpu.vectors import PANEL

NEIGHBOURHOOD = 192
ROWS_PER_VISIT = 40  # a neighbourhood for this many rows is four passes over them; more begins to overfit
FEWEST_VISITS, MOST_VISITS, MOST_STEPS = 60, 400, 100
STEADINESS = 0.75  # a step on several neighbourhoods is longer by this power of their number
PARTITIONS = 5  # neighbourhoods are found again as the space changes
MOST_MIXED = 128
ROWS_PER_MIXED = 4  # for each entry of the mixing, to learn it at the full rate
RIDGES = 3e-4, 0.1  # the smallest, and the first
SCALE_RATE, PIECE_RATE, MIXING_RATE = 0.06, 0.03, 0.05
COINCIDENT = np.float32(1e-4)  # the distance within which the kernel is taken to have no slope
NO_MIXING = np.zeros((0, 0), np.float32)
DAMPING = 0.3
MOMENTUM, MEMORY = 0.8, 0.97  # Adam's


@dataclass(frozen=True)
class Examples:
    features: Floats
    targets: Floats  # [rows, outputs]
    weight: Doubles  # with a mean of 1

    def centred(self, rows: Ints) -> "Examples":
        targets = self.targets[rows]
        return Examples(self.features.take(rows, axis=0), targets - targets.mean(axis=0), self.weight[rows])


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


@njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")
def _by_matrix(inverse: Floats, y: Floats, weight: Doubles) -> Floats:
    """The loss's gradient by the kernel matrix: G D G less the symmetric part of G p b', in one product."""
    count, outputs = y.shape
    left, right = (
        np.empty((count + 2 * outputs, count), np.float32),
        np.empty((count + 2 * outputs, count), np.float32),
    )
    b, pull = np.dot(y.T, inverse), np.empty_like(y)
    for row in range(count):
        pivot, loss = inverse[row, row], np.float32(0)
        for output in range(outputs):
            pull[row, output] = b[output, row] / pivot * weight[row] / pivot
            loss += pull[row, output] * b[output, row] / pivot
        for other in range(count):
            left[row, other], right[row, other] = inverse[row, other], loss * inverse[row, other]
    back = np.dot(pull.T, inverse)
    for output in range(outputs):
        at = count + 2 * output
        for row in range(count):
            left[at, row], right[at, row] = back[output, row], -b[output, row] / 2
            left[at + 1, row], right[at + 1, row] = b[output, row], -back[output, row] / 2
    product: Floats = np.dot(left.T, right)
    return product


# Unless it is inlined, its sums are ordered one way when it has just been compiled, and another when loaded.
@njit(cache=True, nogil=True, fastmath=kernels.FASTMATH | {"reassoc"}, error_model="numpy", forceinline=True)
def _through_distances(squared: Floats, values: Floats, by_matrix: Floats) -> None:
    """Turns the gradient by exp(-distance) into the matrix that takes the points to the gradient by them."""
    for row in range(len(by_matrix)):
        own, total = by_matrix[row], np.float32(0)
        for other in range(len(own)):
            distance = np.sqrt(squared[row, other])
            slope = np.float32(2) * values[row, other] / max(distance, COINCIDENT)
            own[other] *= slope if distance > COINCIDENT else np.float32(0)
            total += own[other]
        own[row] = -total


@njit(inline="always")
def loss_gradient(points: Floats, y: Floats, weight: Doubles, ridge: float) -> tuple[Floats, float]:
    """Of half the weighted leave-one-out squared error: with respect to the points, and to log(ridge)."""
    panels = np.empty((-(-len(points) // PANEL), points.shape[1], PANEL), np.float32)
    kernels.fill_panels(points, panels)
    squared = np.zeros((len(points) + kernels.QUERIES, len(panels) * PANEL), np.float32)
    kernels.squared_distances(points, panels, squared)
    values, ridges, by_ridge = np.empty_like(squared), np.empty_like(weight), 0.0
    kernels.kernel_values(squared.reshape(-1), kernels.LAPLACE, np.float32(1), values.reshape(-1))
    for row in range(len(weight)):
        ridges[row] = ridge / weight[row]
    by_matrix = _by_matrix(cholesky.inverse(values, ridges), y, weight)
    for row in range(len(weight)):
        by_ridge += by_matrix[row, row] * ridges[row]
    _through_distances(squared, values, by_matrix)
    return np.dot(by_matrix.T, points), by_ridge


@njit(cache=True, nogil=True)
def _visit(
    features: Floats, y: Floats, weight: Doubles, edges: Floats, slopes: Floats, mixing: Floats, ridge: float
) -> tuple[float, Floats, Floats]:
    """The gradient by the log ridge, the slopes and any mixing."""
    warped, by_slope = np.empty_like(features), np.zeros_like(slopes)
    warp(features, edges, slopes, features[0], warped)  # from a row of its own, for the sake of rounding
    points, by_mixing = warped.copy(), mixing
    if len(mixing):
        mix(points, mixing)
    pulls, by_ridge = loss_gradient(points, y, weight, ridge)
    if len(mixing):
        by_mixing = np.dot(warped.T, pulls)
        mix(pulls, mixing.T.copy())
    _add_piece_gradient(features, edges, features[0], pulls, by_slope)
    return by_ridge, by_slope, by_mixing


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

    def gradient(self, batch: list[Examples], pool: Pool) -> Doubles:
        space, ridge = self.space(), float(np.exp(self.values[0]))
        shared = space.edges, space.slopes, NO_MIXING if self.mixing is None else self.mixing, ridge
        visits = pool.map(lambda own: _visit(own.features, own.targets, own.weight, *shared), batch)
        by_ridge, by_slope, by_mixing = (reduce(np.add, own) for own in zip(*visits, strict=True))
        by_bend = by_slope * space.slopes
        by_weight = by_bend.sum(axis=0)
        return np.concatenate(
            [[by_ridge, by_weight.sum()], by_weight, by_bend.ravel(), by_mixing.ravel()], dtype=np.float64
        )


def _neighbourhoods(
    learner: _Learner, examples: Examples, visits: int, rng: np.random.Generator, pool: Pool
) -> Iterator[Examples]:
    """Without those whose targets are all alike, which teach nothing."""
    for _ in range(visits):
        leaves = some_leaves(learner.space().place(examples.features, pool), NEIGHBOURHOOD, visits, rng, pool)
        wanted = -(-visits // PARTITIONS)
        telling = (rows for rows in leaves if (examples.targets[rows] != examples.targets[rows[0]]).any())
        mixed = [examples.centred(rows) for rows in islice(telling, wanted)]
        if not mixed:
            return
        yield from (mixed * PARTITIONS)[:wanted]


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
            learner.values -= adam.step(learner.gradient(batch, pool))
        learner.values[0] = max(learner.values[0], np.log(RIDGES[0]))
        if must_stop():
            break
    return learner.space(), float(np.exp(learner.values[0]))

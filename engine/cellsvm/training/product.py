"""The product member: exp(-sum of weight * distance) over the columns, on what the additive one leaves.

A measure's distance is in rank, and a category's is 0 or 1. The weights and the ridge are learned by gradient
descent on the marginal likelihood of small subsets of the rows (Rasmussen and Williams, 2006, section 5.4).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.special import expit

from cellsvm.core.arrays import Doubles, Flags, Floats, Ints
from cellsvm.core.kernel import Kernel
from cellsvm.core.pool import Pool
from cellsvm.core.rows import Distinct
from cellsvm.features.scaling import Scalings, Space
from cellsvm.features.weights import Adam
from cellsvm.problems.problem import Problem, Task
from cellsvm.solvers.cpu.cholesky import inverse
from cellsvm.solvers.cpu.kernels import aligned, padded, summing_loop
from cellsvm.solvers.cpu.sources import CpuPoints, fill_between

MOST_COLUMNS = 256  # beyond this, no few subsets could tell the useful ones apart
SUBSET, STEPS = 320, 20  # each step takes a neighbourhood, and rows from everywhere
LEARNED_ROWS = 1 << 15
MOST_COPIES = 4  # of a row in a subset, where they show how far a repeat can be trusted
FIRST_DISTANCE, FIRST_SIGNAL = 3.0, 0.3  # the weights' sum, and the share of the residuals to be explained
RANK_UNIT = 3.0  # so that two rows are about as far apart in a rank as in a category
RATE = 0.35
ROWS_PER_WEIGHT = 40  # to learn the weights at the full rate
NEGLIGIBLE = 0.05  # of the mean weight
FLATTEST = 0.001  # a logit's curvature is taken to be no less
SMALLEST_RIDGE = 2e-4


@dataclass(frozen=True)
class Correction(Problem):
    """A Newton step from offsets, which is a weighted squared loss.

    There are two offsets for each real output: held-out scores, for validating, and then fitted ones.
    """

    @property
    def outputs(self) -> int:
        return 2 * super().outputs

    def pose(
        self, target: Doubles, weight: Doubles, point: Ints, offset: Doubles | None
    ) -> tuple[Doubles, list[Task]]:
        assert offset is not None
        steps, curvature = newton_step(self, target, *np.split(offset[:, point], 2))
        starts, weight = np.flatnonzero(np.diff(point, prepend=-1)), weight * curvature
        total = np.add.reduceat(weight, starts)
        y, outputs = np.add.reduceat(steps * weight, starts, axis=1) / total, np.arange(self.outputs)
        return np.zeros(self.outputs), [Task(outputs, slice(None), self.dual(outputs, y, total))]


def newton_step(problem: Problem, target: Doubles, *offsets: Doubles) -> tuple[Doubles, Doubles]:
    """How far each of the offsets should move, and the loss's curvature at the first, which all share."""
    y = problem.targets(target)
    if not problem.classes:
        return np.vstack([y - offset for offset in offsets]), np.ones(len(target))
    chances = [expit(offset) for offset in offsets]
    curvature = np.maximum((chances[0] * (1 - chances[0])).mean(axis=0), FLATTEST)
    return np.vstack([(y > 0) - own for own in chances]) / curvature, curvature


@njit(cache=True, nogil=True, fastmath=True)
def _distances_from(columns: Floats, centre: int, weights: Floats, measures: int) -> Floats:
    distances = np.zeros(columns.shape[1], np.float32)
    for column in range(len(columns)):
        values, own, weight = columns[column], columns[column, centre], weights[column]
        for row in range(len(values)):
            apart = abs(values[row] - own)
            distances[row] += weight * (apart if column < measures else min(apart, np.float32(1)))
    return distances


@summing_loop
def _add_pulled_distances(columns: Floats, measures: int, pulls: Floats, sums: Doubles) -> None:
    """For each column, the sum over pairs of rows of their pull times their distance in it."""
    for row in range(columns.shape[1]):
        pull = pulls[row]
        for column in range(len(columns)):
            values, own, total = columns[column], columns[column, row], np.float32(0)
            farthest = np.float32(1e30 if column < measures else 1)
            for other in range(row):
                total += pull[other] * min(abs(values[other] - own), farthest)
            sums[column] += total


def likelihood_gradient(
    columns: Floats, measures: int, logs: Doubles, y: Doubles, weight: Doubles
) -> Doubles:
    """Of -2 log likelihood for each output, by `logs`: of each column's weight, the signal and the noise."""
    weights, count = np.exp(logs[:-2]), len(weight)
    rows = np.ascontiguousarray(columns.T)
    rows[:, :measures] *= weights[:measures]
    matrix, kernel = (
        aligned(padded(count), padded(count)),
        Kernel("product", prices=tuple(weights[measures:])),
    )
    fill_between(rows, CpuPoints(rows), kernel, matrix)
    values, ridges = matrix[:count, :count], np.exp(logs[-1] - logs[-2]) / weight
    pulls = inverse(matrix, ridges + SMALLEST_RIDGE)
    solved = pulls @ (y.T * np.exp(-logs[-2] / 2) / len(y) ** 0.5).astype(np.float32)
    pulls -= solved @ solved.T if len(y) > 1 else solved * solved.T
    by_noise = pulls.diagonal() @ ridges
    pulls *= values
    sums = np.zeros(len(columns))
    _add_pulled_distances(columns, measures, pulls, sums)
    return np.concatenate([-2 * weights * sums, [pulls.sum(), by_noise]])


def learn_product(
    rows: Distinct,
    offsets: Callable[[Distinct], Doubles],
    problem: Problem,
    measures: Ints,
    categories: Ints,
    is_indicator: Flags,
    seed: int,
    pool: Pool,
    must_stop: Callable[[], bool],
) -> tuple[Space, Kernel, float]:
    """The space, the kernel and the ridge. `offsets` gives the additive member's held-out scores."""
    rows, taken = rows[:LEARNED_ROWS], np.concatenate([measures, categories])
    features, count = rows.features.take(taken, axis=1), len(measures)
    is_kept_as_it_is = is_indicator[taken] | (np.arange(len(taken)) >= count)
    space = Scalings(features, rows.weight, is_kept_as_it_is).ranks(RANK_UNIT)
    columns = np.ascontiguousarray(space.place(features).T)
    y, curvature = newton_step(problem, rows.target, offsets(rows))
    weight = curvature * rows.weight / rows.copies
    power = float(np.mean(weight * y**2)) or 1.0
    logs = np.log(
        [
            *[FIRST_DISTANCE / len(taken)] * len(taken),
            FIRST_SIGNAL * power / weight.mean(),
            (1 - FIRST_SIGNAL) * power,
        ]
    )
    rates = np.full(len(logs), RATE)
    rates[:-2] *= min(len(rows) / (ROWS_PER_WEIGHT * len(taken)), 1) ** 0.5
    adam, rng = Adam(rates, STEPS), np.random.default_rng(seed)

    def gradient(keys: NDArray[Any]) -> Doubles:
        """On the rows with the lowest keys."""
        some = np.argpartition(keys, min(SUBSET, len(keys) - 1))[:SUBSET]
        some = some[np.argsort(keys[some])]
        some = np.repeat(some, np.minimum(rows.copies[some], MOST_COPIES))[:SUBSET]
        return likelihood_gradient(columns.take(some, axis=1), count, logs, y[:, some], weight[some])

    for _ in range(STEPS):
        if must_stop():
            break
        keys: list[NDArray[Any]] = [
            rng.standard_exponential(len(rows)) / weight
        ]  # rows that tell more are drawn more
        if len(rows) > SUBSET:
            keys.append(
                _distances_from(columns, int(keys[0].argmin()), np.exp(logs[:-2], dtype=np.float32), count)
            )
        logs -= adam.step(np.sum(pool.map(gradient, keys), axis=0))
    weights = np.exp(logs[:-2])
    kept = np.flatnonzero(weights >= NEGLIGIBLE * min(weights.mean(), 1))
    # A category's number is scaled to span its price, which is how the cells should see it.
    spans = np.where(np.arange(len(taken)) < count, 1, np.ptp(columns, axis=1) + 1)
    slopes = (space.slopes * weights / spans).astype(np.float32)
    edges, slopes, origin = (
        np.ascontiguousarray(own[..., kept]) for own in (space.edges, slopes, space.origin)
    )
    kernel = Kernel("product", prices=tuple(weights[kept[kept >= count]].tolist()))
    ridge = float(np.exp(logs[-1] - logs[-2])) + SMALLEST_RIDGE * float(weight.max())
    return replace(space, edges=edges, slopes=slopes, origin=origin, columns=taken[kept]), kernel, ridge

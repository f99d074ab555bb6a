"""The contours that enclose most rows, the pieces that they make, and the few links that may join rows."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np
import scipy  # which loads scipy.sparse on first use

from cellsvm.core.arrays import Doubles, Flags, Floats, Ints
from cellsvm.core.kernel import Kernel
from cellsvm.core.pool import Pool
from cellsvm.problems.problem import Problem
from cellsvm.solvers.backend import Backend, Request, Solution
from cellsvm.solvers.cpu.kernels import distances_between, to_panels
from cellsvm.solvers.folds import no_folds
from cellsvm_schema.config import Config

RIPPLE = 0.01  # f is flat inside the contour, so a shallower dip than this is the solver's tolerance
STOPS = (0.25, 0.5, 0.75)  # where along a link the contour is tested; its ends are known
MOST_SOLVES = 12
NEAR_ENOUGH = 0.05  # relative, between p and the rate asked for
NEIGHBOURS = 8
ROWS_PER_TASK = 128


@dataclass(frozen=True)
class Contour:
    kernel: Kernel
    C: float
    solution: Solution
    inside: Flags
    piece: Ints  # rows share one if links that stay inside connect them


class Tracer:
    """Finds the contour of the same rows for one kernel after another."""

    def __init__(
        self, points: Floats, weight: Doubles, links: Ints, config: Config, backend: Backend, deadline: float
    ) -> None:
        self._points, self._weight, self._links = points, weight, links
        self._config, self._backend, self._deadline = config, backend, deadline
        self._loaded = backend.load(points)
        _, (task,) = Problem("one_class").pose(np.zeros(len(points)), weight, np.arange(len(points)), None)
        self._dual = task.dual

    def trace(self, kernel: Kernel) -> Contour:
        cost, solution = self._solve(kernel)
        level = min(1 - RIPPLE, self._highest_level(solution.fitted[0]))
        inside = solution.fitted[0] >= level
        support = np.flatnonzero(solution.coefficients[0, 0])
        vectors = self._backend.load(self._points[support])
        coefficients = solution.coefficients[0].take(support, axis=1).astype(np.float32)
        first, second = self._links[:, inside[self._links].all(axis=0)]
        for stop in STOPS:
            probes = self._points[first] + np.float32(stop) * (self._points[second] - self._points[first])
            stays = self._backend.evaluate(probes, vectors, kernel, coefficients)[0] >= level
            first, second = first[stays], second[stays]
        graph = scipy.sparse.coo_array(
            (np.ones(len(first)), (first, second)), shape=(len(inside), len(inside))
        )
        return Contour(
            kernel,
            cost,
            solution,
            inside,
            scipy.sparse.csgraph.connected_components(graph, directed=False)[1],
        )

    def _highest_level(self, heights: Doubles) -> float:
        """That leaves no more rows outside than are allowed, however loose the solve was."""
        if self._config.C != "auto":
            return math.inf
        return float(
            np.quantile(heights, self._config.false_alarm_rate, weights=self._weight, method="inverted_cdf")
        )

    def _solve(self, kernel: Kernel) -> tuple[float, Solution]:
        """Unless C is given, raises it until p falls to the rate. sum(b) is at least 1, and rises with C."""
        config = self._config
        allowed = config.false_alarm_rate * float(self._weight.sum())
        cost = config.C if isinstance(config.C, float) else 1 / allowed
        folds = no_folds(len(self._points))
        request = Request(
            self._loaded, self._dual, folds, kernel, cost, config.tol, clipped=False, deadline=self._deadline
        )
        (solution,) = self._backend.solve([request])
        for _ in range(MOST_SOLVES if config.C == "auto" else 0):
            cost = float(solution.coefficients.sum()) / allowed
            if cost <= request.C * (1 + NEAR_ENOUGH) or time.time() > self._deadline:
                break
            request = replace(request, C=cost, previous=solution)
            (solution,) = self._backend.solve([request])
        return request.C, solution


def find_links(points: Floats, pool: Pool) -> Ints:
    """[2, links], each once. They connect all the points."""
    count, panels = len(points), to_panels(points)
    wanted = min(NEIGHBOURS + 1, count)
    squared = np.empty((count, count), np.float32)

    def nearest(span: slice) -> Ints:
        squared[span] = distances_between(points[span], panels)[:, :count]
        return np.argpartition(squared[span], wanted - 1, axis=1)[:, :wanted].copy()

    neighbours = np.concatenate(pool.slices(nearest, count, ROWS_PER_TASK))
    others = np.column_stack([neighbours, _tree_parents(squared)])
    own = np.arange(count)[:, None]
    codes = (np.minimum(own, others) * count + np.maximum(own, others))[own != others]
    return np.stack(np.divmod(np.unique(codes), count))


def _tree_parents(squared: Floats) -> Ints:
    """Prim's method. SciPy's wants a sparse graph, and takes seconds on a complete one."""
    count, newest = len(squared), 0
    parents, reach, is_out = (
        np.zeros(count, np.int64),
        np.full(count, np.inf, np.float32),
        np.ones(count, bool),
    )
    for _ in range(count - 1):
        is_out[newest], reach[newest] = False, np.inf
        closer = np.flatnonzero(is_out & (squared[newest] < reach))
        parents[closer], reach[closer] = newest, squared[newest, closer]
        newest = int(reach.argmin())
    return parents

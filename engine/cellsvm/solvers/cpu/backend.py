"""The CPU back end: picks the source of kernel values and the method for each request."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from cellsvm.core.arrays import Doubles, Floats
from cellsvm.core.kernel import Kernel
from cellsvm.core.pool import Pool
from cellsvm.solvers.backend import Points, Request, Solution
from cellsvm.solvers.cpu import ridge, sources
from cellsvm.solvers.cpu.descent import MAX_WORKING_SET
from cellsvm.solvers.cpu.gradients import solve_by_gradients
from cellsvm.solvers.cpu.linear.design import Designs
from cellsvm.solvers.cpu.linear.weights import solve_by_weights, suits_weights
from cellsvm.solvers.cpu.products import refuse_extremes, squared_distances, uses_distances
from cellsvm.solvers.cpu.solver import solve_by_descent
from cellsvm.solvers.cpu.sources import ComputedSource, CpuPoints, DenseSource, Scratch

# Folds of the squared loss are factorised if they are small or the tolerance is tight, and else iterated.
LARGEST_FACTORISED, LOOSE = 900, 5e-6

# Past this size a matrix leaves the cache, and with so few features its rows are about as quick to compute.
LARGEST_CACHED, FEW_FEATURES = 2048, 40


def _is_wasteful(request: Request, points: CpuPoints, is_single: bool, on_path: bool) -> bool:
    """Whether a whole matrix would not be read often enough to repay filling it."""
    if request.dual.quadratic:
        return False
    if is_single:  # it reads only its support vectors' rows
        return len(points) > MAX_WORKING_SET
    is_cheap = uses_distances(points.rows, request.kernel) and points.rows.shape[1] <= FEW_FEATURES
    return is_cheap and len(points) > LARGEST_CACHED and len(request.dual.y) == 1 and not on_path


@dataclass(frozen=True)
class CpuBackend:
    pool: Pool
    largest_matrix: int = 8192  # points whose kernel matrix may be held in memory
    scratch: Scratch = field(default_factory=Scratch)
    designs: Designs = field(default_factory=Designs)

    def load(self, points: Floats) -> Points:
        return CpuPoints(points)

    def solve(self, batch: Sequence[Request]) -> list[Solution]:
        return self.pool.map(self._solve, batch)

    def follow(self, batch: Sequence[Request], costs: Sequence[float]) -> list[list[Solution]]:
        """A request's whole path runs at once, so that its kernel matrix is filled once and stays cached."""

        def walk(request: Request) -> list[Solution]:
            path = [self._solve(replace(request, C=costs[0]), on_path=True)]
            for C in costs[1:]:
                path.append(self._solve(replace(request, C=C, previous=path[-1]), on_path=True))
            return path

        paths = self.pool.map(walk, batch)
        return [[path[step] for path in paths] for step in range(len(costs))]

    def evaluate(self, queries: Floats, points: Points, kernel: Kernel, coefficients: Floats) -> Doubles:
        assert isinstance(points, CpuPoints)
        return sources.evaluate(queries, points, kernel, coefficients, self.pool)

    def squared_distances(self, queries: Floats, points: Floats) -> Floats:
        return squared_distances(queries, points)

    def _solve(self, request: Request, on_path: bool = False) -> Solution:
        self.pool.control.check()
        points = request.points
        assert isinstance(points, CpuPoints)
        if request.kernel.is_polynomial:
            refuse_extremes(points.rows, request.kernel)
            if suits_weights(request, points.rows):
                return solve_by_weights(request, self.designs.of(points.rows, request.kernel), self.pool)
        if request.folds.leave_one_out:
            return ridge.solve_once(request, points, self.scratch, self.pool)
        is_single = len(request.folds.trained) == 1 and bool(request.folds.trained.all())
        is_dense = len(points) <= self.largest_matrix and not _is_wasteful(
            request, points, is_single, on_path
        )
        if request.dual.is_ridge and is_dense and is_single:
            return ridge.solve_once(request, points, self.scratch, self.pool)
        source = (DenseSource if is_dense else ComputedSource)(
            points, request.kernel, self.scratch, self.pool
        )
        if not request.dual.is_ridge:
            return solve_by_descent(request, source, self.pool.control)
        if isinstance(source, DenseSource) and (len(points) <= LARGEST_FACTORISED or request.tol < LOOSE):
            direct = ridge.solve_each_fold(request, source, self.pool.control)
            if direct.gap <= max(request.tol, LOOSE):
                return direct
            request = replace(request, previous=direct, tol=max(request.tol, LOOSE))  # float32 fell short
        return solve_by_gradients(request, source)

"""The CUDA back end: picks the method for each request, and leaves to the CPU what the device cannot do.

Nothing stays on the device between calls. Rows are small beside the work on them, and a kernel matrix is
computed again in the time that a few solver steps take.
"""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from cellsvm.core.arrays import Doubles, Floats
from cellsvm.core.kernel import Kernel
from cellsvm.errors import DeviceError
from cellsvm.solvers.backend import Points, Request, Solution
from cellsvm.solvers.cpu.backend import CpuBackend
from cellsvm.solvers.cpu.sources import CpuPoints, Scratch
from cellsvm.solvers.cuda import pairs
from cellsvm.solvers.cuda.factors import FactorJob, Precision, solution_from
from cellsvm.solvers.cuda.lanes import Job, Lanes, Result
from cellsvm.solvers.cuda.matrices import ExpansionJob, rounded_up
from cellsvm.solvers.cuda.paths import PathJob
from cellsvm.solvers.cuda.waiting import WaitingPool

LOOSE = 1e-4  # folds of the squared loss descend to a tolerance this loose, and else are factorised
PIECE_VALUES = 1 << 22  # of queries and their sums, in one job

Place = tuple[int, int]  # a request of the batch, and a step along its path


@dataclass(frozen=True)
class CudaBackend:
    lanes: Lanes
    pool: WaitingPool
    cpu: CpuBackend
    smallest_expansion: int  # pairs times features, up to which the CPU evaluates
    is_required: bool  # whether a fault of the device is an error; otherwise the CPU carries on
    solved_by: Counter[str] = field(default_factory=Counter)

    def load(self, points: Floats) -> Points:
        return self.cpu.load(points)

    def solve(self, batch: Sequence[Request]) -> list[Solution]:
        return [solution for (solution,) in self._paths([(request, [request.C]) for request in batch])]

    def follow(self, batch: Sequence[Request], costs: Sequence[float]) -> list[list[Solution]]:
        paths = self._paths([(request, costs) for request in batch])
        return [[path[step] for path in paths] for step in range(len(costs))]

    def evaluate(self, queries: Floats, points: Points, kernel: Kernel, coefficients: Floats) -> Doubles:
        vectors = _rows_for_device(points, kernel)
        if vectors is None or len(queries) * vectors.size <= self.smallest_expansion or not len(coefficients):
            return self.cpu.evaluate(queries, points, kernel, coefficients)
        padded = np.zeros((len(coefficients), rounded_up(len(vectors), pairs.TILE)), np.float32)
        padded[:, : len(vectors)] = coefficients
        step = rounded_up(PIECE_VALUES // (vectors.shape[1] + 2 * len(padded)) + 1, pairs.BLOCK_QUERIES)
        jobs = [
            ExpansionJob(queries[start : start + step], vectors, kernel, padded, self.pool.control)
            for start in range(0, len(queries), step)
        ]
        pieces = [
            self.cpu.evaluate(job.queries, points, kernel, coefficients) if piece is None else piece
            for job, piece in zip(jobs, self._run(jobs), strict=True)
        ]
        return np.concatenate(pieces, axis=1)

    def squared_distances(self, queries: Floats, points: Floats) -> Floats:
        return self.cpu.squared_distances(queries, points)

    def _run(self, jobs: Sequence[Job[Result]]) -> list[Result | None]:
        if not jobs:
            return []
        with self.pool.waiting():
            results = self.lanes.run(jobs)
        if self.is_required and self.lanes.failure:
            raise DeviceError(self.lanes.failure)
        return results

    def _paths(self, asked: Sequence[tuple[Request, Sequence[float]]]) -> list[list[Solution]]:
        """Descent, then factors in single and double precision, then the CPU: each takes what is left."""
        self.pool.control.check()
        jobs = {
            at: PathJob(request, rows, costs, self.pool.control)
            for at, (request, costs) in enumerate(asked)
            if (rows := _rows_for_device(request.points, request.kernel)) is not None
            and _descends(request, costs)
        }
        paths = self._run(list(jobs.values()))
        descended = dict(zip(jobs, paths, strict=True))
        solved: dict[Place, Solution] = {}
        left: dict[Place, Request] = {}
        for at, (request, costs) in enumerate(asked):
            path = descended.get(at)
            for step, C in enumerate(costs):
                if path and (path[step].converged or time.time() > request.deadline):
                    solved[at, step] = path[step]
                else:
                    left[at, step] = _restarted(request, C, path[step] if path else request.previous)
        self.solved_by["descent"] += len(solved)
        for method in (
            partial(self.by_factors, np.float32),
            partial(self.by_factors, np.float64),
            self._on_cpu,
        ):
            if left:
                solved |= method(left)
                left = {key: request for key, request in left.items() if key not in solved}
        return [[solved[at, step] for step in range(len(costs))] for at, (_, costs) in enumerate(asked)]

    def by_factors(self, precision: Precision, requests: dict[Place, Request]) -> dict[Place, Solution]:
        jobs = {
            key: [
                FactorJob(request, rows, fit, precision, self.lanes.device, self.pool.control)
                for fit in range(len(request.folds.trained))
            ]
            for key, request in requests.items()
            if request.dual.is_ridge
            and (rows := _rows_for_device(request.points, request.kernel)) is not None
        }
        found = self._run([job for own in jobs.values() for job in own])
        factored, solved = iter(found), {}
        for key, own in jobs.items():
            fits = [fit for fit in [next(factored) for _ in own] if fit]
            if len(fits) == len(own):
                solution = solution_from(requests[key], fits)
                if solution.gap <= max(requests[key].tol, LOOSE) and np.isfinite(solution.held_out).all():
                    solved[key] = solution
        self.solved_by["factors"] += len(solved)
        return solved

    def _on_cpu(self, requests: dict[Place, Request]) -> dict[Place, Solution]:
        """Each step of a path starts from the one before."""
        cpu = replace(self.cpu, scratch=Scratch())  # so that waiting threads keep no matrices

        def walk(at: int) -> dict[Place, Solution]:
            path: dict[Place, Solution] = {}
            for step in steps[at]:
                request, last = requests[at, step], path.get((at, step - 1))
                path[at, step] = cpu.solve([replace(request, previous=last)])[0]
            return path

        steps: dict[int, list[int]] = {}
        for at, step in requests:
            steps.setdefault(at, []).append(step)
        self.solved_by["cpu"] += len(requests)
        return {key: solution for path in cpu.pool.map(walk, steps) for key, solution in path.items()}


def _rows_for_device(points: Points, kernel: Kernel) -> Floats | None:
    """None for what only the CPU has kernels for."""
    rows = points.rows if isinstance(points, CpuPoints) else None
    return rows if isinstance(rows, np.ndarray) and kernel.name in pairs.KINDS else None


def _descends(request: Request, costs: Sequence[float]) -> bool:
    """Of the squared loss, only a grid's folds do. A race is few solves, and a loose descent misleads it."""
    is_grid = len(costs) > 1 and len(request.folds.trained) > 1
    return not request.dual.is_ridge or (is_grid and request.tol >= LOOSE)


def _restarted(request: Request, C: float, nearest: Solution | None) -> Request:
    """With a start that any method understands."""
    is_usable = nearest is not None and np.isfinite(nearest.gap)
    guess = nearest.coefficients.mean(axis=1) if nearest and is_usable else request.guess
    return replace(request, C=C, previous=None, guess=guess)

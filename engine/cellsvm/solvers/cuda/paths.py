"""Runs the descent for many requests at once, each along its path of Cs."""

import time
from collections.abc import Sequence
from typing import Self

import numpy as np

from cellsvm.core.arrays import Floats
from cellsvm.core.control import Control
from cellsvm.solvers.backend import Request, Solution
from cellsvm.solvers.cuda import descent, pairs
from cellsvm.solvers.cuda.device import Array, Device
from cellsvm.solvers.cuda.lanes import Arena, Job
from cellsvm.solvers.cuda.matrices import Square, fill, rounded_up

ROUNDS_PER_LAUNCH = 8 * descent.SLOTS  # some milliseconds, between which a cancel or a deadline is noticed
ROUNDS_PER_POINT, FEWEST_ROUNDS = 10, 2000  # at one C; what needs more is left to another method
SMALL_POINTS = 4 * descent.THREADS  # up to which two blocks share a multiprocessor: one steps, one reads
RIDGE_SHARE = 0.1  # of those, for a linear system, since factorising it is then faster
RIDGE_AIM = 0.25  # of tol: unlike a factor, descent stops where it is told, and held-out scores feel that


class PathJob(Job[list[Solution]]):
    def __init__(self, request: Request, rows: Floats, costs: Sequence[float], control: Control) -> None:
        super().__init__(control)
        self.request, self.rows, self.costs = request, rows, np.array(costs, np.float64)
        self.shape = len(costs), len(request.dual.y), *request.folds.trained.shape
        steps, outputs, fits, points = self.shape
        self.stride, self.problems = rounded_up(points, pairs.TILE), outputs * fits
        self.coefficients = steps * self.problems * points
        self.results = self.coefficients + steps * (self.problems + 2 * outputs * points)
        inputs = (4 * outputs + fits + 1 + self.problems) * points
        self.nbytes = 4 * self.stride**2 + rows.nbytes + 8 * (self.coefficients + self.results + inputs)
        self.threads = descent.THREADS if points > SMALL_POINTS else descent.FEWER_THREADS
        self.kind = self.threads
        self._on_device: Array = None

    @classmethod
    def run(cls, device: Device, jobs: Sequence[Self]) -> None:
        xp, threads, table = device.xp, jobs[0].threads, np.zeros((len(jobs), descent.FIELDS))
        inputs, rows = Arena(np.float64, table), Arena(np.float32)
        squares: dict[tuple[int, object], Square] = {}
        values = problems = coefficients = results = 0
        for task, job in zip(table, jobs, strict=True):
            key = id(job.rows), job.request.kernel
            if key not in squares:
                squares[key] = Square(job.rows, job.request.kernel, job.stride, values)
                values += job.stride**2
            gaps = results + job.coefficients
            task[: descent.ROWS_AT] = job._settings()
            task[descent.ROWS_AT : descent.PROGRESS_AT] = (
                rows.add(job.rows),
                squares[key].at,
                job.stride,
                *job._add_arrays(inputs),
            )
            scores = gaps + len(job.costs) * job.problems
            task[descent.PROGRESS_AT :] = problems * descent.COUNTERS, coefficients, results, gaps, scores
            problems, coefficients = problems + job.problems, coefficients + job.coefficients
            results += job.results
        matrices, solved, g = xp.empty(values, np.float32), xp.empty(results), xp.empty(coefficients)
        points, tasks = fill(device, list(squares.values()), rows, matrices), inputs.upload(device)
        progress = xp.zeros((problems, descent.COUNTERS))
        lengths = np.repeat([len(job.costs) for job in jobs], [job.problems for job in jobs])
        blocks, stops = (max(job.problems for job in jobs), len(jobs)), [False] * len(jobs)
        while True:
            state = solved, g, progress, xp.asarray(np.array(stops, np.float64))
            device.launch(
                descent.descend, blocks, threads, tasks, points, matrices, *state, ROUNDS_PER_LAUNCH
            )
            if (device.download(progress)[:, descent.FINISHED] == lengths).all():
                break
            now = time.time()
            stops = [now > job.request.deadline or job.control.cancelled.is_set() for job in jobs]
        lines = max(job.shape[0] * job.shape[1] for job in jobs)
        device.launch(descent.score, (lines, len(jobs)), threads, tasks, solved, g)
        for start, job in zip(table[:, descent.B_AT].astype(np.int64).tolist(), jobs, strict=True):
            job._on_device = solved[start : start + job.results]

    def _settings(self) -> tuple[float, ...]:
        request, (steps, outputs, fits, points) = self.request, self.shape
        dual, kernel = request.dual, request.kernel
        clipped, tol, rounds = request.clipped, request.tol, max(ROUNDS_PER_POINT * points, FEWEST_ROUNDS)
        if dual.is_ridge:  # by the unclipped gap, as on the CPU
            clipped, tol, rounds = False, RIDGE_AIM * tol, int(RIDGE_SHARE * rounds)
        last_C = request.previous and request.previous.warm_start
        growth = self.costs[0] / last_C if isinstance(last_C, float) else 1.0
        solving = dual.epsilon, dual.quadratic, clipped, tol, rounds, growth
        return (
            points,
            outputs,
            fits,
            steps,
            *solving,
            pairs.KINDS[kernel.name],
            kernel.gamma,
            self.rows.shape[1],
        )

    def _add_arrays(self, inputs: Arena) -> list[int]:
        dual, folds, previous, guess = (
            getattr(self.request, name) for name in ("dual", "folds", "previous", "guess")
        )
        arrays = [self.costs, dual.y, dual.above, dual.below, dual.weight, dual.floor, dual.ceiling]
        starts = [inputs.add(array) for array in (*arrays, folds.trained, folds.fold)]
        if previous is not None:
            return [*starts, inputs.add(previous.coefficients)]
        if guess is not None:
            return [*starts, inputs.add(np.broadcast_to(guess[:, None], self.shape[1:]))]
        return [*starts, descent.EMPTY]

    def collect(self, device: Device) -> list[Solution]:
        flat, self._on_device = device.download(self._on_device), None
        steps, outputs, _, points = self.shape
        scores_at = self.coefficients + steps * self.problems
        b, scores = (
            flat[: self.coefficients].reshape(self.shape),
            flat[scores_at:].reshape(steps, outputs, 2, points),
        )
        gaps = flat[self.coefficients : scores_at].reshape(steps, -1).max(axis=1).tolist()
        return [
            Solution(b[step], scores[step, :, 0], scores[step, :, 1], gap, gap <= self.request.tol, C)
            for step, (gap, C) in enumerate(zip(gaps, self.costs.tolist(), strict=True))
        ]

"""The squared loss as a linear system, as in cpu/ridge.py, by batched Cholesky factors.

A library may pick its method by the shape of the whole stack. So a matrix is padded to a size, and its stack
to a height, that follow from that matrix alone.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from cellsvm.core.arrays import Doubles, Floats
from cellsvm.core.control import Control
from cellsvm.solvers.backend import Request, Solution
from cellsvm.solvers.cpu.ridge import ridge_solution, ridges
from cellsvm.solvers.cuda import pairs
from cellsvm.solvers.cuda.device import Device
from cellsvm.solvers.cuda.lanes import Arena, Job
from cellsvm.solvers.cuda.language import IS_SIMULATED
from cellsvm.solvers.cuda.matrices import Square, fill, rounded_up
from cellsvm.solvers.folds import NEVER

SIZE_STEP = 4 * pairs.TILE
LARGEST_STACKED = SIZE_STEP if IS_SIMULATED else 2048  # a larger matrix keeps the device busy by itself
HIGHEST_STACK = 16
LARGEST = 1 << 15  # the libraries count a matrix's entries in 32 bits
STACK_SHARE = 1 / 16  # of the device's memory
COPIES = 6  # of a stack that CuPy holds at once, at most
ABSENT = 1e30  # the ridge of a point that a fit leaves out

Precision = type[np.float32] | type[np.float64]


class Factored(NamedTuple):
    b: Doubles  # [outputs, points]
    scores: Doubles
    pivots: Doubles  # [points]: the inverse's diagonal, where leave-one-out needs it


class FactorJob(Job[Factored]):
    """One fit of a request."""

    def __init__(
        self, request: Request, rows: Floats, fit: int, precision: Precision, device: Device, control: Control
    ) -> None:
        super().__init__(control)
        self.request, self.rows, self.trained = request, rows, request.folds.trained[fit]
        self.size, outputs = rounded_up(len(rows), SIZE_STEP), len(request.dual.y)
        self.precision, self.columns = precision, 1 << (outputs - 1).bit_length()
        self.corner = self.size  # from here on, the factor is inverted
        if request.folds.leave_one_out and (first := int((request.folds.fold == NEVER).sum())) < len(rows):
            self.corner = max(at for at in (0, self.size // 2, 3 * self.size // 4) if at <= first)
        each = (
            np.dtype(precision).itemsize * COPIES * self.size * (self.size + self.columns)
            + 4 * self.size * rows.shape[1]
        )
        height = min(int(STACK_SHARE * device.total_memory / each), HIGHEST_STACK)
        self.most_jobs = max(height, 1) if self.size <= LARGEST_STACKED else 1
        self.kind = self.size, self.columns, self.corner, self.most_jobs, precision
        self.fixed_bytes = each * self.most_jobs if self.size <= LARGEST else 1 << 62
        self._found: Floats | Doubles

    @classmethod
    def run(cls, device: Device, jobs: Sequence[Self]) -> None:
        xp, first, precision = device.xp, jobs[0], jobs[0].precision
        height, size, columns, corner = first.most_jobs, first.size, first.columns, first.corner
        y, diagonal = np.zeros((height, size, columns), precision), np.ones((height, size), precision)
        for own_y, own_diagonal, job in zip(y, diagonal, jobs, strict=False):
            outputs, points = job.request.dual.y.shape
            own_y[:points, :outputs] = (job.request.dual.y * job.trained).T
            own_diagonal[:points] += np.where(job.trained, np.minimum(ridges(job.request), ABSENT), ABSENT)
        stack = xp.zeros((height, size, size), np.float32)
        squares = [Square(job.rows, job.request.kernel, size, at * size**2) for at, job in enumerate(jobs)]
        fill(device, squares, Arena(np.float32), stack)
        stack = stack.astype(precision, copy=False)
        diagonals = stack.reshape(height, size * size)[:, :: size + 1]
        diagonals[...] = xp.asarray(diagonal)
        factors = device.factorise(stack)
        diagonals[...] = 1
        b = device.divide(factors, device.divide(factors, xp.asarray(y)), transposed=True)
        pivots = xp.ones((height, size, 1), precision)
        if corner < size:
            shape = height, size - corner, size - corner
            identity = xp.broadcast_to(xp.eye(size - corner, dtype=precision), shape)
            inverse = device.divide(factors[:, corner:, corner:], identity)
            inverse *= inverse
            pivots[:, corner:, 0] = inverse.sum(axis=1)
        found = device.download(xp.concatenate([b, xp.matmul(stack, b), pivots], axis=2))
        for own, job in zip(found, jobs, strict=False):
            job._found = own

    def collect(self, device: Device) -> Factored:
        outputs, points = self.request.dual.y.shape
        lines = np.ascontiguousarray(self._found[:points].T, np.float64)
        return Factored(lines[:outputs] * self.trained, lines[self.columns :][:outputs], lines[-1])


def solution_from(request: Request, fits: Sequence[Factored]) -> Solution:
    """Its gap comes from the system's true residual, so a failed factorisation shows there."""
    b, scores = (np.stack(each, axis=1) for each in list(zip(*fits, strict=True))[:2])
    with np.errstate(all="ignore"):
        held_out = None
        if request.folds.leave_one_out:
            held_out = np.where(request.folds.fold == NEVER, 0, request.dual.y - b[:, 0] / fits[0].pivots)
        return ridge_solution(request, b, scores, held_out)

"""Recomputes a fit's duality gaps in float64, from nothing but each solve's problem and coefficients."""

from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.data import Array
from cellsvm.solvers.backend import Request, Solution
from cellsvm.solvers.cpu.backend import CpuBackend

Solved = tuple[Request, Array]
ROUNDING = 1e-6  # the share by which a float32 coefficient may pass its bound


def audit_gaps(fit: Callable[[], Any], grid_points: int) -> dict[str, float]:
    """Fits once more, and checks every output and fold of every solve."""
    by_matrix: dict[tuple[int, float], list[Solved]] = {}
    solve = CpuBackend._solve

    def recording(backend: CpuBackend, request: Request, on_path: bool = False) -> Solution:
        solution = solve(backend, request, on_path)
        assert request.kernel.name == "gaussian"
        key = id(request.points), request.kernel.gamma
        by_matrix.setdefault(key, []).append((request, solution.coefficients.astype(np.float64)))
        return solution

    with patch.object(CpuBackend, "_solve", recording):
        fit()
    seen = {(request.kernel.gamma, request.C) for solved in by_matrix.values() for request, _ in solved}
    if len(seen) < grid_points:
        raise AssertionError(f"The check saw only {len(seen)} of {grid_points} grid points.")
    gaps = np.concatenate([_gaps_on_one_matrix(solved) for solved in by_matrix.values()])
    return {"float64_gap": float(gaps.max()), "solves_checked": len(gaps)}


def _gaps_on_one_matrix(solved: list[Solved]) -> Array:
    first = solved[0][0]
    matrix = _gaussian_matrix(first.points.rows.astype(np.float64), first.kernel.gamma)
    stacked = [b.reshape(-1, len(matrix)) for _, b in solved]
    scores = np.split(np.vstack(stacked) @ matrix, np.cumsum([len(b) for b in stacked])[:-1])
    gaps = [_gaps(request, b, f.reshape(b.shape)) for (request, b), f in zip(solved, scores, strict=True)]
    return np.concatenate(gaps, axis=None)


def _gaussian_matrix(rows: Array, gamma: float) -> Array:
    centred = (rows - rows.mean(axis=0)) * np.sqrt(gamma)
    norms = (centred**2).sum(axis=1)
    exponents = (2 * centred) @ centred.T
    exponents -= norms
    exponents -= norms[:, None]
    return np.exp(np.clip(exponents, -200, 0, out=exponents), out=exponents)  # no slow denormals


def _gaps(request: Request, b: Array, scores: Array) -> Array:
    """[outputs, fits] of primal minus dual, per unit of cost. Predictions are clipped, as liquidSVM's are."""
    dual, trained = request.dual, request.folds.trained
    y = dual.y[:, None]
    above, below = (request.C * side[:, None] * trained for side in (dual.above, dual.below))
    own_cost = np.where(b > 0, above, below)
    bound = np.where(own_cost > 0, np.inf, 0) if dual.quadratic else own_cost * (1 + ROUNDING)
    if (np.abs(b) > bound).any():
        raise AssertionError(f"A coefficient is out of bounds at {request.kernel} and C={request.C}.")
    residual = y - np.clip(scores, dual.floor[:, None, None], dual.ceiling[:, None, None])
    size = np.maximum(np.abs(residual) - dual.epsilon, 0)
    loss = np.where(residual > 0, above, below) * (size**2 if dual.quadratic else size)
    ridge = b**2 / (4 * np.maximum(own_cost, 1e-300)) if dual.quadratic else 0
    gaps = (loss + b * (scores - y) + dual.epsilon * np.abs(b) + ridge).sum(axis=2)
    return gaps / np.maximum(request.C * dual.weight @ trained.T, 1e-300)

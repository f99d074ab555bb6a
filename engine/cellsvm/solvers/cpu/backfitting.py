"""Weighted least squares on a sum of terms, one term at a time (backfitting), for LANES fits at once.

A term has a value at each of its levels. A row's `position` in it is a level, or lies between two. With H the
rows' weights gathered on the levels, and b their weighted targets less the other terms, a term's values f

    minimise  f'Hf/2 - b'f + the sum over its parts of |part|^2 / (2 variance),

beside a constant, which is free. A category has one part: an effect for each level. A curve has three: a
slope along each of two `trends`, and its remaining steps from level to level. Each fit also gives every
part's size |part|^2 and its degrees of freedom, whose ratio is the variance that the evidence favours
(MacKay, 1992).
"""

from functools import partial
from typing import Any

import numpy as np
from numba import njit

from cellsvm.core.arrays import Doubles, Flags, Floats, Ints
from cellsvm.solvers.cpu.vectors import Writer, tile

LANES = 8
PARTS = 3
TINY = 1e-6  # weight on every level, so that a lane with no rows can be solved
_across_lanes = partial(tile, lanes=LANES)


@_across_lanes
def _gather_weights(write: Writer, positions: Any, weights: Any, moments: Any) -> None:
    """moments[level, k] += weight * fraction^k"""
    with write.loop(0, write.length(positions)) as row:
        level, fraction = write.whole_and_fraction(positions, row)
        amount = write.load(weights, row, 0)
        for power in range(3):
            write.add(amount, moments, level, power, 0)
            amount = write.product(amount, fraction)


@_across_lanes
def _gather_residuals(write: Writer, positions: Any, weights: Any, residuals: Any, sums: Any) -> None:
    with write.loop(0, write.length(positions)) as row:
        level, fraction = write.whole_and_fraction(positions, row)
        amount = write.product(write.load(weights, row, 0), write.load(residuals, row, 0))
        upper = write.product(amount, fraction)
        write.add(write.difference(amount, upper), sums, level, 0)
        write.add(upper, sums, (level, 1), 0)


@_across_lanes
def _add_to_rows(write: Writer, positions: Any, values: Any, residuals: Any) -> None:
    with write.loop(0, write.length(positions)) as row:
        level, fraction = write.whole_and_fraction(positions, row)
        lower = write.load(values, level, 0)
        total = write.variable(lower)
        write.add_product(total, fraction, write.difference(write.load(values, (level, 1), 0), lower))
        write.add(write.value(total), residuals, row, 0)


@njit(cache=True, nogil=True, error_model="numpy")
def _fit_category(H: Doubles, b: Doubles, variance: float, f: Doubles, evidence: Doubles) -> None:
    """H is diagonal. Overwrites f, and evidence[:, 0] with the size and the degrees of freedom."""
    pull = weight = freedom = shared = size = 0.0
    for k in range(len(f)):
        shrunk = 1 / (1 + variance * H[k])
        pull, weight = pull + shrunk * b[k], weight + shrunk * H[k]
        freedom, shared = freedom + 1 - shrunk, shared + (1 - shrunk) * shrunk * H[k]
    constant = pull / weight
    for k in range(len(f)):
        effect = variance * (b[k] - H[k] * constant) / (1 + variance * H[k])
        f[k], size = constant + effect, size + effect * effect
    evidence[0, 0], evidence[1, 0] = size, freedom - shared / weight


@njit(cache=True, nogil=True, error_model="numpy")
def _fit_curve(
    H: Doubles, b: Doubles, trends: Doubles, variances: Doubles, f: Doubles, evidence: Doubles
) -> None:
    """H[0] is the diagonal, and H[1, k] joins k and k + 1. The steps add to that; the slopes border it."""
    count, stiffness = len(f), 1 / variances[2]
    work = np.zeros((7, count + 1))
    pivots, ratios, solved, pulls = work[0], work[1], work[2:5], work[5:]
    for k in range(count):  # factorises, and substitutes b and H @ trends forwards
        before = max(k - 1, 0)
        link = (H[1, before] - stiffness) * (k > 0)
        pivots[k] = H[0, k] + stiffness * ((k > 0) + (k < count - 1)) - ratios[before] * link
        solved[0, k] = b[k] - ratios[before] * solved[0, before]
        for j in range(2):
            pulls[j, k] = H[0, k] * trends[k, j] + H[1, k] * trends[k + 1, j]
            pulls[j, k] += H[1, before] * trends[before, j] * (k > 0)
            solved[1 + j, k] = pulls[j, k] - ratios[before] * solved[1 + j, before]
        ratios[k] = (H[1, k] - stiffness) / pivots[k] * (k < count - 1)
    inverse, trace = 0.0, 0.0
    first, cross, second, first_pull, second_pull = 1 / variances[0], 0.0, 1 / variances[1], 0.0, 0.0
    for k in range(count - 1, -1, -1):
        for j in range(3):
            solved[j, k] = solved[j, k] / pivots[k] - ratios[k] * solved[j, k + 1]
        trace -= 2 * ratios[k] * inverse * H[1, k]
        inverse = 1 / pivots[k] + ratios[k] ** 2 * inverse
        trace += inverse * H[0, k]
        one, other = trends[k, 0] - solved[1, k], trends[k, 1] - solved[2, k]  # what steps leave of a trend
        first, cross, second = (
            first + pulls[0, k] * one,
            cross + pulls[0, k] * other,
            second + pulls[1, k] * other,
        )
        first_pull, second_pull = first_pull + b[k] * one, second_pull + b[k] * other
    determinant = first * second - cross * cross
    first, cross, second = second / determinant, -cross / determinant, first / determinant
    slope, other_slope = first * first_pull + cross * second_pull, cross * first_pull + second * second_pull
    size, freedom = 0.0, trace - 1
    for k in range(count):
        solved[0, k] -= slope * solved[1, k] + other_slope * solved[2, k]
        f[k] = solved[0, k] + slope * trends[k, 0] + other_slope * trends[k, 1]
        if k:
            one, other = solved[1, k] - solved[1, k - 1], solved[2, k] - solved[2, k - 1]
            size += (solved[0, k] - solved[0, k - 1]) ** 2
            freedom -= stiffness * (first * one * one + 2 * cross * one * other + second * other * other)
    evidence[0, 0], evidence[1, 0] = slope**2, 1 - first / variances[0]
    evidence[0, 1], evidence[1, 1] = other_slope**2, 1 - second / variances[1]
    evidence[0, 2], evidence[1, 2] = size, freedom


@njit(cache=True, nogil=True)
def backfit(
    positions: Floats,
    starts: Ints,
    is_curve: Flags,
    trends: Doubles,
    variances: Doubles,
    weights: Floats,
    residuals: Floats,
    values: Floats,
    sweeps: int,
) -> Doubles:
    """Improves `values` [levels, LANES], and keeps `residuals` [rows, LANES] in step with them.

    `positions` are [terms, rows], and a term's levels run from its start to the next, the last being spare.
    `variances` are [terms, LANES, PARTS]. Returns [terms, LANES, size or freedom, PARTS].
    """
    moments, evidence = (
        np.zeros((len(values), 3, LANES), np.float32),
        np.zeros((len(positions), LANES, 2, PARTS)),
    )
    most = 0
    for term in range(len(positions)):
        most = max(most, starts[term + 1] - starts[term])
    H, b, f, sums = np.zeros((2, most)), np.zeros(most), np.zeros(most), np.zeros((most, LANES), np.float32)
    for sweep in range(sweeps):
        for term in range(len(positions)):
            own, old, count = (
                moments[starts[term] :],
                values[starts[term] :],
                starts[term + 1] - starts[term] - 1,
            )
            if not sweep:
                _gather_weights(positions[term], weights, own)
            sums[: count + 1] = 0
            _gather_residuals(positions[term], weights, residuals, sums)
            for lane in range(LANES):
                carried, link = 0.0, 0.0
                for k in range(count):
                    H[1, k] = own[k, 1, lane] - own[k, 2, lane]
                    H[0, k] = max(own[k, 0, lane] - own[k, 1, lane] - H[1, k], 0.0) + carried + TINY
                    b[k] = sums[k, lane] + link + H[0, k] * old[k, lane] + H[1, k] * old[k + 1, lane]
                    carried, link = own[k, 2, lane], H[1, k] * old[k, lane]
                if is_curve[term]:
                    _fit_curve(
                        H, b, trends[starts[term] :], variances[term, lane], f[:count], evidence[term, lane]
                    )
                else:
                    _fit_category(H[0], b, variances[term, lane, 0], f[:count], evidence[term, lane])
                for k in range(count):
                    sums[k, lane], old[k, lane] = old[k, lane] - np.float32(f[k]), f[k]
            _add_to_rows(positions[term], sums, residuals)
    return evidence

"""Coordinate descent for the dual in backend.py: a block takes one output and fold along a path of Cs.

It keeps g = y - Kb in float64, for held-out points too. The working set has two slots for each lane of the
first warp, and a lane's slots hold points whose index is that lane's modulo LANES, so nothing is sorted.
In a round each lane swaps the point that moved less for its best outsider, the warp takes greedy steps on
the set's sub-matrix in shared memory, and then the whole block subtracts the changed rows from g.
Keeping half of the set is what stops it from zigzagging (Wen et al., JMLR 2018).

All state is in device memory, so a launch can end after any number of rounds and the next goes on.
Whatever decides a branch around a barrier is read from memory that the whole block sees alike.
"""

import math
from typing import NamedTuple

import numpy as np

from cellsvm.core.arrays import Doubles, Floats, Ints
from cellsvm.solvers.cpu.descent import MARGINS
from cellsvm.solvers.cpu.solver import DRIFT, FEW_POINTS
from cellsvm.solvers.cuda.language import (
    IS_SIMULATED,
    LANES,
    cuda,
    from_lane,
    lanes_where,
    on_device,
    roughly_on_device,
    warp_max,
)
from cellsvm.solvers.cuda.pairs import GAUSSIAN, MATERN

SLOTS = 2 * LANES
THREADS, FEWER_THREADS = (SLOTS, SLOTS) if IS_SIMULATED else (512, 256)  # in a block
SLOTS_WIDTH = SLOTS + 1  # spreads a column over the banks of shared memory
ROWS_IN_FLIGHT = 2 if IS_SIMULATED else 8  # each for four columns, so that a thread has many loads waiting
GATHERED = 1 if IS_SIMULATED else 4  # entries of the sub-matrix that a thread loads at once
ROUNDS_PER_CHECK, STEPS_PER_ROUND = 4, 4 * SLOTS
FALL = 5 << 23  # in a float's bits: a round ends once a step gains 2^5 times less than its best
EMPTY = -1
UNBOUNDED = 1e18
LEAST_MARGIN, MOST_MARGIN = MARGINS
REFRESHES = 4
HOPELESS = 4  # times tol: after a C that ends further off, larger ones are left to another method
BOUND_SHARE = 0.3  # with more of its support vectors at the bound, a solution grows with C

# A task's row. A task is one request, and has a problem for each output and fit.
POINTS, OUTPUTS, FITS, COSTS, EPSILON, QUADRATIC, CLIPPED, TOL, MOST_ROUNDS, GROWTH = range(10)
KIND, GAMMA, FEATURES, ROWS_AT, MATRIX_AT, STRIDE = range(10, 16)
COSTS_AT, Y_AT, ABOVE_AT, BELOW_AT, WEIGHT_AT, FLOOR_AT, CEILING_AT, TRAINED_AT, FOLD_AT = range(16, 25)
START_AT, PROGRESS_AT, G_AT, B_AT, GAPS_AT, SCORES_AT = range(25, 31)
FIELDS = 31
# A problem's progress: the Cs that it has finished, and at the present one its rounds and refreshes.
FINISHED, ROUNDS, REFRESHED = range(3)
COUNTERS = 3

Bounds = tuple[int, int, int, float, float, bool]  # where above, below and trained are; C, epsilon, quadratic
Slot = tuple[np.float32, np.float32, np.float32, np.float32]  # slope, room down and up, curvature
Moved = tuple[np.float32, np.float32, np.float32]  # how far a slot went, and its room down and up


class Room(NamedTuple):
    """A block's shared memory. The kernel declares it all: numba's names for it clash between functions."""

    parts: Doubles  # of a sum, by thread
    by_lane: Doubles
    gains: Floats  # each thread's best outsider
    picks: Ints
    working: Ints  # the point in each slot
    last_moves: Floats
    newcomers: Ints  # the slot that each lane has just filled
    block: Floats  # the working set's sub-matrix
    starts: Ints  # a list of kernel rows, with their multiples and its length
    changes: Floats
    listed: Ints


@on_device
def _block_sum(room: Room, value: float) -> float:
    """The same for every thread, and in every run."""
    thread, parts, by_lane = cuda.threadIdx.x, room.parts, room.by_lane
    parts[thread] = value
    cuda.syncthreads()
    if thread < LANES:
        total = 0.0
        for warp in range(cuda.blockDim.x // LANES):
            total += parts[warp * LANES + thread]
        by_lane[thread] = total
    cuda.syncthreads()
    total = 0.0
    for lane in range(LANES):
        total += by_lane[lane]
    return total


@on_device
def _limits(inputs: Doubles, bounds: Bounds, i: int, positive: bool) -> tuple[float, float, float]:
    """A coefficient's bounds, and its ridge on one side of zero. No load waits for another."""
    above_at, below_at, trained_at, C, _, quadratic = bounds
    above, below, trained = C * inputs[above_at + i], C * inputs[below_at + i], inputs[trained_at + i]
    if quadratic:
        return -trained * UNBOUNDED, trained * UNBOUNDED, 0.5 / ((above if positive else below) + 1e-30)
    return -trained * below, trained * above, 0.0


@on_device
def _reach(inputs: Doubles, bounds: Bounds, i: int, positive: bool) -> tuple[float, float]:
    """How far a coefficient may go on one side of zero, and its ridge there."""
    low, high, ridge = _limits(inputs, bounds, i, positive)
    return min(high if positive else -low, UNBOUNDED), ridge


@on_device
def _box(inputs: Doubles, bounds: Bounds, i: int, b: float, g: float) -> tuple[float, float, float, float]:
    """A coefficient's bounds, ridge and downhill slope, on the side of zero where it is or wants to be."""
    above_at, below_at, _, _, epsilon, quadratic = bounds
    positive = (b > 0) | ((b == 0) & (g > 0))
    low, high, ridge = _limits(inputs, bounds, i, positive)
    is_kinked = (epsilon > 0) | (quadratic & (inputs[above_at + i] != inputs[below_at + i]))
    slope = g - ridge * b - cuda.selp(positive, epsilon, -epsilon)
    return (
        cuda.selp(is_kinked & positive, 0.0, low),
        cuda.selp(is_kinked & (not positive), 0.0, high),
        ridge,
        slope,
    )


@roughly_on_device
def _inverse(value: np.float32) -> np.float32:
    return np.float32(1) / value


@on_device
def _best_step(
    slope: np.float32, down: np.float32, up: np.float32, curvature: np.float32, inverse: np.float32
) -> tuple[np.float32, np.float32]:
    """A coefficient's own best step, and its gain."""
    step = min(max(slope * inverse, down), up)
    return step, step * (slope - np.float32(0.5) * curvature * step)


@on_device
def _subtract_rows(room: Room, matrices: Floats, count: int, g: Doubles, g_at: int, points: int) -> None:
    """Subtracts the listed rows from g. The list is padded to a multiple of ROWS_IN_FLIGHT."""
    threads = cuda.blockDim.x
    for i in range(cuda.threadIdx.x, points, 4 * threads):
        j, k, m = (
            min(i + threads, points - 1),
            min(i + 2 * threads, points - 1),
            min(i + 3 * threads, points - 1),
        )
        sum_i = sum_j = sum_k = sum_m = np.float32(0)
        for first in range(0, count, ROWS_IN_FLIGHT):
            for row in range(ROWS_IN_FLIGHT):
                start, change = room.starts[first + row], room.changes[first + row]
                sum_i += change * matrices[start + i]
                sum_j += change * matrices[start + j]
                sum_k += change * matrices[start + k]
                sum_m += change * matrices[start + m]
        g[g_at + i] -= sum_i
        if i + threads < points:
            g[g_at + j] -= sum_j
        if i + 2 * threads < points:
            g[g_at + k] -= sum_k
        if i + 3 * threads < points:
            g[g_at + m] -= sum_m


@on_device
def _start_from(
    room: Room,
    inputs: Doubles,
    bounds: Bounds,
    growth: float,
    last: Doubles,
    last_at: int,
    b: Doubles,
    b_at: int,
    n: int,
) -> float:
    """Keeps the last coefficients or scales them with C, and returns the factor. `growth` is C's."""
    excess = 0.0
    for i in range(cuda.threadIdx.x, n, cuda.blockDim.x):
        value = last[last_at + i]
        if value != 0:
            is_at_bound = abs(value) * growth * (1 + 1e-9) >= _reach(inputs, bounds, i, value > 0)[0]
            excess += (1.0 if is_at_bound else 0.0) - BOUND_SHARE
    factor = growth if _block_sum(room, excess) > 0 or growth < 1 else 1.0
    for i in range(cuda.threadIdx.x, n, cuda.blockDim.x):
        value = last[last_at + i] * factor
        reach = _reach(inputs, bounds, i, value > 0)[0]
        b[b_at + i] = math.copysign(reach, value) if abs(value) * (1 + 1e-9) >= reach else value
    return factor


@on_device
def _start_gradient(
    room: Room, inputs: Doubles, task: int, matrices: Floats, b: Doubles, b_at: int, g: Doubles, g_at: int
) -> None:
    """g -= K b"""
    thread, points = cuda.threadIdx.x, int(inputs[task + POINTS])
    for first in range(0, points, SLOTS):
        cuda.syncthreads()
        if thread < SLOTS:
            i = min(first + thread, points - 1)
            room.starts[thread] = int(inputs[task + MATRIX_AT]) + i * int(inputs[task + STRIDE])
            room.changes[thread] = b[b_at + i] if first + thread < points else 0.0
        cuda.syncthreads()
        _subtract_rows(room, matrices, SLOTS, g, g_at, points)


@on_device
def _exact_score(inputs: Doubles, task: int, rows: Floats, b: Doubles, b_at: int, i: int) -> float:
    """(K b)[i] with the kernel in float64, for when float32's rounding of it would show."""
    kind, gamma = int(inputs[task + KIND]), np.float64(np.float32(inputs[task + GAMMA]))
    features, at, score = int(inputs[task + FEATURES]), int(inputs[task + ROWS_AT]), 0.0
    for j in range(int(inputs[task + POINTS])):
        if b[b_at + j] != 0:
            squared = 0.0
            for f in range(features):
                apart = np.float64(rows[at + i * features + f]) - np.float64(rows[at + j * features + f])
                squared += apart * apart
            reach = gamma * (squared if kind == GAUSSIAN else math.sqrt(squared))
            score += b[b_at + j] * math.exp(-reach) * (1 + reach if kind == MATERN else 1.0)
    return score


@on_device
def _gap(
    room: Room,
    inputs: Doubles,
    task: int,
    output: int,
    bounds: Bounds,
    b: Doubles,
    b_at: int,
    g: Doubles,
    g_at: int,
) -> float:
    points, epsilon, gap = int(inputs[task + POINTS]), bounds[4], 0.0
    floor, ceiling, y_at = -1e300, 1e300, int(inputs[task + Y_AT]) + output * points
    if inputs[task + CLIPPED] != 0:
        floor = inputs[int(inputs[task + FLOOR_AT]) + output]
        ceiling = inputs[int(inputs[task + CEILING_AT]) + output]
    for i in range(cuda.threadIdx.x, points, cuda.blockDim.x):
        y, own_b, own_g = inputs[y_at + i], b[b_at + i], g[g_at + i]
        residual = y - min(max(y - own_g, floor), ceiling)
        size = max(abs(residual) - epsilon, 0.0)
        reach, ridge = _reach(inputs, bounds, i, residual > 0)
        best = min(size / ridge, reach) if ridge > 0 else reach
        gap += best * (size - 0.5 * ridge * best)
        gap += epsilon * abs(own_b) + own_b * (0.5 * _reach(inputs, bounds, i, own_b > 0)[1] * own_b - own_g)
    return _block_sum(room, gap)


@on_device
def _slot_state(
    inputs: Doubles, bounds: Bounds, i: int, b: Doubles, b_at: int, g: Doubles, g_at: int
) -> Slot:
    if i == EMPTY:
        return np.float32(0), np.float32(0), np.float32(0), np.float32(1)
    own = b[b_at + i]
    low, high, ridge, slope = _box(inputs, bounds, i, own, g[g_at + i])
    return np.float32(slope), np.float32(low - own), np.float32(high - own), np.float32(1 + ridge)


@on_device
def _ranked(gain: np.float32, slot: int) -> np.int32:
    """A gain with its low bits replaced by the slot, so that an argmax is an integer maximum."""
    return np.int32((np.float32(gain).view(np.int32) & np.int32(-SLOTS)) | np.int32(slot))


@on_device
def _greedy_steps(block: Floats, near: Slot, far: Slot) -> tuple[Moved, Moved]:
    """The whole warp steps together, each lane with its two slots. Most of a solve is this loop's latency."""
    lane, zero = cuda.threadIdx.x & (LANES - 1), np.float32(0)
    slope_a, down_a, up_a, curvature_a = near
    slope_b, down_b, up_b, curvature_b = far
    block[lane, lane], block[lane + LANES, lane + LANES] = curvature_a, curvature_b  # read by this lane alone
    inverse_a, inverse_b = _inverse(curvature_a), _inverse(curvature_b)
    moved_a = moved_b = zero
    enough = np.int32(FALL)
    for _ in range(STEPS_PER_ROUND):
        step_a, gain_a = _best_step(slope_a, down_a, up_a, curvature_a, inverse_a)
        step_b, gain_b = _best_step(slope_b, down_b, up_b, curvature_b, inverse_b)
        rank_a, rank_b = _ranked(gain_a, lane), _ranked(gain_b, lane + LANES)
        best = warp_max(max(rank_a, rank_b))
        if best < enough:
            break
        enough, slot = max(enough, np.int32(best - FALL)), best & (SLOTS - 1)
        coupling_a, coupling_b = block[slot, lane], block[slot, lane + LANES]
        step = from_lane(cuda.selp(rank_a > rank_b, step_a, step_b), slot & (LANES - 1))
        slope_a, slope_b = slope_a - step * coupling_a, slope_b - step * coupling_b
        step_a, step_b = cuda.selp(rank_a == best, step_a, zero), cuda.selp(rank_b == best, step_b, zero)
        moved_a, down_a, up_a = moved_a + step_a, down_a - step_a, up_a - step_a
        moved_b, down_b, up_b = moved_b + step_b, down_b - step_b, up_b - step_b
    return (moved_a, down_a, up_a), (moved_b, down_b, up_b)


@on_device
def _move(
    inputs: Doubles, bounds: Bounds, i: int, moved: Moved, b: Doubles, b_at: int, g: Doubles, g_at: int
) -> np.float32:
    """Adds a slot's move to its coefficient, and returns what that changed it by."""
    distance, down, up = moved
    if distance == 0:
        return np.float32(0)
    own = b[b_at + i]
    low, high, _, _ = _box(inputs, bounds, i, own, g[g_at + i])
    value = low if down >= 0 else high if up <= 0 else min(max(own + distance, low), high)
    b[b_at + i] = value
    return np.float32(value - own)


@on_device
def _rounds(
    room: Room,
    inputs: Doubles,
    task: int,
    bounds: Bounds,
    matrices: Floats,
    b: Doubles,
    b_at: int,
    g: Doubles,
    g_at: int,
    is_new: bool,
) -> bool:
    """ROUNDS_PER_CHECK rounds, on an empty working set if `is_new`. Returns whether anything moved."""
    working, last_moves, newcomers, gains, picks = (
        room.working,
        room.last_moves,
        room.newcomers,
        room.gains,
        room.picks,
    )
    thread, points = cuda.threadIdx.x, int(inputs[task + POINTS])
    lane, matrix, stride = thread & (LANES - 1), int(inputs[task + MATRIX_AT]), int(inputs[task + STRIDE])
    if is_new and thread < SLOTS:
        working[thread], last_moves[thread] = EMPTY, -1
    cuda.syncthreads()
    has_moved = False
    for _ in range(ROUNDS_PER_CHECK):
        best, pick, near, far = np.float32(0), np.int32(EMPTY), working[lane], working[lane + LANES]
        for i in range(thread, points, cuda.blockDim.x):
            slope, down, up, curvature = _slot_state(inputs, bounds, i, b, b_at, g, g_at)
            gain = _best_step(slope, down, up, curvature, _inverse(curvature))[1]
            is_better = (gain > best) & (np.int32(i) != near) & (np.int32(i) != far)
            best, pick = cuda.selp(is_better, gain, best), cuda.selp(is_better, np.int32(i), pick)
        gains[thread], picks[thread] = best, pick
        cuda.syncthreads()

        if thread < LANES:
            for warp in range(1, cuda.blockDim.x // LANES):
                if gains[warp * LANES + lane] > best:
                    best, pick = gains[warp * LANES + lane], picks[warp * LANES + lane]
            slot = lane if last_moves[lane] <= last_moves[lane + LANES] else lane + LANES
            newcomers[lane] = EMPTY if pick == EMPTY else slot
            if pick != EMPTY:
                working[slot] = pick
        cuda.syncthreads()

        _gather(room, matrices, matrix, stride)
        cuda.syncthreads()

        if thread < LANES:
            near, far = working[lane], working[lane + LANES]
            moved_a, moved_b = _greedy_steps(
                room.block,
                _slot_state(inputs, bounds, near, b, b_at, g, g_at),
                _slot_state(inputs, bounds, far, b, b_at, g, g_at),
            )
            change_a = _move(inputs, bounds, near, moved_a, b, b_at, g, g_at)
            change_b = _move(inputs, bounds, far, moved_b, b, b_at, g, g_at)
            last_moves[lane] = abs(change_a) if near != EMPTY else np.float32(-1)
            last_moves[lane + LANES] = abs(change_b) if far != EMPTY else np.float32(-1)
            count = _list_change(room, 0, matrix + near * stride, change_a)
            count = _list_change(room, count, matrix + far * stride, change_b)
            if lane < (-count & (ROWS_IN_FLIGHT - 1)):
                room.starts[count + lane], room.changes[count + lane] = matrix, 0
            if lane == 0:
                room.listed[0] = count
        cuda.syncthreads()

        has_moved |= room.listed[0] > 0
        _subtract_rows(room, matrices, room.listed[0], g, g_at, points)
    return has_moved


@on_device
def _gather(room: Room, matrices: Floats, matrix: int, stride: int) -> None:
    """Fills the newcomers' rows and columns of the sub-matrix, each entry from one thread."""
    working, newcomers, block = room.working, room.newcomers, room.block
    column, groups = cuda.threadIdx.x & (SLOTS - 1), cuda.blockDim.x // SLOTS
    values, j = cuda.local.array(GATHERED, np.float32), working[column]
    for first in range(cuda.threadIdx.x // SLOTS * GATHERED, LANES, groups * GATHERED):
        for turn in range(GATHERED):  # all the loads go out before any is waited for
            slot = newcomers[first + turn]
            is_known = slot != EMPTY and j != EMPTY
            values[turn] = matrices[matrix + (working[max(slot, 0)] * stride + j if is_known else 0)]
        for turn in range(GATHERED):
            slot = newcomers[first + turn]
            if slot != EMPTY:
                block[slot, column] = values[turn]
                if newcomers[column & (LANES - 1)] != column:
                    block[column, slot] = values[turn]


@on_device
def _list_change(room: Room, count: int, start: int, change: np.float32) -> int:
    """Appends the warp's changes that are not zero to a list of length `count`, and returns its length."""
    movers = lanes_where(change != 0)
    if change != 0:
        place = count + cuda.popc(movers & np.uint32((1 << cuda.threadIdx.x) - 1))
        room.starts[place], room.changes[place] = start, change
    return count + int(cuda.popc(movers))


def descend(
    inputs: Doubles,
    rows: Floats,
    matrices: Floats,
    results: Doubles,
    g: Doubles,
    progress: Doubles,
    stops: Doubles,
    rounds: int,
) -> None:
    """Goes on for about `rounds`. A task marked in `stops` records what it has, at every C that is left."""
    task, problem, thread = cuda.blockIdx.y * FIELDS, cuda.blockIdx.x, cuda.threadIdx.x
    points, fits = int(inputs[task + POINTS]), int(inputs[task + FITS])
    problems, output = int(inputs[task + OUTPUTS]) * fits, problem // fits
    if problem >= problems:
        return
    room = Room(
        cuda.shared.array(THREADS, np.float64),
        cuda.shared.array(LANES, np.float64),
        cuda.shared.array(THREADS, np.float32),
        cuda.shared.array(THREADS, np.int32),
        cuda.shared.array(SLOTS, np.int32),
        cuda.shared.array(SLOTS, np.float32),
        cuda.shared.array(LANES, np.int32),
        cuda.shared.array((SLOTS, SLOTS_WIDTH), np.float32),
        cuda.shared.array(SLOTS, np.int64),
        cuda.shared.array(SLOTS, np.float32),
        cuda.shared.array(1, np.int32),
    )
    own = int(inputs[task + PROGRESS_AT]) + problem * COUNTERS
    step, used, refreshed = (
        int(progress[own + FINISHED]),
        int(progress[own + ROUNDS]),
        int(progress[own + REFRESHED]),
    )
    y_at, trained_at = (
        int(inputs[task + Y_AT]) + output * points,
        int(inputs[task + TRAINED_AT]) + problem % fits * points,
    )
    weight = 0.0
    for i in range(thread, points, cuda.blockDim.x):
        weight += inputs[trained_at + i] * inputs[int(inputs[task + WEIGHT_AT]) + output * points + i]
    weight = _block_sum(room, weight)  # and every thread has now read the progress
    is_new, is_fresh = True, False
    while step < inputs[task + COSTS]:
        cost_at, offset = int(inputs[task + COSTS_AT]) + step, (step * problems + problem) * points
        b_at, g_at = int(inputs[task + B_AT]) + offset, int(inputs[task + G_AT]) + offset
        bounds = (
            int(inputs[task + ABOVE_AT]) + output * points,
            int(inputs[task + BELOW_AT]) + output * points,
            trained_at,
            inputs[cost_at],
            inputs[task + EPSILON],
            inputs[task + QUADRATIC] != 0,
        )
        if used == 0:
            _start(room, inputs, task, step, bounds, y_at, matrices, results, b_at, g, g_at)
            used, is_new, is_fresh = 1, True, False
            if step > 0 and inputs[cost_at] > inputs[cost_at - 1]:  # `_start` has then passed a barrier
                last_gap = results[int(inputs[task + GAPS_AT]) + (step - 1) * problems + problem]
                used = int(inputs[task + MOST_ROUNDS]) if last_gap > HOPELESS * inputs[task + TOL] else 1
        gap = _gap(room, inputs, task, output, bounds, results, b_at, g, g_at) / max(
            inputs[cost_at] * weight, 1e-300
        )
        may_go_on = used < inputs[task + MOST_ROUNDS] and stops[cuda.blockIdx.y] == 0
        tol = inputs[task + TOL]
        drift = _drift(room, points, results, b_at) if gap <= tol else 0.0
        if may_go_on and gap > tol - min(max(drift, LEAST_MARGIN * tol), MOST_MARGIN * tol):
            if rounds <= 0:
                break
            has_moved = _rounds(room, inputs, task, bounds, matrices, results, b_at, g, g_at, is_new)
            used = used + ROUNDS_PER_CHECK if has_moved else int(inputs[task + MOST_ROUNDS])
            rounds, is_new, is_fresh = rounds - ROUNDS_PER_CHECK, False, False
        elif may_go_on and not is_fresh and refreshed < REFRESHES and drift > tol:
            for i in range(thread, points, cuda.blockDim.x):
                g[g_at + i] = inputs[y_at + i] - _exact_score(inputs, task, rows, results, b_at, i)
            refreshed, is_fresh = refreshed + 1, True
        else:
            if thread == 0:
                results[int(inputs[task + GAPS_AT]) + step * problems + problem] = gap
            step, used, refreshed = step + 1, 0, 0
    if thread == 0:
        progress[own + FINISHED], progress[own + ROUNDS], progress[own + REFRESHED] = step, used, refreshed


@on_device
def _start(
    room: Room,
    inputs: Doubles,
    task: int,
    step: int,
    bounds: Bounds,
    y_at: int,
    matrices: Floats,
    b: Doubles,
    b_at: int,
    g: Doubles,
    g_at: int,
) -> None:
    """Sets b and g: from the path's last C with no kernel read, or else from what the request brings."""
    points, thread = int(inputs[task + POINTS]), cuda.threadIdx.x
    if step > 0:
        back = int(inputs[task + OUTPUTS] * inputs[task + FITS]) * points
        growth = bounds[3] / inputs[int(inputs[task + COSTS_AT]) + step - 1]
        factor = _start_from(room, inputs, bounds, growth, b, b_at - back, b, b_at, points)
        for i in range(thread, points, cuda.blockDim.x):
            g[g_at + i] = inputs[y_at + i] - factor * (inputs[y_at + i] - g[g_at - back + i])
        return
    for i in range(thread, points, cuda.blockDim.x):
        b[b_at + i], g[g_at + i] = 0, inputs[y_at + i]
    if inputs[task + START_AT] != EMPTY:
        start_at = int(inputs[task + START_AT]) + cuda.blockIdx.x * points
        _start_from(room, inputs, bounds, inputs[task + GROWTH], inputs, start_at, b, b_at, points)
        _start_gradient(room, inputs, task, matrices, b, b_at, g, g_at)


@on_device
def _drift(room: Room, points: int, b: Doubles, b_at: int) -> float:
    """How far float32's rounding of the kernel, times these coefficients, may move the gap; as on the CPU."""
    squares = 0.0
    for i in range(cuda.threadIdx.x, points, cuda.blockDim.x):
        squares += b[b_at + i] * b[b_at + i]
    return DRIFT * math.sqrt(_block_sum(room, squares)) * (1 + math.sqrt(FEW_POINTS / points))


def score(inputs: Doubles, results: Doubles, g: Doubles) -> None:
    """Writes [costs, outputs, 2, points]: each point's held-out score, and that of the fits' mean."""
    task, line = cuda.blockIdx.y * FIELDS, cuda.blockIdx.x
    points, outputs, fits = int(inputs[task + POINTS]), int(inputs[task + OUTPUTS]), int(inputs[task + FITS])
    if line >= outputs * int(inputs[task + COSTS]):
        return
    g_at, out = (
        int(inputs[task + G_AT]) + line * fits * points,
        int(inputs[task + SCORES_AT]) + line * 2 * points,
    )
    for i in range(cuda.threadIdx.x, points, cuda.blockDim.x):
        y, total = inputs[int(inputs[task + Y_AT]) + line % outputs * points + i], 0.0
        for fit in range(fits):
            total += g[g_at + fit * points + i]
        validator = max(int(inputs[int(inputs[task + FOLD_AT]) + i]), 0)
        results[out + i], results[out + points + i] = y - g[g_at + validator * points + i], y - total / fits

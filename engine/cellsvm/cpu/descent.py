"""The loops of two-level coordinate descent for the dual in backend.py, several problems in step.

Each problem keeps g = y - Kb in float64, for held-out points too. A round picks one working set for all
the problems, improves each on that set's float32 sub-matrix by greedy pair steps (Steinwart, Hush and
Scovel, JMLR 2011), and only then updates g. The problems are folds, so they want much the same kernel
rows, and each row is read from memory once for all of them.

Within a round a coefficient keeps its side of zero, which turns epsilon and the two ridges into a plain
box problem. That is scaled to a unit diagonal.
"""

import numpy as np
from numba import njit

from cellsvm.arrays import Doubles, Flags, Floats, Ints
from cellsvm.cpu.kernels import FASTMATH, inner_loop

UNBOUNDED = 1e18
INDEX_BITS = 12
MAX_WORKING_SET = 1 << INDEX_BITS
INDEX_MASK = MAX_WORKING_SET - 1
VIOLATORS = 384  # points that join the free ones in a working set
VECTOR_STEP = 64  # working sets are whole multiples of the widest unrolled vector loop
STRETCH = 512  # columns of eight rows, which stay in the first-level cache for every problem
LO, HI, RIDGE_BELOW, RIDGE_ABOVE = range(4)  # the rows of a problem's `limits`


@njit(cache=True, nogil=True, fastmath=FASTMATH | {"reassoc"}, error_model="numpy")
def duality_gaps(
    y: Doubles, limits: Doubles, epsilon: float, b: Doubles, g: Doubles, floor: float, ceiling: float
) -> Doubles:
    gaps = np.zeros(len(b))
    for p in range(len(b)):
        lo, hi, below, above = limits[p, LO], limits[p, HI], limits[p, RIDGE_BELOW], limits[p, RIDGE_ABOVE]
        own_b, own_g, gap = b[p], g[p], 0.0
        for i in range(len(y)):
            residual = y[i] - min(max(y[i] - own_g[i], floor), ceiling)
            size = max(abs(residual) - epsilon, 0.0)
            ridge = above[i] if residual > 0 else below[i]
            best = min(size / max(ridge, 1e-30), hi[i] if residual > 0 else -lo[i])
            own_ridge = above[i] if own_b[i] > 0 else below[i]
            gap += best * (size - 0.5 * ridge * best)
            gap += epsilon * abs(own_b[i]) + own_b[i] * (0.5 * own_ridge * own_b[i] - own_g[i])
        gaps[p] = gap
    return gaps


@njit(inline="always")
def _box(
    lo: float, hi: float, below: float, above: float, epsilon: float, b: float, g: float
) -> tuple[float, float, float, float]:
    """A coefficient's bounds, ridge and downhill slope, on the side of zero where it is or wants to be."""
    positive = (b if b != 0 else g) > 0
    kinked = (epsilon > 0) | (below != above)
    ridge = above if positive else below
    slope = g - ridge * b - (epsilon if positive else -epsilon)
    return (0.0 if kinked & positive else lo), (0.0 if kinked & ~positive else hi), ridge, slope


@njit(cache=True, nogil=True, fastmath=FASTMATH, error_model="numpy")
def choose_working_set(
    diagonal: Doubles, limits: Doubles, epsilon: float, b: Doubles, g: Doubles, live: Ints, largest: int
) -> Ints:
    """The points that are free in any live problem, and those whose own step would gain the most."""
    count = len(diagonal)
    gains, free = np.zeros(count), np.zeros(count, np.int64)
    for p in live:
        lo, hi, below, above = limits[p, LO], limits[p, HI], limits[p, RIDGE_BELOW], limits[p, RIDGE_ABOVE]
        own_b, own_g = b[p], g[p]
        for i in range(count):
            low, high, ridge, slope = _box(lo[i], hi[i], below[i], above[i], epsilon, own_b[i], own_g[i])
            curvature = diagonal[i] + ridge
            step = min(max(slope / curvature, low - own_b[i]), high - own_b[i])
            gains[i] = max(gains[i], step * (slope - 0.5 * curvature * step))
            free[i] |= (own_b[i] > low) & (own_b[i] < high)
    keeps_free = free.sum() + VECTOR_STEP <= largest
    wanted = free.sum() + min(VIOLATORS, ((gains > 0) & (free == 0)).sum() + VECTOR_STEP // 2)
    size = min(-(-wanted // VECTOR_STEP) * VECTOR_STEP, largest, count)

    # A histogram of the gains' leading bits finds the cut without a sort.
    ranks = gains.astype(np.float32).view(np.int32) >> 21
    tally = np.zeros(1024, np.int64)
    for i in range(count):
        ranks[i] = 1023 if keeps_free and free[i] else ranks[i]
        tally[ranks[i]] += 1
    cut, places = 1023, size
    while tally[cut] < places:
        places -= tally[cut]
        cut -= 1
    working, filled = np.empty(size + 1, np.int64), 0
    for i in range(count):
        at_cut = (ranks[i] == cut) & (places > 0)
        working[filled] = i
        filled += (ranks[i] > cut) | at_cut
        places -= at_cut
    return working[:size]


@njit(inline="always")
def _ranked(gain: np.float32, index: int) -> np.int32:
    """A gain with its low bits replaced by the index, so that an argmax is an integer maximum."""
    return np.int32((np.float32(gain).view(np.int32) & np.int32(~INDEX_MASK)) | np.int32(index))


@inner_loop
def _step_and_pick(
    state: Floats, row_i: Floats, row_j: Floats, move_i: np.float32, move_j: np.float32
) -> np.int32:
    slope, down, up, scale = state[0], state[1], state[2], state[3]
    best = np.int32(0)
    for k in range(len(slope)):
        own = slope[k] - scale[k] * (move_i * row_i[k] + move_j * row_j[k])
        slope[k] = own
        step = min(max(own, down[k]), up[k])
        best = max(best, _ranked(step * (own - np.float32(0.5) * step), k))
    return best


@inner_loop
def _pick_partner(state: Floats, row_i: Floats, scale_i: np.float32, step_i: np.float32) -> np.int32:
    """The point that gains most if point i, after its own step, follows it."""
    slope, down, up, scale = state[0], state[1], state[2], state[3]
    best = np.int32(0)
    for k in range(len(slope)):
        coupling = scale_i * scale[k] * row_i[k]
        own = slope[k] - step_i * coupling
        curvature = max(np.float32(1) - coupling * coupling, np.float32(1e-6))
        step = min(max(own / curvature, down[k]), up[k])
        best = max(best, _ranked(step * (own - np.float32(0.5) * curvature * step), k))
    return best


@inner_loop
def _gather(source: Floats, working: Ints, row: Floats) -> None:
    for k in range(len(working)):
        row[k] = source[np.uint64(working[k])]


@inner_loop
def _pair_steps(
    matrix: Floats, working: Ints, block: Floats, present: Flags, state: Floats, moved: Doubles, fall: float
) -> int:
    slope, down, up, scale = state[0], state[1], state[2], state[3]
    best = _step_and_pick(state, scale, scale, np.float32(0), np.float32(0))
    enough = np.int32(best).view(np.float32) / fall + 1e-30
    steps = 0
    while steps < 4 * len(working) and np.int32(best & ~INDEX_MASK).view(np.float32) > enough:
        i = best & INDEX_MASK
        if not present[i]:
            _gather(matrix[working[i]], working, block[i])
            present[i] = True
        step_i, step_j = min(max(slope[i], down[i]), up[i]), np.float32(0)
        room_down, room_up = down[i], up[i]
        down[i] = up[i] = 0  # not its own partner
        partner = _pick_partner(state, block[i], scale[i], step_i)
        down[i], up[i] = room_down, room_up
        j = partner & INDEX_MASK if partner > INDEX_MASK else i
        if j != i:
            if not present[j]:
                _gather(matrix[working[j]], working, block[j])
                present[j] = True
            coupling = scale[i] * scale[j] * block[i, j]
            curvature = max(np.float32(1) - coupling * coupling, np.float32(1e-6))
            step_j = min(max((slope[j] - coupling * slope[i]) / curvature, down[j]), up[j])
            step_i = min(max(slope[i] - coupling * step_j, down[i]), up[i])
            step_j = min(max(slope[j] - coupling * step_i, down[j]), up[j])
        for k, step in ((i, step_i), (j, step_j)):
            down[k] -= step
            up[k] -= step
            moved[k] += step * scale[k]
            slope[k] -= step * (np.float32(1) - scale[k] * scale[k] * block[k, k])  # the ridge's share
        best = _step_and_pick(state, block[i], block[j], step_i * scale[i], step_j * scale[j])
        steps += 1
    return steps


@njit(cache=True, nogil=True, fastmath=FASTMATH, error_model="numpy")
def descend(
    matrix: Floats,
    working: Ints,
    block: Floats,
    present: Flags,
    state: Floats,
    diagonal: Doubles,
    limits: Doubles,
    epsilon: float,
    b: Doubles,
    g: Doubles,
    change: Floats,
    fall: float,
) -> int:
    """One problem's round. Overwrites b, and `change` with what was added to it. Returns the steps taken.

    It ends once a step gains `fall` times less than the first did.
    `block` is the working set's sub-matrix; rows not yet `present` are gathered from `matrix` when needed.
    """
    bounds, moved = np.empty((2, len(working))), np.zeros(len(working))
    for k, i in enumerate(working):
        low, high, ridge, slope = _box(
            limits[LO, i], limits[HI, i], limits[RIDGE_BELOW, i], limits[RIDGE_ABOVE, i], epsilon, b[i], g[i]
        )
        root = np.sqrt(diagonal[i] + ridge)
        bounds[0, k], bounds[1, k] = low, high
        state[0, k], state[1, k], state[2, k], state[3, k] = (
            slope / root,
            (low - b[i]) * root,
            (high - b[i]) * root,
            1 / root,
        )
    steps = _pair_steps(matrix, working, block, present, state, moved, fall)
    for k, i in enumerate(working):
        low, high = bounds[0, k], bounds[1, k]
        value = (
            low if state[1, k] >= 0 else high if state[2, k] <= 0 else min(max(b[i] + moved[k], low), high)
        )
        change[k], b[i] = value - b[i], value
    return steps


@inner_loop
def _subtract_eight(g: Doubles, matrix: Floats, rows: Ints, start: int, times: Floats) -> None:
    a, b, c, d = (
        matrix[rows[0], start:],
        matrix[rows[1], start:],
        matrix[rows[2], start:],
        matrix[rows[3], start:],
    )
    e, f, h, i = (
        matrix[rows[4], start:],
        matrix[rows[5], start:],
        matrix[rows[6], start:],
        matrix[rows[7], start:],
    )
    p, q, r, s, t, u, v, w = times[0], times[1], times[2], times[3], times[4], times[5], times[6], times[7]
    for k in range(len(g)):
        g[k] -= (p * a[k] + q * b[k] + r * c[k] + s * d[k]) + (t * e[k] + u * f[k] + v * h[k] + w * i[k])


@inner_loop
def _subtract_changed(matrix: Floats, rows: Ints, times: Floats, g: Doubles, live: Ints) -> None:
    for first in range(0, len(rows), 8):
        for left in range(0, g.shape[1], STRETCH):
            for p in range(len(live)):
                _subtract_eight(
                    g[live[p], left : left + STRETCH], matrix, rows[first:], left, times[p, first:]
                )


@njit(cache=True, nogil=True)
def subtract_rows(matrix: Floats, rows: Ints, changes: Floats, g: Doubles, live: Ints) -> None:
    """g[live] -= changes @ matrix[rows], eight changed rows at a time."""
    changed = np.flatnonzero(np.abs(changes).sum(axis=0))
    size = -(-len(changed) // 8) * 8
    times, sources = np.zeros((len(live), size), np.float32), np.zeros(size, np.int64)
    for slot, k in enumerate(changed):
        sources[slot] = rows[k]
        for p in range(len(live)):
            times[p, slot] = changes[p, k]
    _subtract_changed(matrix, sources, times, g, live)

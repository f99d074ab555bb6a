"""The loops of two-level coordinate descent for the dual in backend.py, several problems in step.

Each problem keeps g = y - Kb in float64, for held-out points too. A round picks one working set for all
the problems, improves each on that set's float32 sub-matrix by greedy pair steps (Steinwart, Hush and
Scovel, JMLR 2011), and only then updates g. The problems are folds, so they want much the same kernel
rows, and each row is read from memory once for all of them.

A working set is the free points and the most eager of the rest or, where those are many, one neighbourhood
of them. That takes no more steps in all, and each step is short and stays in the cache.

Within a round a coefficient keeps its side of zero, which turns epsilon and the two ridges into a plain
box problem. That is scaled to a unit diagonal.
"""

from functools import partial
from typing import Any

import numpy as np
from numba import int32, njit

from cellsvm.core.arrays import Doubles, Flags, Floats, Ints
from cellsvm.solvers.cpu.kernels import FASTMATH, inner_loop
from cellsvm.solvers.cpu.vectors import LINE, Writer, tile

UNBOUNDED = 1e18
INDEX_BITS = 12
MAX_WORKING_SET = 1 << INDEX_BITS
INDEX_MASK = MAX_WORKING_SET - 1
VIOLATORS = 320  # points that join the free ones in a working set
GAIN_SHARE = 0.03  # how much a point's gain counts beside its closeness
OVERSTEP = np.float32(1.35)  # over-relaxation: going past a pair's optimum saves a tenth of the steps
VECTOR_STEP = 64  # working sets are whole multiples of the widest unrolled vector loop
RANKS = 2048
OVERSHOOT, GREATEST_FALL = 4, 150  # how far past the goal a round aims, and its limit
MARGINS = 0.05, 0.5  # the least and the most of tol that a solve leaves for float32's rounding
# The rows of `limits`, which the problems share but for `trained`.
LO, HI, RIDGE_BELOW, RIDGE_ABOVE = range(4)


@njit(cache=True, nogil=True, fastmath=FASTMATH | {"reassoc"}, error_model="numpy")
def aims(
    y: Doubles,
    weight: Doubles,
    limits: Doubles,
    trained: Flags,
    epsilon: float,
    b: Doubles,
    g: Doubles,
    floor: float,
    ceiling: float,
    C: float,
    tol: float,
    rounding: float,
    quadratic: bool,
) -> tuple[float, float, Ints, Doubles]:
    """The largest relative gap, how far rounding may have moved it, the problems short of their goal,
    and how far each one's gains must fall. `rounding` is that drift for each unit of b's norm."""
    largest, drift, live, count, falls = -1e300, 0.0, np.empty(len(b), np.int64), 0, np.empty(len(b))
    lo, hi, below, above = limits[LO], limits[HI], limits[RIDGE_BELOW], limits[RIDGE_ABOVE]
    for p in range(len(b)):
        own_b, own_g, counts, gap, mass, squares = b[p], g[p], trained[p], 0.0, 0.0, 0.0
        for i in range(len(y)):
            residual = y[i] - min(max(y[i] - own_g[i], floor), ceiling)
            size = max(abs(residual) - epsilon, 0.0)
            ridge = above[i] if residual > 0 else below[i]
            best = counts[i] * min(size / max(ridge, 1e-30), hi[i] if residual > 0 else -lo[i])
            own_ridge = above[i] if own_b[i] > 0 else below[i]
            gap += best * (size - 0.5 * ridge * best)
            gap += epsilon * abs(own_b[i]) + own_b[i] * (0.5 * own_ridge * own_b[i] - own_g[i])
            mass += counts[i] * weight[i]
            squares += own_b[i] * own_b[i]
        gap, own_drift = gap / max(C * mass, 1e-300), rounding * np.sqrt(squares)
        excess = gap / (tol - min(max(own_drift, MARGINS[0] * tol), MARGINS[1] * tol))
        # The gain of a step falls as the gap does, or as its square where the loss is linear.
        falls[p] = min(OVERSHOOT * excess * (1 if quadratic else excess), GREATEST_FALL)
        largest, drift, live[count] = max(largest, gap), max(drift, own_drift), p
        count += excess > 1
    return largest, drift, live[:count], falls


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


@njit(inline="always")
def _rank(value: np.float32) -> np.int32:
    """Rises with the value, and is under RANKS - 1: its sign and leading bits."""
    bits = np.float32(value).view(np.int32)
    size = (bits & np.int32(0x7FFFFFFF)) >> np.int32(21)
    return np.int32(RANKS // 2 + (size if bits > 0 else -size))


@njit(cache=True, nogil=True, fastmath=FASTMATH, error_model="numpy")
def candidates(
    diagonal: Doubles, limits: Doubles, trained: Flags, epsilon: float, b: Doubles, g: Doubles, live: Ints
) -> tuple[Ints, Floats]:
    """The points worth working on, and what each point's own step would gain at most.

    Those are the ones free in any live problem, and the most eager to leave a bound, upward and downward
    alike: under a wide kernel, a coefficient can rise far only while another falls.
    """
    count = len(diagonal)
    gains, eagerness = np.zeros(count, np.float32), np.full((2, count), -UNBOUNDED, np.float32)
    rising, falling = eagerness[0], eagerness[1]
    lo, hi, below, above = limits[LO], limits[HI], limits[RIDGE_BELOW], limits[RIDGE_ABOVE]
    for p in live:
        own_b, own_g, counts = b[p], g[p], trained[p]
        for i in range(count):
            low, high, ridge, slope = _box(lo[i], hi[i], below[i], above[i], epsilon, own_b[i], own_g[i])
            down, up = np.float32(counts[i] * (low - own_b[i])), np.float32(counts[i] * (high - own_b[i]))
            curvature, pull = np.float32(diagonal[i] + ridge), np.float32(slope)
            step = min(max(pull / curvature, down), up)
            gains[i] = max(gains[i], step * (pull - np.float32(0.5) * curvature * step))
            far = np.float32(UNBOUNDED)
            rising[i] = max(rising[i], (far if down < 0 else pull) if up > 0 else -far)
            falling[i] = max(falling[i], -pull if down < 0 else -far)
    ranks, free, eager = np.empty(count, np.int32), 0, 0
    for i in range(count):
        is_free = rising[i] >= np.float32(UNBOUNDED)
        ranks[i] = RANKS - 1 if is_free else _rank(rising[i])
        free += is_free
        eager += (gains[i] > 0) & (not is_free)
    joining = min(VIOLATORS, 2 * eager + VECTOR_STEP // 2)
    first = _highest(ranks, min(free + joining // 2, count))
    for i in range(count):
        ranks[i] = _rank(falling[i])
    for i in first:
        ranks[i] = RANKS - 1
    return _highest(ranks, min(-(-(free + joining) // VECTOR_STEP) * VECTOR_STEP, count)), gains


@njit(cache=True, nogil=True, fastmath=FASTMATH, error_model="numpy")
def neighbourhood(among: Ints, gains: Floats, row: Floats, diagonal: Doubles, size: int) -> Ints:
    """The `size` points `among` these that are nearest to the one whose kernel `row` this is.

    Coefficients hinder each other most where they are close, so little is lost by leaving the rest for
    another round. Among the far ones, those with the most to gain go first.
    """
    closeness, pulls = np.empty(len(among), np.float32), np.empty(len(among), np.float32)
    farthest, nearest, most = np.float32(UNBOUNDED), np.float32(1e-30), np.float32(1e-30)
    for k, i in enumerate(among):
        closeness[k], pulls[k] = abs(row[i]) / np.sqrt(np.float32(diagonal[i])), gains[i]
        farthest, nearest, most = min(farthest, closeness[k]), max(nearest, closeness[k]), max(most, pulls[k])
    ranks, span = np.empty(len(among), np.int32), max(nearest - farthest, np.float32(1e-30))
    for k in range(len(among)):
        merit = (1 - GAIN_SHARE) * (closeness[k] - farthest) / span + GAIN_SHARE * np.sqrt(
            max(pulls[k], 0) / most
        )
        ranks[k] = RANKS - 1 if pulls[k] == most else np.int32((RANKS - 2) * np.sqrt(merit))
    return among[_highest(ranks, size)]


@njit(cache=True, nogil=True)
def _highest(ranks: Any, size: int) -> Ints:
    """The positions of the `size` highest ranks, rising. A histogram finds the cut without a sort."""
    tally = np.zeros(RANKS, np.int32)
    for rank in ranks:
        tally[rank] += 1
    cut, places = RANKS - 1, size
    while tally[cut] < places:
        places -= tally[cut]
        cut -= 1
    chosen, filled = np.empty(size + 1, np.int64), 0
    for i in range(len(ranks)):
        at_cut = (ranks[i] == cut) & (places > 0)
        chosen[filled] = i
        filled += (ranks[i] > cut) | at_cut
        places -= at_cut
    return chosen[:size]


_picking = partial(tile, lanes=LINE, returns=int32)  # the best gain, with its index in the low bits


def _gain(write: Writer, state: Any, k: Any, slope: Any, step: Any, curvature: Any) -> Any:
    """Of that step, cut to the room that there is."""
    step = write.bounded(write.bounded(step, ">", write.load(state, 1, k)), "<", write.load(state, 2, k))
    return write.product(step, write.less_product(slope, write.product(write.singles(0.5), curvature), step))


@_picking
def _step_and_pick(write: Writer, state: Any, block: Any, i: Any, j: Any, move_i: Any, move_j: Any) -> Any:
    def gains(k: Any) -> Any:
        fall = write.product(write.in_every_lane(move_i), write.load(block, i, k))
        fall = write.call("fmuladd", write.in_every_lane(move_j), write.load(block, j, k), fall)
        slope = write.less_product(write.load(state, 0, k), write.load(state, 3, k), fall)
        write.store(slope, state, 0, k)
        return _gain(write, state, k, slope, slope, write.singles(1.0))

    return write.best(write.length(state, 1), INDEX_MASK, gains)


@_picking
def _pick_partner(write: Writer, state: Any, block: Any, i: Any, scale_i: Any, step_i: Any) -> Any:
    """The point that gains most if point i, after its own step, follows it."""

    def gains(k: Any) -> Any:
        scales = write.product(write.in_every_lane(scale_i), write.load(state, 3, k))
        coupling = write.product(scales, write.load(block, i, k))
        slope = write.less_product(write.load(state, 0, k), write.in_every_lane(step_i), coupling)
        curvature = write.less_product(write.singles(1.0), coupling, coupling)
        curvature = write.bounded(curvature, ">", write.singles(1e-6))
        return _gain(write, state, k, slope, write.product(slope, write.rough_inverse(curvature)), curvature)

    return write.best(write.length(state, 1), INDEX_MASK, gains)


@inner_loop
def _gather(source: Floats, working: Ints, row: Floats) -> None:
    for k in range(len(working)):
        row[k] = source[np.uint64(working[k])]


@inner_loop
def gather_rows(matrix: Floats, working: Ints, block: Floats, present: Flags, start: int, stop: int) -> None:
    for k in range(start, stop):
        _gather(matrix[working[k]], working, block[k])
        present[k] = True


@inner_loop
def _pair_steps(
    matrix: Floats, working: Ints, block: Floats, present: Flags, state: Floats, moved: Doubles, fall: float
) -> int:
    slope, down, up, scale = state[0], state[1], state[2], state[3]
    best = _step_and_pick(state, state, 3, 3, np.float32(0), np.float32(0))
    enough = np.int32(best).view(np.float32) / fall + 1e-30
    steps = 0
    while steps < 4 * len(working) and np.int32(best & ~INDEX_MASK).view(np.float32) > enough:
        i = int(best & INDEX_MASK)
        if not present[i]:
            gather_rows(matrix, working, block, present, i, i + 1)
        step_i, step_j = min(max(slope[i], down[i]), up[i]), np.float32(0)
        room_down, room_up = down[i], up[i]
        down[i] = up[i] = 0  # not its own partner
        partner = _pick_partner(state, block, i, scale[i], step_i)
        down[i], up[i] = room_down, room_up
        j = int(partner & INDEX_MASK) if partner > INDEX_MASK else i
        if j != i:
            if not present[j]:
                gather_rows(matrix, working, block, present, j, j + 1)
            coupling = scale[i] * scale[j] * block[i, j]
            curvature = max(np.float32(1) - coupling * coupling, np.float32(1e-6))
            step_j = min(max((slope[j] - coupling * slope[i]) / curvature, down[j]), up[j])
            step_i = min(max(slope[i] - coupling * step_j, down[i]), up[i])
            step_j = min(max(slope[j] - coupling * step_i, down[j]), up[j])
            far_i, far_j = OVERSTEP * step_i, OVERSTEP * step_j
            has_room = (down[i] < far_i) & (far_i < up[i]) & (down[j] < far_j) & (far_j < up[j])
            step_i, step_j = (far_i if has_room else step_i), (far_j if has_room else step_j)
        for k, step in ((i, step_i), (j, step_j)):
            down[k] -= step
            up[k] -= step
            moved[k] += step * scale[k]
            slope[k] -= step * (np.float32(1) - scale[k] * scale[k] * block[k, k])  # the ridge's share
        best = _step_and_pick(state, block, i, j, step_i * scale[i], step_j * scale[j])
        steps += 1
    return steps


@njit(cache=True, nogil=True, fastmath=FASTMATH, error_model="numpy")
def _improve(
    matrix: Floats,
    working: Ints,
    block: Floats,
    present: Flags,
    state: Floats,
    diagonal: Doubles,
    limits: Doubles,
    trained: Flags,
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
        bounds[0, k], bounds[1, k] = trained[i] * low, trained[i] * high
        state[0, k], state[1, k] = slope, bounds[0, k] - b[i]
        state[2, k], state[3, k] = bounds[1, k] - b[i], diagonal[i] + ridge
    slopes, down, up, scale = state[0], state[1], state[2], state[3]
    for k in range(len(working), len(scale)):  # to whole vectors
        slopes[k] = down[k] = up[k] = scale[k] = 0
    for k in range(len(working)):
        root = np.sqrt(scale[k])
        scale[k] = np.float32(1) / root
        slopes[k], down[k], up[k] = slopes[k] * scale[k], down[k] * root, up[k] * root
    steps = _pair_steps(matrix, working, block, present, state, moved, fall)
    for k, i in enumerate(working):
        low, high = bounds[0, k], bounds[1, k]
        value = (
            low if state[1, k] >= 0 else high if state[2, k] <= 0 else min(max(b[i] + moved[k], low), high)
        )
        change[k], b[i] = value - b[i], value
    return steps


@njit(cache=True, nogil=True)
def descend(
    matrix: Floats,
    working: Ints,
    block: Floats,
    present: Flags,
    state: Floats,
    diagonal: Doubles,
    limits: Doubles,
    trained: Flags,
    epsilon: float,
    b: Doubles,
    g: Doubles,
    live: Ints,
    falls: Doubles,
) -> tuple[int, Floats]:
    """A round of each live problem. Returns the steps taken, and what each b gained."""
    changes, steps = np.empty((len(live), len(working)), np.float32), 0
    for slot, p in enumerate(live):
        own = limits, trained[p], epsilon, b[p], g[p], changes[slot], falls[p]
        steps += _improve(matrix, working, block, present, state, diagonal, *own)
    return steps, changes

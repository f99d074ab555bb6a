"""The loops of coordinate descent on a weight vector (Hsieh et al., ICML 2008), for the dual in backend.py.

Rows are explicit features, and w = sum_i b[i] * row i, so a step costs only its row's non-zeros. The fits
of one problem, which are its folds, are the lanes of one vector: they share every read of a row and of w.

A row's `state` is its numbers below, then its coefficient in each lane.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from cellsvm.core.arrays import Doubles, Flags, Ints
from cellsvm.solvers.cpu.linear.design import Compressed
from cellsvm.solvers.cpu.vectors import Writer, tile

Shape = tuple[int, ...]  # as long as there are lanes, which makes their number a constant to the compiler

# A row's target; its squared norm; the part of that from features which no other row has, and so need no
# weight; the cost of a residual on either side; and one over a step's curvature on either side; and a bit
# for each lane that trains on it.
Y, NORM, OWN, ABOVE, BELOW, EASE_ABOVE, EASE_BELOW, TRAINS = range(8)
NUMBERS = 8
UNBOUNDED = 1e100
CACHED_BYTES = 1 << 19  # of weights, which then need no fetching
AHEAD = 6  # visits by which a row is fetched early


class Lanes(types.Type):
    """float64 values in one of LLVM's portable vectors. numba would keep them in memory."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes({count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(ir.DoubleType(), lanes.count))  # type: ignore[no-untyped-call]


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [at])


def _emit_load(_: Any, array: Any, at: Any, shape: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        address = _address(context, builder, array, *args[:2])
        return builder.load(builder.bitcast(address, vector.as_pointer()), align=8)

    return Lanes(len(shape))(array, types.intp, shape), generate


def _emit_store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, array, *args[:2])
        builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()), align=8)

    return types.void(array, types.intp, lanes), generate


@tile
def _prefetch(write: Writer, array: Any, at: Any) -> None:
    write.prefetch(array, at)


def _emit_any(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        differs = builder.fcmp_ordered("!=", args[0], ir.Constant(args[0].type, None))
        mask = builder.bitcast(differs, ir.IntType(lanes.count))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(lanes), generate


def _emit_bits(_: Any, number: Any, shape: Any) -> Any:
    """1 in each lane whose bit is set in the number, and else 0."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.trunc(builder.fptoui(args[0], cgutils.int32_t), ir.IntType(len(shape)))
        flags = builder.bitcast(bits, ir.VectorType(ir.IntType(1), len(shape)))
        vector = context.get_value_type(signature.return_type)
        return builder.select(flags, ir.Constant(vector, [1.0] * len(shape)), ir.Constant(vector, None))

    return Lanes(len(shape))(types.float64, shape), generate


def _lanewise(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation on lanes and either lanes or a number."""

    def typed(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            own, other = args
            if not isinstance(right, Lanes):
                other = builder.insert_element(ir.Constant(own.type, None), other, cgutils.int32_t(0))
                everywhere = ir.Constant(ir.VectorType(cgutils.int32_t, left.count), None)
                other = builder.shuffle_vector(other, other, everywhere)
            return emit(builder, own, other)

        return left(left, right if isinstance(right, Lanes) else types.float64), generate

    return intrinsic(typed)


def _arithmetic(symbol: Any, instruction: str) -> None:
    operation = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))
    overload(symbol)(lambda a, b: (lambda a, b: operation(a, b)) if isinstance(a, Lanes) else None)


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
_load: Callable[..., Any] = intrinsic(_emit_load)
_store: Callable[..., None] = intrinsic(_emit_store)
_any: Callable[..., bool] = intrinsic(_emit_any)
_bits: Callable[..., Any] = intrinsic(_emit_bits)
_max = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_min = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@njit(inline="always")
def _product(design: Compressed, w: Doubles, i: int, start: Any, shape: Shape) -> Any:
    starts, features, values = design
    at, stop, other = np.uint64(starts[i]), np.uint64(starts[i + 1]), start * 0.0
    one = np.uint64(1)
    while at + one < stop:  # two sums, so that neither waits for the other
        start = start + _load(w, features[at] * len(shape), shape) * values[at]
        other = other + _load(w, features[at + one] * len(shape), shape) * values[at + one]
        at += one + one
    if at < stop:
        start = start + _load(w, features[at] * len(shape), shape) * values[at]
    return start + other


@njit(inline="always")
def _add_row(design: Compressed, w: Doubles, i: int, times: Any, shape: Shape) -> None:
    starts, features, values = design
    for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
        place = features[at] * len(shape)
        _store(w, place, _load(w, place, shape) + times * values[at])


@njit(inline="always")
def _fetch_weights(design: Compressed, w: Doubles, i: int, shape: Shape) -> None:
    if w.nbytes > CACHED_BYTES:
        for at in range(np.uint64(design[0][i]), np.uint64(design[0][i + 1])):
            _prefetch(w, design[1][at] * len(shape))


@njit(inline="always")
def _best(state: Doubles, i: int, pull: Any, epsilon: float, quadratic: bool) -> Any:
    """The best coefficient, given the residual that the row would have with none."""
    hi, lo = (UNBOUNDED, -UNBOUNDED) if quadratic else (state[i, ABOVE], -state[i, BELOW])
    up = _min(_max(pull - epsilon, 0.0) * state[i, EASE_ABOVE], hi)
    return up + _max(_min(pull + epsilon, 0.0) * state[i, EASE_BELOW], lo)


@njit(inline="always")
def _loss_and_gap(state: Doubles, i: int, b: Any, g: Any, epsilon: float, quadratic: bool) -> tuple[Any, Any]:
    over, under, up, down = _max(g - epsilon, 0.0), _min(g + epsilon, 0.0), _max(b, 0.0), _min(b, 0.0)
    if quadratic:
        loss = over * over * state[i, ABOVE] + under * under * state[i, BELOW]
        return loss, loss - b * g + up * up * (0.25 / state[i, ABOVE]) + down * down * (
            0.25 / state[i, BELOW]
        )
    loss = over * state[i, ABOVE] - under * state[i, BELOW]
    return loss, loss - b * g + (up - down) * epsilon


@njit(inline="always")
def _may_move(
    state: Doubles, i: int, b: Any, pull: Any, trains: Any, reach: float, epsilon: float, quadratic: bool
) -> bool:
    """Whether any lane's coefficient would change if the residual moved by up to `reach`."""
    higher = _max(_best(state, i, pull + reach, epsilon, quadratic) - b, 0.0)
    return _any((higher - _min(_best(state, i, pull - reach, epsilon, quadratic) - b, 0.0)) * trains)


@njit(cache=True, nogil=True, error_model="numpy")
def begin(
    design: Compressed,
    numbers: tuple[Doubles, Doubles, Doubles, Doubles, Doubles],
    trained: Flags,
    start: Doubles,
    C: float,
    quadratic: bool,
    state: Doubles,
    w: Doubles,
    shape: Shape,
) -> None:
    """Overwrites `state`, and adds to `w`, for the coefficients `start`[fits, rows] brought within bounds."""
    (y, norms, own, above, below), lanes = numbers, len(shape)
    for i in range(len(y)):
        hi, lo, norm = C * above[i], C * below[i], norms[i]
        state[i, Y], state[i, NORM], state[i, OWN], state[i, ABOVE], state[i, BELOW] = (
            y[i],
            norm,
            own[i],
            hi,
            lo,
        )
        state[i, EASE_ABOVE] = 1 / (norm + 0.5 / hi if quadratic else norm)
        state[i, EASE_BELOW] = 1 / (norm + 0.5 / lo if quadratic else norm)
        is_used, bits = False, 0
        for lane in range(lanes):
            trains = lane < len(trained) and trained[lane, i]
            b = start[lane, i] if trains and len(start) else 0.0
            bits |= trains << lane
            state[i, NUMBERS + lane] = b if quadratic else min(max(b, -lo), hi)
            is_used |= b != 0
        state[i, TRAINS] = bits
        if is_used:
            _add_row(design, w, i, _load(state, i * state.shape[1] + NUMBERS, shape), shape)


@njit(cache=True, nogil=True, error_model="numpy")
def survey(
    design: Compressed,
    state: Doubles,
    w: Doubles,
    epsilon: float,
    quadratic: bool,
    reach: float,
    scores: Doubles,
    active: Ints,
    totals: Doubles,
    shape: Shape,
) -> int:
    """Overwrites every row's `scores`, `totals` with each lane's gap and objective, and the start of `active`
    with the rows that may move. Returns their count."""
    lanes, count = len(shape), 0
    gaps = objectives = _load(state, NUMBERS, shape) * 0.0
    for i in range(len(state)):
        _fetch_weights(design, w, min(i + AHEAD // 2, len(state) - 1), shape)
        trains = _bits(state[i, TRAINS], shape)
        b = _load(state, i * state.shape[1] + NUMBERS, shape)
        score = _product(design, w, i, b * state[i, OWN], shape)
        _store(scores, i * lanes, score)
        g = score * -1.0 + state[i, Y]
        loss, gap = _loss_and_gap(state, i, b, g, epsilon, quadratic)
        gaps, objectives = gaps + gap * trains, objectives + (loss + b * score * 0.5) * trains
        active[count] = i
        count += _may_move(state, i, b, g + b * state[i, NORM], trains, reach, epsilon, quadratic)
    _store(totals, 0, gaps)
    _store(totals, lanes, objectives)
    return count


@njit(cache=True, nogil=True, error_model="numpy")
def sweep(
    design: Compressed,
    state: Doubles,
    w: Doubles,
    epsilon: float,
    quadratic: bool,
    reach: float,
    active: Ints,
    seed: int,
    totals: Doubles,
    shape: Shape,
) -> int:
    """One step on each active row, in random order. Rows that may still move are kept, and counted.

    `totals` gets each lane's gap over these rows, as they were met, and the sum of its squared moves.
    """
    lanes, stride, count, chance = len(shape), state.shape[1], 0, np.uint64(seed)
    for k in range(len(active) - 1, 0, -1):
        chance = chance * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((chance >> np.uint64(32)) * np.uint64(k + 1)) >> np.uint64(32)
        active[k], active[other] = active[other], active[k]
    gaps = moves = _load(state, NUMBERS, shape) * 0.0
    for k in range(len(active)):
        if k + 2 * AHEAD < len(active):
            _prefetch(design[0], active[k + 2 * AHEAD])
            soon = active[k + AHEAD]
            for line in range(0, NUMBERS + lanes, 8):
                _prefetch(state, soon * stride + line)
            for line in range(0, 32, 16):
                _prefetch(design[1], design[0][soon] + line)
                _prefetch(design[2], design[0][soon] + line)
            _fetch_weights(design, w, active[k + AHEAD // 2], shape)
        i = active[k]
        trains, b = (
            _bits(state[i, TRAINS], shape),
            _load(state, i * stride + NUMBERS, shape),
        )
        g = _product(design, w, i, b * state[i, OWN], shape) * -1.0 + state[i, Y]
        pull = g + b * state[i, NORM]
        best = _best(state, i, pull, epsilon, quadratic) * trains
        step = best - b
        if _any(step):
            _store(state, i * stride + NUMBERS, best)
            _add_row(design, w, i, step, shape)
            gaps = gaps + _loss_and_gap(state, i, b, g, epsilon, quadratic)[1] * trains
            moves = moves + step * step * state[i, NORM] ** 2
        active[count] = i
        count += _may_move(state, i, b, pull, trains, reach, epsilon, quadratic)
    _store(totals, 0, gaps)
    _store(totals, lanes, moves)
    return count


@njit(cache=True, nogil=True)
def finish(
    state: Doubles, scores: Doubles, fold: Ints, b: Doubles, held_out: Doubles, score_sums: Doubles
) -> None:
    """Overwrites b[fits, rows], and `held_out` where `fold` is one of these fits. Adds to `score_sums`."""
    for i in range(len(state)):
        for lane in range(len(b)):
            b[lane, i] = state[i, NUMBERS + lane]
            score_sums[i] += scores[i, lane]
        if 0 <= fold[i] < len(b):
            held_out[i] = scores[i, fold[i]]

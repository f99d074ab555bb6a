"""A sum of one-column kernels in weight form: a curve for each measure, and effects of categories and pairs.

Curves are flat beyond their knots. Level 0 of a category or a pair serves all that training met at most once.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numba import njit

from cellsvm.core.arrays import Doubles, Floats, Ints
from cellsvm.core.checks import bounds, finite, positions, require, shaped
from cellsvm.core.pool import Pool
from cellsvm.core.resources import memory_size
from cellsvm.scorers.scorer import Scorer
from cellsvm.solvers.backend import Backend

PAIR_PIECES = 8  # that a curve is cut into as one of a pair
MOST_LEVELS = 1 << 24  # that float32 can count
POSITIONS_AT_ONCE = 1 << 16


@njit(cache=True, nogil=True)
def _on_axes(
    rows: Floats, features: Ints, levels: Ints, knots: Floats, knot_starts: Ints, out: Floats
) -> None:
    values = np.empty(len(rows), np.float32)
    for axis, feature in enumerate(features):
        own, found = knots[knot_starts[axis] : knot_starts[axis + 1]], out[axis]
        for row in range(len(rows)):
            values[row], found[row] = rows[row, feature], 0
        for knot in own[1:-1]:
            for row in range(len(rows)):
                found[row] += np.float32(values[row] >= knot)
        for row, value in enumerate(values):
            if len(own):
                low, high = own[np.uint64(found[row])], own[np.uint64(found[row] + 1)]
                found[row] += min(max((value - low) / (high - low), np.float32(0)), np.float32(1))
            elif 0 <= value < levels[axis] - 1:
                found[row] = np.floor(value) + 1


@njit(cache=True, nogil=True)
def pair_keys(on_axes: Floats, pair: Ints, coarseness: Floats) -> Ints:
    """A number for each combination of the two axes' pieces or categories."""
    first, second, keys = on_axes[pair[0]], on_axes[pair[1]], np.empty(on_axes.shape[1], np.int64)
    one, other = coarseness[pair[0]], coarseness[pair[1]]
    for row in range(len(keys)):
        keys[row] = int(first[row] * one + 0.5) * MOST_LEVELS + int(second[row] * other + 0.5)
    return keys


@njit(cache=True, nogil=True)
def _in_pairs(pairs: Ints, coarseness: Floats, keys: Ints, key_starts: Ints, out: Floats) -> None:
    """Fills the last rows of `out` from its first."""
    for number in range(len(pairs)):
        own, found = keys[key_starts[number] : key_starts[number + 1]], out[len(coarseness) + number]
        for row, key in enumerate(pair_keys(out, pairs[number], coarseness)):
            at, left = 0, len(own)
            while left > 1:  # a search with no branch to mispredict
                half = left // 2
                at, left = at + half * (own[at + half] <= key), left - half
            found[row] = at + 1 if left and own[at] == key else 0


@njit(cache=True, nogil=True)
def _sum_terms(places: Floats, starts: Ints, values: Floats) -> Doubles:
    sums = np.zeros((places.shape[1], values.shape[1]))
    for term in range(len(places)):
        for row, place in enumerate(places[term]):
            level, fraction = starts[term] + int(place), place - np.float32(int(place))
            for output in range(values.shape[1]):
                lower = values[level, output]
                sums[row, output] += lower + fraction * (values[level + 1, output] - lower)
    return sums


@dataclass(frozen=True)
class Terms:
    """One for each axis, which is a measure or a category's number, and then one for each pair of axes."""

    features: Ints  # of each axis
    levels: Ints  # of each axis: its knots, or its categories and one more
    knots: Floats  # the measures', end to end
    knot_starts: Ints  # a category has none
    pairs: Ints  # [pairs, 2] of axes
    keys: Ints  # each pair's combinations, rising, end to end
    key_starts: Ints

    @cached_property
    def starts(self) -> Ints:
        """Of each term among all the levels. Each term has a spare last level, which no row reaches."""
        return np.cumsum(np.concatenate([[0], self.levels + 1, np.diff(self.key_starts) + 2]))

    @cached_property
    def coarseness(self) -> Floats:
        pieces = np.diff(self.knot_starts) - 1
        return np.asarray(PAIR_PIECES / np.maximum(pieces, PAIR_PIECES), np.float32)

    def locate(self, rows: Floats) -> Floats:
        """[terms, rows] of each row's level, which in a curve has a fraction."""
        places = np.empty((len(self.features) + len(self.pairs), len(rows)), np.float32)
        _on_axes(rows, self.features, self.levels, self.knots, self.knot_starts, places)
        if len(self.pairs):
            _in_pairs(self.pairs, self.coarseness, self.keys, self.key_starts, places)
        return places

    @property
    def rows_at_once(self) -> int:
        return POSITIONS_AT_ONCE // len(self.starts) + 1

    def check(self, features: int) -> None:
        positions("terms", self.features, features)
        positions("terms", self.levels, MOST_LEVELS, len(self.features))
        finite("terms", self.knots, None)
        bounds("terms", self.knot_starts, len(self.knots))
        shaped("terms", self.knot_starts, len(self.features) + 1)
        counts = np.diff(self.knot_starts)
        require(np.where(counts > 0, (self.levels == counts) & (counts > 1), self.levels > 0).all(), "terms")
        is_last = np.isin(np.arange(1, len(self.knots)), self.knot_starts)
        require((is_last | (np.diff(self.knots) > 0) & np.isfinite(np.diff(self.knots))).all(), "terms")
        shaped("pairs", self.pairs, None, 2)
        positions("pairs", self.pairs.ravel(), len(self.features))
        shaped("pairs", self.keys, None)
        shaped("pairs", self.key_starts, len(self.pairs) + 1)
        bounds("pairs", np.append(0, self.key_starts), len(self.keys))
        require(len(self.keys) < MOST_LEVELS, "pairs")


@dataclass(frozen=True)
class Additive(Scorer):
    terms: Terms
    values: Floats  # [levels, outputs]
    kind: Literal["additive"] = "additive"

    @property
    def outputs(self) -> int:
        return int(self.values.shape[1])

    @property
    def vectors_met(self) -> float:
        return len(self.terms.starts)

    @property
    def nbytes(self) -> int:
        return memory_size(self)

    def scores(self, features: Floats, backend: Backend, pool: Pool) -> Doubles:
        if len(features) <= (step := self.terms.rows_at_once):
            return _sum_terms(self.terms.locate(features), self.terms.starts, self.values).T
        pieces = pool.slices(lambda span: self.scores(features[span], backend, pool).T, len(features), step)
        return np.concatenate(pieces).T

    def check(self, features: int, is_sparse: bool) -> None:
        require(not is_sparse and self.values.size, "terms")
        self.terms.check(features)
        finite("terms", self.values, self.terms.starts[-1], None)

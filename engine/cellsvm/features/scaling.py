"""The space in which distances are measured: a rising, piecewise-linear map of each feature, then a mixing.

Plain scalings have one piece. Ranks and learned feature weights only change the slopes.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numba import njit

from cellsvm.core.arrays import Doubles, Flags, Floats, Ints
from cellsvm.core.checks import finite, positions, require, shaped
from cellsvm.core.pool import Pool
from cellsvm.core.sparse_rows import Features, SparseRows
from cellsvm.features.placing import mix, warp

Scaling = Literal["standard", "minmax", "none", "tempered"]
PLACED_AT_ONCE = 1 << 17  # values, which stay in the cache from the map to the mixing
KNOT_LEVELS = np.array([0, 0.01, 0.125, 0.25, 0.375, 0.5, 0.625, 0.75, 0.875, 0.99, 1])
ROWS_PER_UNIT = 10  # that must leave a feature's usual value, for each unit that it spans
KNOT_ROWS = 2048
NOTICEABLE = 0.01  # the relative change of a constant that counts as one standard deviation
UNEVEN_UNITS = 10  # the ratio of two features' largest sizes
LONGEST_TAIL = 3.0  # standard deviations, beyond the last hundredth of the values at each end
WIDEST = 6  # standard deviations that a tempered feature may span


@dataclass(frozen=True)
class Space:
    edges: Floats  # [pieces + 1, features]; the outer pieces reach to infinity
    slopes: Floats  # [pieces, features]
    origin: Floats  # the value that maps to 0
    mixing: Floats | None = None  # [features, features]
    columns: Ints | None = None  # the encoded features that it takes, if not all

    def place(self, features: Features, pool: Pool | None = None) -> Features:
        if not self.slopes.size:
            return features
        if isinstance(features, SparseRows):
            return replace(features, values=features.values * self.slopes[0, features.columns])
        placed = np.empty((len(features), len(self.origin)), np.float32)
        if features.size <= PLACED_AT_ONCE:
            self._fill(features, placed)
        else:
            step = max(PLACED_AT_ONCE // features.shape[1], 1)
            (pool or Pool(1)).slices(lambda span: self._fill(features[span], placed[span]), len(placed), step)
        return placed

    def _fill(self, features: Floats, placed: Floats) -> None:
        own = features if self.columns is None else features.take(self.columns, axis=1)
        warp(own, self.edges, self.slopes, self.origin, placed)
        if self.mixing is not None:
            mix(placed, self.mixing)

    def check(self, features: int, is_sparse: bool) -> int:
        """Returns the width of a placed row."""
        if self.columns is not None:
            positions("scaling", self.columns, features)
            require(len(self.columns) and not is_sparse, "scaling")
            features = len(self.columns)
        if is_sparse and not self.slopes.size:
            return features
        finite("scaling", self.slopes, None, features)
        finite("scaling", self.origin, features)
        shaped("scaling", self.edges, len(self.slopes) + 1, features)
        require(np.isfinite(self.edges[1:-1]).all() and not np.isnan(self.edges).any(), "scaling")
        if self.mixing is not None:
            finite("scaling", self.mixing, features, features)
        return features


AS_THEY_ARE = Space(np.zeros((2, 0), np.float32), np.zeros((1, 0), np.float32), np.zeros(0, np.float32))


def _space(knots: Doubles, slopes: Doubles, origin: Doubles) -> Space:
    edges = knots.astype(np.float32)
    edges[0], edges[-1] = -np.inf, np.inf
    return Space(edges, np.minimum(slopes, 1e38).astype(np.float32), origin.astype(np.float32))


def _ratio(top: Doubles | float, bottom: Doubles) -> Doubles:
    ratio: Doubles = np.divide(top, bottom, out=np.zeros_like(bottom), where=bottom > 0)
    return ratio


def _moments(features: Floats, weight: Doubles) -> Doubles:
    """Each feature's weighted mean and standard deviation, its minimum and its maximum."""
    first = features[0].astype(np.float64)
    total, squares, low, high = np.zeros_like(first), np.zeros_like(first), first.copy(), first.copy()
    whole = _add_moments(features, weight, first, total, squares, low, high)
    shift = total / whole
    return np.stack((first + shift, np.sqrt(np.maximum(squares / whole - shift**2, 0)), low, high))


@njit(cache=True, nogil=True)
def _add_moments(
    features: Floats,
    weight: Doubles,
    first: Doubles,
    total: Doubles,
    squares: Doubles,
    low: Doubles,
    high: Doubles,
) -> float:
    """Returns the whole weight."""
    whole = 0.0
    for row in range(len(features)):
        whole += weight[row]
        for f in range(len(first)):
            value = features[row, f]
            total[f] += weight[row] * (value - first[f])
            squares[f] += weight[row] * (value - first[f]) ** 2
            low[f], high[f] = min(low[f], value), max(high[f], value)
    return whole


@njit(cache=True, nogil=True)
def _knots(ordered: Floats, levels: Doubles) -> Doubles:
    """Quantiles of each feature's distinct values, so that ties waste no piece, and their ranks."""
    found = np.empty((2, len(levels), len(ordered)))
    for f, values in enumerate(ordered):
        starts = np.empty(len(values) + 1, np.int64)
        distinct = 0
        for i in range(len(values)):
            starts[distinct] = i
            distinct += i == 0 or values[i] != values[i - 1]
        starts[distinct] = len(values)
        for k, level in enumerate(levels):
            at = round(level * (distinct - 1))
            found[0, k, f] = values[starts[at]]
            found[1, k, f] = (starts[at] + starts[at + 1]) / (2 * len(values))
    return found


class Scalings:
    """The plain scalings of a sample whose rows are in random order. Indicators always stay 0 or 1."""

    def __init__(self, features: Floats, weight: Doubles, is_indicator: Flags) -> None:
        self._features, self._weight, self._is_indicator = features, weight, is_indicator
        self._mean, self._deviation, self._low, self._high = _moments(features, weight)

    def _within_evidence(self, space: Space) -> Space:
        """Narrowed, so that a feature which few rows vary in cannot put a later row far from all the rest."""
        usual = np.sort(self._features[:255], axis=0)[min(len(self._features), 255) // 2]
        unusual = np.count_nonzero(self._features != usual, axis=0)
        span = np.ptp(space.place(np.array([self._low, self._high], np.float32)), axis=0).astype(np.float64)
        factor = np.where(2 * unusual < len(self._features), _ratio(unusual / ROWS_PER_UNIT, span), 1)
        return replace(space, slopes=space.slopes * np.minimum(factor, 1, dtype=np.float32))

    def space(self, scaling: Scaling, in_pieces: bool = False) -> Space:
        """`in_pieces` gives the same map cut at the knots, for learning to bend."""
        if scaling == "tempered":
            return self._tempered()
        ones = np.ones_like(self._mean)
        if scaling == "none":
            slope, origin = ones, 0 * ones
        else:
            is_minmax = scaling == "minmax"
            unit = self._high - self._low if is_minmax else self._deviation
            slope = np.where(self._is_indicator, 1, _ratio(1, unit))
            origin = np.where(self._is_indicator, 0, self._low if is_minmax else self._mean)
        if not in_pieces:
            return _space(np.stack([ones, ones]), slope[None], origin)
        knots, _ = self._knots_and_ranks
        return _space(knots, np.broadcast_to(slope, knots[1:].shape), origin)

    def straightened(self, space: Space) -> Space:
        """With one slope for each feature, which spreads its values as widely."""
        some = self._features[:KNOT_ROWS]
        spread = replace(space, mixing=None).place(some).std(axis=0, dtype=np.float64)
        slope = _ratio(spread, some.std(axis=0, dtype=np.float64))
        return replace(_space(np.ones((2, len(slope))), slope[None], self._mean), mixing=space.mixing)

    def ranks(self, unit: float) -> Space:
        """A feature's share of the rows below it, times `unit`."""
        return self._through(unit * self._knots_and_ranks[1])

    def _tempered(self) -> Space:
        """Halfway between a feature's rank and its value, each standardised, with long tails shortened.

        Rows in a tail still differ, yet neither that nor a rare value puts one far from all the others.
        """
        knots, ranks = self._knots_and_ranks
        heights, some = np.zeros_like(knots), self._features[:KNOT_ROWS]
        for shape in (ranks, knots.clip(knots[1], knots[-2])):
            shape = _ratio(shape - shape[0], np.broadcast_to(shape[-1] - shape[0], shape.shape))
            heights += shape / np.maximum(self._through(shape).place(some).std(axis=0), 1 / WIDEST) / 2
        slope = _ratio(heights[-2] - heights[1], knots[-2] - knots[1]) / 2
        heights[0] -= np.minimum(slope * (knots[1] - knots[0]), LONGEST_TAIL)
        heights[-1] += np.minimum(slope * (knots[-1] - knots[-2]), LONGEST_TAIL)
        return self._within_evidence(self._through(heights))

    def _through(self, heights: Doubles) -> Space:
        """With these heights at the knots, and flat beyond them."""
        knots = self._knots_and_ranks[0]
        slopes = _ratio(np.diff(heights, axis=0), np.diff(knots, axis=0)).clip(max=1e38)
        slopes, origin = np.where(self._is_indicator, 1, slopes), knots[len(knots) // 2]
        return Space(knots.astype(np.float32), slopes.astype(np.float32), origin.astype(np.float32))

    def watching_constants(self, space: Space) -> Space:
        """A plain space in which a feature that never varied is far away as soon as it does."""
        is_constant = self._low == self._high
        slopes = np.where(is_constant, 1 / (NOTICEABLE * np.maximum(np.abs(self._low), 1)), space.slopes)
        return _space(space.edges.astype(np.float64), slopes, np.where(is_constant, self._low, space.origin))

    @cached_property
    def _knots_and_ranks(self) -> Doubles:
        found = _knots(np.sort(np.ascontiguousarray(self._features[:KNOT_ROWS].T)), KNOT_LEVELS)
        found[0, 0], found[0, -1] = self._low, self._high
        return found


class SparseScalings:
    """A zero must stay a zero, so a feature is only divided: by its largest size, or by its deviation."""

    def __init__(self, rows: SparseRows, weight: Doubles, is_indicator: Flags) -> None:
        self._rows, self._weight, self._is_indicator = rows, weight, is_indicator

    @property
    def has_uneven_units(self) -> bool:
        """Whether some feature that most rows have is of another order of size than some other, or than 1."""
        is_common = 2 * np.bincount(self._rows.columns, minlength=self._rows.width) > len(self._rows)
        sizes = np.append(self._largest()[is_common], 1)
        return bool(sizes.max() > UNEVEN_UNITS * sizes.min())

    def space(self, scaling: Scaling, in_pieces: bool = False) -> Space:
        if scaling == "none":
            return AS_THEY_ARE
        rows, unit = self._rows, self._largest()
        if scaling == "standard":
            shares = (self._weight / self._weight.sum())[rows.owners]
            mean, square = (np.bincount(rows.columns, shares * rows.values**k, rows.width) for k in (1, 2))
            deviation = np.sqrt(np.maximum(square - mean**2, 0))
            unit = np.where(deviation > 1e-6 * unit, deviation, unit)
        slope = np.where(self._is_indicator | (unit == 0), 1, _ratio(1, unit))
        return _space(np.ones((2, rows.width)), slope[None], np.zeros(rows.width))

    def watching_constants(self, space: Space) -> Space:
        return space

    def _largest(self) -> Doubles:
        largest = np.zeros(self._rows.width)
        np.maximum.at(largest, self._rows.columns, np.abs(self._rows.values))
        return largest

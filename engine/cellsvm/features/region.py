"""Where the training rows lie, so that a row far from them can be told.

A row is far if a number is beyond its column's range by more than that range's width, or if, with each
column in units of its range, it is far from every landmark: a few rows that between them cover the sample.

Whoever may predict can find these borders by trial. So ranges and landmarks are moved a little, by amounts
that follow from the whole sample, and no border gives away a training row or a cell of one.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numba import njit

from cellsvm.core.arrays import Doubles, Flags, Floats, Ints

MOST_LANDMARKS, ROWS_PER_LANDMARK, SAMPLED_ROWS = 32, 16, 1024
REACH = 2.5  # times the longest way from a sampled row to its nearest landmark
SHORTEST_REACH = 0.25  # in ranges
RANGE_BLUR = 0.1  # the most that each end of a range moves outwards, in ranges
LANDMARK_BLUR = 0.15  # about how far a landmark moves, in reaches


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _far_rows(features: Floats, watched: Ints, bounds: Doubles, landmarks: Doubles, reach: float) -> Ints:
    low, high, unit = bounds[0], bounds[1], bounds[2]
    found, values, count = np.empty(len(features), np.int64), np.empty(len(watched)), 0
    for row in range(len(features)):
        is_outside = is_near = False
        for k in range(len(watched)):
            value = features[row, watched[k]]
            is_outside |= (value < low[k]) | (value > high[k])
            values[k] = value * unit[k]
        for landmark in range(len(landmarks)):
            squared = 0.0
            for k in range(len(values)):
                squared += (values[k] - landmarks[landmark, k]) ** 2
            if squared <= reach * reach:
                is_near = True
                break
        found[count] = row
        count += is_outside or not is_near
    return found[:count]


@dataclass(frozen=True)
class Region:
    watched: Ints  # features
    bounds: Doubles  # [3, watched]: the least and the most that is not far, and 1 / range
    landmarks: Doubles  # [landmarks, watched], in ranges
    reach: float

    def far_rows(self, features: Floats) -> Ints:
        return _far_rows(features, self.watched, self.bounds, self.landmarks, self.reach)

    def causes(self, features: Floats, far_rows: Ints) -> Iterator[tuple[int | None, Ints]]:
        """Each feature that is out of bounds, with its rows; then None, with the other far rows."""
        values = features[far_rows][:, self.watched]
        is_outside = (values < self.bounds[0]) | (values > self.bounds[1])
        for k in np.flatnonzero(is_outside.any(axis=0)):
            yield int(self.watched[k]), far_rows[is_outside[:, k]]
        if len(others := far_rows[~is_outside.any(axis=1)]):
            yield None, others


def fit_region(sample: Floats, watched: Ints, ranges: Floats, is_measure: Flags) -> Region:
    """`ranges` is [2, watched]. Only measures count towards the distance from a landmark."""
    sampled = sample[:: -(-len(sample) // SAMPLED_ROWS), watched]
    rng = np.random.default_rng(zlib.crc32(sampled.tobytes()))
    low, high = ranges.astype(np.float64)
    low, high = [low, high] + (high - low) * rng.random(ranges.shape) * [[-RANGE_BLUR], [RANGE_BLUR]]
    width = high - low
    unit = np.divide(1, width, out=np.zeros(len(width)), where=is_measure & (width > 0))
    points = sampled * unit
    lengths = np.einsum("rf,rf->r", centred := points - points.mean(axis=0), centred)
    # From the middle, always on to the row that is farthest from those taken (Gonzalez, 1985).
    taken, nearest = [int(lengths.argmin())], np.full(len(points), np.inf)
    for _ in range(min(len(points) // ROWS_PER_LANDMARK + 1, MOST_LANDMARKS)):
        products = np.einsum("rf,f->r", centred, centred[taken[-1]])
        np.minimum(nearest, lengths - 2 * products + lengths[taken[-1]], out=nearest)
        taken.append(int(nearest.argmax()))
    reach = max(REACH * float(np.sqrt(nearest.max(initial=0))), SHORTEST_REACH)
    bounds = np.array([low - width, high + width, unit])
    blur = (unit > 0) * LANDMARK_BLUR * reach / max(int(np.count_nonzero(unit)), 1) ** 0.5
    return Region(watched, bounds, np.ascontiguousarray(rng.normal(points[taken], blur)), reach)

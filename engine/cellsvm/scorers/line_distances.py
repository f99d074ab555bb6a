"""The distance from a query to each class's nearest point, line or rectified segment.

A feature line joins two points of one class (Li and Lu, 1999). RNFLS (Du and Chen, 2007) keeps only the
segment between them, and drops it if it enters the territory of a point of another class: the open
ball that reaches to that point's nearest rival.

Every split of a leave-one-out has its own scaling, which multiplies each squared difference by a
`stretch`. That changes any squared distance, to a line too, by a factor between the smallest and the
largest stretch. So one float32 table of the unstretched squared distances, `between`, screens each
line in constant time for all splits, and the few that pass are measured exactly, in float64.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cellsvm.core.arrays import Doubles, Flags, Floats, Ints

Positions = NDArray[np.int16]
NEAREST, NFL, RNFLS = range(3)
RULES = {"nearest": NEAREST, "nfl": NFL, "rnfls": RNFLS}
TIE = 1e-12  # squared distances closer than this share differ only by rounding
FASTMATH = {"reassoc", "contract", "nsz"}


@njit(inline="always")
def _rounding(features: int) -> float:
    """Bounds the relative error of an entry of `between`."""
    return (features + 16) * 2.0**-23


@njit(inline="always")
def _least(stretch: Doubles) -> float:
    """A stretch of 0 marks a feature in which the points that are present do not differ."""
    least = 1.0
    for factor in stretch:
        if factor > 0:
            least = min(least, factor)
    return least


@njit(cache=True, nogil=True, fastmath=FASTMATH)
def _to_point(points: Doubles, stretch: Doubles, query: Doubles, j: int) -> float:
    total = 0.0
    for f in range(len(stretch)):
        total += stretch[f] * (query[f] - points[j, f]) ** 2
    return total


@njit(cache=True, nogil=True, fastmath=FASTMATH, error_model="numpy")
def _to_line(points: Doubles, stretch: Doubles, query: Doubles, j: int, k: int, is_segment: bool) -> float:
    """Squared. Infinite where an end of the segment is as near, because ends are measured as points."""
    along = length = to_start = 0.0
    for f in range(len(stretch)):
        offset, direction = query[f] - points[j, f], points[k, f] - points[j, f]
        along += stretch[f] * offset * direction
        length += stretch[f] * direction * direction
        to_start += stretch[f] * offset * offset
    if length == 0 or (is_segment and not 0 < along < length):
        return np.inf
    share, total = along / length, 0.0
    for f in range(len(stretch)):
        total += stretch[f] * (query[f] - points[j, f] - share * (points[k, f] - points[j, f])) ** 2
    return total if total > TIE * to_start else 0.0


@njit(inline="always")
def _may_be_within(a: float, b: float, c: float, bound: float, rounding: float, is_segment: bool) -> bool:
    """From rounded squared distances a and b to a line's two points, which are c apart. Errs towards yes."""
    twice_along, slack = a + c - b, rounding * (a + b + c)
    is_near = (abs(twice_along) + slack) ** 2 >= 4 * c * (a * (1 - 2 * rounding) - bound)
    is_beside = (not is_segment) | (abs(twice_along - c) <= c + slack)
    # A stretch can move the nearest place on a segment from its end to its inside.
    return (is_near & is_beside) | (min(a, b) * (1 - rounding) <= bound)


@njit(cache=True, nogil=True)
def territories(
    points: Doubles, between: Floats, rivals: Positions, stretch: Doubles, present: Flags
) -> Doubles:
    """Squared radii. `rivals` lists each point's rivals, nearest first, and then -1."""
    radii = np.zeros(len(points))
    least = _least(stretch) * (1 - _rounding(len(stretch)))
    for m in range(len(points)):
        if present[m]:
            radius = np.inf
            for rival in rivals[m]:
                if rival < 0 or least * between[m, rival] >= radius:
                    break
                if present[rival]:
                    radius = min(radius, _to_point(points, stretch, points[m], int(rival)))
            radii[m] = radius * (1 - TIE)
    return radii


@njit(cache=True, nogil=True, fastmath=FASTMATH)
def _screen(
    to_j: Floats, to_k: Floats, length: float, bounds: Doubles, rounding: float, passed: Flags
) -> None:
    """Overwrites `passed`: which points may be within their bound of one segment."""
    for m in range(len(passed)):
        passed[m] = _may_be_within(
            np.float64(to_j[m]), np.float64(to_k[m]), length, bounds[m], rounding, True
        )


@njit(cache=True, nogil=True, fastmath=FASTMATH)
def _screen_fan(
    to_j: float,
    to_ends: Doubles,
    lengths: Floats,
    bound: float,
    rounding: float,
    is_segment: bool,
    passed: Flags,
) -> int:
    """Overwrites `passed`: which lines from point j may be within `bound` of one query. Counts them."""
    count = 0
    for k in range(len(lengths)):
        passes = _may_be_within(to_j, to_ends[k], np.float64(lengths[k]), bound, rounding, is_segment)
        passed[k] = passes
        count += passes
    return count


@njit(cache=True, nogil=True, error_model="numpy")
def class_distances(
    queries: Doubles,
    rule: int,
    points: Doubles,
    starts: Ints,
    between: Floats,
    invaded: Positions,
    stretch: Doubles,
    present: Flags,
    radii: Doubles,
) -> Doubles:
    """[classes, queries], squared, and infinite for a class with no point present.

    Class c is points[starts[c] : starts[c + 1]]. invaded[j, k] is overwritten with a point whose territory
    that segment entered. It is only the first one to try, so threads and splits may share it.
    """
    count, rounding, least = len(points), _rounding(len(stretch)), _least(stretch)
    found = np.empty((len(starts) - 1, len(queries)))
    plain, to_points, bounds = np.sign(stretch), np.empty(count), radii / least
    passed, suspects, is_segment = np.empty(count, np.bool_), np.empty(count, np.bool_), rule == RNFLS
    for row, query in enumerate(queries):
        for c in range(len(found)):
            first, stop, best = starts[c], starts[c + 1], np.inf
            for j in range(first, stop):
                to_points[j] = _to_point(points, plain, query, j)
                if present[j] and least * to_points[j] <= best:
                    best = min(best, _to_point(points, stretch, query, j))
            for j in range(first, first if rule == NEAREST else stop):
                ends, lengths = to_points[j + 1 : stop], between[j, j + 1 : stop]
                if best == 0 or not present[j]:
                    continue
                if not _screen_fan(to_points[j], ends, lengths, best / least, rounding, is_segment, passed):
                    continue
                for k in range(j + 1, stop):
                    if not (passed[k - j - 1] and present[k]):
                        continue
                    if is_segment:
                        m = int(invaded[j, k])
                        if m >= 0 and _to_line(points, stretch, points[m], j, k, is_segment) < radii[m]:
                            continue
                    distance = _to_line(points, stretch, query, j, k, is_segment)
                    if is_segment and distance < best:
                        _screen(between[j], between[k], np.float64(between[j, k]), bounds, rounding, suspects)
                        suspects[first:stop] = False
                        for m in range(count):
                            if (
                                suspects[m]
                                and _to_line(points, stretch, points[m], j, k, is_segment) < radii[m]
                            ):
                                invaded[j, k], distance = m, np.inf
                                break
                    best = min(best, distance)
            found[c, row] = best
    return found

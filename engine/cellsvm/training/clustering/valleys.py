"""Tells a real valley between two groups of rows from a gap that chance left.

Groups are joined along the links, the most crowded link first, so two groups meet at the highest pass
between them. They stay apart if balls of some radius hold significantly more rows at each group's peak
than at that pass. Counts are Poisson, so sqrt(2) times a difference of their roots is a z-score.
"""

import math

import numpy as np
import scipy  # which loads scipy.sparse on first use
from numba import njit

from cellsvm.core.arrays import Doubles, Flags, Floats, Ints
from cellsvm.core.pool import Pool
from cellsvm.solvers.cpu.kernels import distances_between, to_panels

# A squared distance's leading bits are its radius's number: 16 radii to a doubling, over 24 doublings.
RADIUS_SHIFT, DOUBLING, RADII = 20, 16, 384
CROWD = 10  # the rows whose ball measures how crowded a link is
LARGEST_PASS = 3 * CROWD  # in much larger balls, another link may be the highest pass
BANK_CROWD = 3.5  # a ball as wide as a gap that chance left holds, beside its centre, about one row
PROBES_PER_TASK = 128
# The largest of n chance z-scores is about sqrt(2 log n). Both a peak and a pass are picked as extremes.
CAUTION = 1.3


@njit(cache=True, nogil=True)
def _count_within(squared: Floats, mass: Doubles, smallest: int) -> Floats:
    """[probes, RADII] of the mass within each radius."""
    bits, counts = squared.view(np.int32), np.zeros((len(squared), RADII), np.float32)
    for probe in range(len(bits)):
        own = counts[probe]
        for point in range(len(mass)):
            own[min(max((bits[probe, point] >> RADIUS_SHIFT) - smallest, 0), RADII - 1)] += mass[point]
        for radius in range(1, RADII):
            own[radius] += own[radius - 1]
    return counts


def _ball_counts(probes: Floats, points: Floats, mass: Doubles, pool: Pool) -> Floats:
    panels = to_panels(points)
    diameter = np.square(np.ptp(points, axis=0)).sum(dtype=np.float32)
    smallest = (int(diameter.view(np.int32)) >> RADIUS_SHIFT) - RADII + 1

    def count(span: slice) -> Floats:
        return _count_within(distances_between(probes[span], panels), mass, smallest)

    return np.concatenate(pool.slices(count, len(probes), PROBES_PER_TASK))


class Valleys:
    def __init__(self, points: Floats, weight: Doubles, links: Ints, pool: Pool) -> None:
        # Scaled so that a sum of masses has the variance of a count (Kish's effective sample size).
        self._points, shares = points, weight / weight.sum()
        self._mass = shares / (shares @ shares)
        logarithm = math.log(self._mass.sum())
        self._evidence, self._fewest = CAUTION * math.sqrt(2 * logarithm), logarithm
        self._counts = _ball_counts(points, points, self._mass, pool)
        first, second = links
        passes = _ball_counts((points[first] + points[second]) / 2, points, self._mass, pool)
        for end in links:
            np.minimum(passes, self._counts[end], out=passes)
        # Averaged over crowds up to CROWD, the number of the radius that holds one.
        sparseness = np.maximum(1 - passes / CROWD, 0).sum(axis=1)
        order = np.argsort(sparseness, kind="stable")
        ends = links[:, order].astype(np.int32)  # SciPy before 1.17.1 takes no other
        ranked = scipy.sparse.coo_array(
            (np.arange(1.0, len(order) + 1), ends), shape=(len(points), len(points))
        )
        tree = order[np.sort(scipy.sparse.csgraph.minimum_spanning_tree(ranked).data).astype(np.int64) - 1]
        self._links, self._passes = links[:, tree], passes[tree]

    def join(self, piece: Ints, inside: Flags, needs_evidence: bool) -> Ints:
        """Each row's cluster, from 0. A piece with hardly a row inside the contour joins another."""
        size = np.bincount(piece, self._mass * inside).tolist()
        order = np.argsort(piece, kind="stable")
        starts = np.flatnonzero(np.diff(piece[order], prepend=-1))
        peaks = np.maximum.reduceat(self._counts[order], starts)
        cluster = np.arange(len(size))
        for (first, second), at_pass in zip(piece[self._links].T.tolist(), self._passes, strict=True):
            first, second = cluster[first], cluster[second]
            if first == second:
                continue
            smaller = min(size[first], size[second])
            if smaller >= self._fewest and (
                not needs_evidence
                or self._is_valley(np.minimum(peaks[first], peaks[second]), at_pass, smaller)
                or self._is_moat(cluster[piece] == first, cluster[piece] == second, at_pass)
            ):
                continue
            cluster[cluster == second] = first
            size[first] += size[second]
            np.maximum(peaks[first], peaks[second], out=peaks[first])
        return np.unique(cluster[piece], return_inverse=True)[1]

    def _exceeds(self, count: Floats | float, at_pass: Floats | float) -> bool:
        return bool(np.any(math.sqrt(2) * (np.sqrt(count) - np.sqrt(at_pass + 1)) > self._evidence))

    def _is_valley(self, at_peak: Floats, at_pass: Floats, size: float) -> bool:
        """A group too small to give evidence still counts if all of it would fit in half the empty pass."""
        is_local = at_pass <= LARGEST_PASS
        fits_in_pass = bool(at_peak[at_pass == 0][:-DOUBLING].max(initial=0) >= size * (1 - 1e-6))
        return fits_in_pass or self._exceeds(np.minimum(at_peak, size)[is_local], at_pass[is_local])

    def _is_moat(self, first: Flags, second: Flags, at_pass: Floats) -> bool:
        """A long, empty strip, as between two rings. It should hold as many rows as each of its banks."""
        radius = int(np.count_nonzero(at_pass == 0)) - 1
        is_crowded = self._counts[:, radius] >= BANK_CROWD
        if radius < 0 or not all(
            self._exceeds(2 * self._mass @ (own & is_crowded), 0) for own in (first, second)
        ):
            return False
        squared = distances_between(self._points[first], to_panels(self._points[second]))
        faces = squared[:, : np.count_nonzero(second)] <= 4 * squared.min()
        banks = np.flatnonzero(first)[faces.any(axis=1)], np.flatnonzero(second)[faces.any(axis=0)]
        return all(
            is_crowded[bank].mean() >= 0.5 and self._exceeds(self._mass[bank].sum(), 0) for bank in banks
        )

"""Any kernel's values in float64 from products of rows, which need only their non-zeros.

A feature that many points have is a row of a dense matrix. For each of the others, an inverted index
lists the points that have it.
"""

from collections.abc import Iterator

import numpy as np
from numba import njit

from cellsvm.core.arrays import Doubles, Ints
from cellsvm.core.kernel import Kernel, polynomial
from cellsvm.core.sparse_rows import SparseRows
from cellsvm.solvers.cpu.keys import Numbering

DENSE_SHARE = 0.2  # of the points; from here a matrix product beats the index
BLOCK_VALUES = 1 << 16  # that stay in the second-level cache
FEWEST_IN_BLOCK, MOST_BLOCK_VALUES = 32, 1 << 21


def by_frequency(rows: SparseRows) -> tuple[Numbering, Ints, SparseRows]:
    """Numbers the features that occur, commonest first. Also their counts, and the rows so numbered."""
    seen, numbers = Numbering.of(rows.columns)
    counts = np.bincount(numbers, minlength=len(seen))
    order = np.argsort(-counts, kind="stable")
    features = Numbering.of(seen.keys[order])[0]
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return features, counts[order], SparseRows(rows.starts, ranks[numbers], rows.values, len(order))


def transposed(rows: SparseRows) -> SparseRows:
    return SparseRows(*_transpose(rows.starts, rows.columns, rows.values, rows.width), len(rows))


class Postings:
    def __init__(self, points: SparseRows, for_distances: bool) -> None:
        self.count, self.for_distances = len(points), for_distances
        self._features, counts, rows = by_frequency(points)
        dense = int(np.count_nonzero(counts >= DENSE_SHARE * len(points)))
        is_rare = rows.columns >= dense
        rare, common = rows.where(is_rare), rows.where(~is_rare)
        self._index, self._dense = transposed(rare), np.zeros((dense, len(points)))
        self._dense[common.columns, common.owners] = common.values
        # Distances do not change with the origin, and their rounding is least at the mean.
        self._centre = self._dense.sum(axis=1) * (for_distances / max(len(points), 1))
        self._dense -= self._centre[:, None]
        self._norms = rare.row_sums(rare.values**2) + np.einsum("ij,ij->j", self._dense, self._dense)

    @property
    def nbytes(self) -> int:
        return self._features.nbytes + self._index.nbytes + int(self._dense.nbytes + self._norms.nbytes)

    def measures(self, queries: SparseRows) -> Doubles:
        """[queries, points] of squared distances, or of products."""
        numbers, index = self._features.find(queries.columns), self._index
        dense, norms = _split(queries.starts, numbers, queries.values, self._centre)
        out: Doubles = dense @ self._dense if dense.size else np.zeros((len(queries), self.count))
        _add_rare(
            (queries.starts, numbers, queries.values),
            (index.starts, index.columns, index.values),
            norms,
            self._norms,
            self.for_distances,
            out,
        )
        return out

    def blocks(self, queries: SparseRows, kernel: Kernel) -> Iterator[tuple[slice, Doubles]]:
        """Kernel values for a few of the queries at a time."""
        count = max(self.count, len(self._dense), 1)
        step = max(BLOCK_VALUES // count, min(FEWEST_IN_BLOCK, MOST_BLOCK_VALUES // count), 1)
        for start in range(0, len(queries), step):
            some = queries[start : start + step] if len(queries) > step else queries
            yield slice(start, start + len(some)), exact_kernel(kernel, self.measures(some))


def exact_kernel(kernel: Kernel, measures: Doubles) -> Doubles:
    """Its values in float64, from products or squared distances. Overwrites `measures`."""
    if kernel.is_polynomial:
        return polynomial(kernel, measures)
    if kernel.name == "sigmoid":
        return np.tanh(kernel.gamma * measures + kernel.coef0)
    reach = measures if kernel.name == "gaussian" else np.sqrt(measures, out=measures)
    reach *= -kernel.gamma
    np.maximum(reach, -700, out=reach)  # past which exp is slow
    values: Doubles = np.exp(reach) * (1 - reach) if kernel.name == "matern" else np.exp(reach, out=reach)
    return values


@njit(cache=True, nogil=True)
def _transpose(starts: Ints, columns: Ints, values: Doubles, width: int) -> tuple[Ints, Ints, Doubles]:
    places = np.zeros(width + 2, np.int64)
    for column in columns:
        places[column + 2] += 1
    for column in range(width):
        places[column + 2] += places[column + 1]
    rows, own = np.empty(len(columns), np.int64), np.empty(len(columns))
    for row in range(len(starts) - 1):
        for k in range(starts[row], starts[row + 1]):
            rows[places[columns[k] + 1]], own[places[columns[k] + 1]] = row, values[k]
            places[columns[k] + 1] += 1
    return places[:-1], rows, own


@njit(cache=True, nogil=True)
def _split(starts: Ints, numbers: Ints, values: Doubles, centre: Doubles) -> tuple[Doubles, Doubles]:
    """The queries' dense features about the centre, and their whole squared norms."""
    dense, norms = np.zeros((len(starts) - 1, len(centre))), np.zeros(len(starts) - 1)
    for row in range(len(norms)):
        for k in range(starts[row], starts[row + 1]):
            if 0 <= numbers[k] < len(centre):
                dense[row, numbers[k]] = values[k]
            else:
                norms[row] += values[k] ** 2
        for f in range(len(centre)):
            dense[row, f] -= centre[f]
            norms[row] += dense[row, f] ** 2
    return dense, norms


@njit(cache=True, nogil=True)
def _add_rare(
    queries: tuple[Ints, Ints, Doubles],
    index: tuple[Ints, Ints, Doubles],
    query_norms: Doubles,
    norms: Doubles,
    for_distances: bool,
    out: Doubles,
) -> None:
    (starts, numbers, values), (firsts, points, amounts) = queries, index
    for row in range(len(out)):
        own = out[row]
        for k in range(starts[row], starts[row + 1]):
            if numbers[k] >= 0:
                value = values[k]
                for at in range(np.uint64(firsts[numbers[k]]), np.uint64(firsts[numbers[k] + 1])):
                    own[np.uint64(points[at])] += value * amounts[at]
        if for_distances:
            for j in range(len(own)):
                both = query_norms[row] + norms[j]
                squared = both - 2 * own[j]
                own[j] = squared if squared > 1e-14 * both else 0.0  # below that it is only rounding

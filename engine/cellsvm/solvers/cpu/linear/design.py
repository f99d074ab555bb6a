"""Rows as explicit features, whose plain products are a linear or polynomial kernel."""

import threading
from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cellsvm.core.arrays import Doubles, Floats, Ints
from cellsvm.core.kernel import Kernel
from cellsvm.core.sparse_rows import Features, SparseRows
from cellsvm.solvers.cpu.keys import Numbering
from cellsvm.solvers.cpu.linear.tuples import EVEN, has_keys, tuple_counts, tuples_of

Compressed = tuple[Ints, NDArray[np.uint32], Floats]  # starts, features and values

MOST_TUPLES = 1500  # in a typical row; with more, kernel rows are the cheaper way
NARROW = 512  # features, whose matrix of products is quickly decomposed


def tuples_per_row(rows: Features, kernel: Kernel) -> float | None:
    """None where explicit features do not suit this kernel on these rows."""
    if not kernel.is_polynomial or not has_keys(rows.shape[1], kernel.degree):
        return None
    lengths = rows.lengths if isinstance(rows, SparseRows) else np.count_nonzero(rows, axis=1)
    tuples = float(tuple_counts(lengths, kernel.degree).mean())
    return tuples if kernel.degree == 1 or tuples <= MOST_TUPLES else None


@dataclass(frozen=True)
class Design:
    """Unless it is narrow, a feature that only one row has is left out, and counted in that row's `own`."""

    shared: Compressed
    width: int
    norms: Doubles  # squared
    own: Doubles
    is_narrow: bool

    @classmethod
    def of(cls, rows: Features, kernel: Kernel) -> "Design":
        tuples = tuples_of(SparseRows.of(rows), kernel, EVEN)
        numbering, numbers = Numbering.of(tuples.columns)
        is_narrow = 0 < len(numbering) <= NARROW
        return cls(*_share(tuples.starts, numbers, tuples.values, len(numbering), 2 - is_narrow), is_narrow)


class Designs(threading.local):
    """Each thread's last design, which the next C on its path needs again."""

    _last: tuple[Features, Kernel, Design] | None = None

    def of(self, rows: Features, kernel: Kernel) -> Design:
        if self._last is None or self._last[0] is not rows or self._last[1] != kernel:
            self._last = None
            self._last = rows, kernel, Design.of(rows, kernel)
        return self._last[2]


@njit(cache=True, nogil=True)
def _share(
    starts: Ints, numbers: Ints, values: Doubles, width: int, fewest: int
) -> tuple[Compressed, int, Doubles, Doubles]:
    places = np.zeros(width, np.int32)
    for number in numbers:
        places[number] += 1
    shared = entries = 0
    for number in range(width):
        count = places[number]
        places[number] = shared if count >= fewest else -1
        shared, entries = shared + (count >= fewest), entries + count * (count >= fewest)
    rows = len(starts) - 1
    own_starts, norms, own = np.zeros(rows + 1, np.int64), np.zeros(rows), np.zeros(rows)
    features, amounts, kept = np.empty(entries + 1, np.uint32), np.empty(entries + 1, np.float32), 0
    for row in range(rows):
        norm = alone = 0.0
        for k in range(starts[row], starts[row + 1]):
            place = places[numbers[k]]
            features[kept], amounts[kept] = place, values[k]
            kept += place >= 0
            norm, alone = norm + values[k] ** 2, alone + (place < 0) * values[k] ** 2
        own_starts[row + 1], norms[row], own[row] = kept, max(norm, 1e-100), alone
    return (own_starts, features[:entries], amounts[:entries]), shared, norms, own

"""A polynomial kernel as a plain product. Give each row one more feature, a constant; then

    (gamma x.z + coef0)^degree = sum over the tuples t of `degree` features, repeats allowed, of
                                 orders(t) * product(gamma x[t], with coef0 as the constant) * product(z[t])

where orders(t) counts the ways to order t. The linear kernel is the case of degree 1.
"""

import numpy as np
from numba import njit

from cellsvm.core.arrays import Doubles, Ints
from cellsvm.core.kernel import Kernel
from cellsvm.core.sparse_rows import SparseRows

WEIGHED, EVEN, PLAIN = 1.0, 0.5, 0.0  # how much of the kernel's factors a side carries


def tuple_counts(lengths: Ints, degree: int) -> Doubles:
    """For rows with these many non-zeros."""
    counts = np.ones(len(lengths))
    for size in range(1, degree + 1):
        counts = counts * (lengths + size) / size
    return counts


def has_keys(width: int, degree: int) -> bool:
    """Whether every tuple can have a 64-bit key."""
    return bool((width + 1) ** degree < 2**63)


def tuples_of(rows: SparseRows, kernel: Kernel, share: float) -> SparseRows:
    """The products of WEIGHED with PLAIN tuples, or of EVEN with EVEN ones, are the kernel.

    Rows that share features must have them in the same order.
    """
    factors = (np.arange(1.0, kernel.degree + 1)[:, None] / np.arange(1, kernel.degree + 1)) ** share
    arrays = _tuples(
        rows.starts,
        rows.columns,
        rows.values,
        rows.width + 1,
        kernel.gamma**share,
        kernel.coef0**share,
        factors,
    )
    return SparseRows(*arrays, (rows.width + 1) ** kernel.degree)


@njit(cache=True, nogil=True)
def _tuples(
    starts: Ints, columns: Ints, values: Doubles, base: int, scale: float, constant: float, factors: Doubles
) -> tuple[Ints, Ints, Doubles]:
    """A tuple grows by its last feature or a later one. factors[size, repeats] counts its new orders."""
    degree, own_starts, most = len(factors), np.zeros(len(starts), np.int64), 1
    for row in range(len(starts) - 1):
        count = 1
        for size in range(1, degree + 1):
            count = count * (starts[row + 1] - starts[row] + size) // size
        own_starts[row + 1], most = own_starts[row] + count, max(most, count)
    keys, products = np.empty(own_starts[-1], np.int64), np.empty(own_starts[-1])
    features, amounts = np.empty(most, np.int64), np.empty(most)
    lasts, repeats = np.empty(most, np.int64), np.empty(most, np.int64)
    for row in range(len(starts) - 1):
        first, length, at = starts[row], starts[row + 1] - starts[row], own_starts[row]
        for k in range(length):
            features[k], amounts[k] = columns[first + k], scale * values[first + k]
        features[length], amounts[length] = base - 1, constant
        keys[at], products[at], lasts[0], repeats[0], count = 0, 1.0, 0, 0, 1
        for size in range(degree):
            grown = to = count * (length + size + 1) // (size + 1)
            for old in range(count - 1, -1, -1):  # backwards, so that the longer tuples can overwrite them
                key, product, last, repeated = (
                    keys[at + old] * base,
                    products[at + old],
                    lasts[old],
                    repeats[old],
                )
                to -= length + 1 - last
                for k in range(np.uint64(length + 1 - last)):
                    keys[np.uint64(at + to) + k] = key + features[np.uint64(last) + k]
                    products[np.uint64(at + to) + k] = (
                        product * factors[size, 0] * amounts[np.uint64(last) + k]
                    )
                products[at + to] = product * factors[size, repeated] * amounts[last]
                for k in range((length + 1 - last) * (size < degree - 1)):
                    lasts[to + k], repeats[to + k] = last + k, 1 + repeated * (k == 0)
            count = grown
    return own_starts, keys, products

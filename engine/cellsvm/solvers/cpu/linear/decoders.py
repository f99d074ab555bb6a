"""Exact ways to evaluate sum_j coefficients[j, output] * kernel(query, vector j), and the choice among them.

splitSVM (Goldberg and Elhadad, ACL 2008) serves polynomial kernels. The part of the sum that comes from
common features is a weight for each of their tuples. The few vectors that share a rare feature with the
query are found through an inverted index, and their terms are then corrected. With no rare feature that
is a plain weight vector, and with no common one a plain inverted index.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numba import njit

from cellsvm.core.arrays import Doubles, Flags, Ints
from cellsvm.core.kernel import Kernel
from cellsvm.core.sparse_rows import SparseRows
from cellsvm.solvers.cpu.keys import Numbering
from cellsvm.solvers.cpu.linear.tuples import PLAIN, WEIGHED, has_keys, tuple_counts, tuples_of
from cellsvm.solvers.cpu.postings import DENSE_SHARE, Postings, by_frequency, transposed

Arrays = tuple[Ints, Ints, Doubles]

FULL_SHARE = 1 / 3  # a row of weights with this share of the outputs is stored whole, and added as a vector
TUPLES_AT_ONCE = 1 << 15
HIGHEST_DEGREE = 4  # that is split
LARGEST_FACTOR = 1e30  # of a value, gamma or coef0, so that a tuple's weight times a query's stays finite
# The tuple weights may take this many times the room of the vectors and coefficients, or else the least.
ROOM, LEAST_ROOM = 1.5, 1 << 21
# All the vectors' tuples are in memory while the weights are summed, with a few outputs each. There may be
# this many for each stored value, up to the most.
BUILT_PER_VALUE, MOST_BUILT, FEW_FEEDS = 128, 1 << 24, 4
# Rough nanoseconds: for a query's tuple, for a vector that it meets, for an entry, and for a dense product.
TUPLE, VISIT, ENTRY, PRODUCT, BUILD = 12.0, 12.0, 0.8, 0.04, 30.0
NEARLY_AS_FAST = 1.15
SPLITS_TRIED = 24


class DirectDecoder:
    """Computes every kernel value."""

    def __init__(self, postings: Postings, coefficients: SparseRows, kernel: Kernel) -> None:
        self.postings, self.kernel, self.outputs = postings, kernel, coefficients.width
        matrix = transposed(coefficients).to_scipy()
        is_full = len(coefficients.values) >= 0.1 * len(coefficients) * self.outputs
        self._coefficients = matrix.toarray() if is_full else matrix
        self.nbytes = postings.nbytes + (self._coefficients.nbytes if is_full else coefficients.nbytes)

    def add(self, queries: SparseRows, out: Doubles) -> None:
        """Adds to out[queries, outputs]."""
        for span, values in self.postings.blocks(queries, self.kernel):
            out[span] += (self._coefficients @ values.T).T


@dataclass(frozen=True)
class SplitDecoder:
    kernel: Kernel
    features: Numbering  # the first `common` numbers are the common ones
    common: int
    tuples: Numbering
    weights: tuple[Ints, Ints, Doubles]  # for each tuple, its outputs' weights
    index: SparseRows  # for each feature, the vectors that have it; empty for a common one
    common_parts: SparseRows  # of the vectors
    coefficients: SparseRows

    @classmethod
    def build(
        cls, features: Numbering, vectors: SparseRows, coefficients: SparseRows, kernel: Kernel, common: int
    ) -> "SplitDecoder":
        """The columns of `vectors` are the features' numbers."""
        parts = _common_part(vectors, common)
        expanded = tuples_of(parts, kernel, WEIGHED)
        tuples, numbers = Numbering.of(expanded.columns)
        by_tuple = transposed(SparseRows(expanded.starts, numbers, expanded.values, len(tuples)))
        weights = _sum_weights(_arrays(by_tuple), _arrays(coefficients), coefficients.width)
        index = transposed(vectors.where(vectors.columns >= common))
        return cls(kernel, features, common, tuples, weights, _packed(index), _packed(parts), coefficients)

    @property
    def nbytes(self) -> int:
        return self.features.nbytes + self.index.nbytes + self.common_parts.nbytes + self.weight_bytes

    @property
    def weight_bytes(self) -> int:
        return self.tuples.nbytes + sum(array.nbytes for array in self.weights)

    def add(self, queries: SparseRows, out: Doubles) -> None:
        """Adds to out[queries, outputs]."""
        kernel = self.kernel
        numbered = queries.starts, self.features.find(queries.columns), queries.values
        longest = max(len(self.common_parts.values), TUPLES_AT_ONCE)  # tuples; beyond, the vectors are fewer
        starts, columns, values, cuts, is_long = _keep_common(
            numbered, self.common, kernel.degree, TUPLES_AT_ONCE, longest
        )
        for first, stop in zip(cuts[:-1].tolist(), cuts[1:].tolist(), strict=True):
            some = SparseRows(starts[first : stop + 1], columns, values, self.common)
            expanded = tuples_of(some, kernel, PLAIN)
            found = expanded.starts, self.tuples.find(expanded.columns), expanded.values
            _add_weights(found, self.weights, out[first:stop])
        if len(self.index.values) or is_long.any():
            stored = _arrays(self.index), _arrays(self.common_parts), _arrays(self.coefficients)
            _correct(numbered, is_long, *stored, self.common, kernel.gamma, kernel.coef0, kernel.degree, out)


Decoder = DirectDecoder | SplitDecoder


def choose_decoder(
    vectors: SparseRows, coefficients: SparseRows, kernel: Kernel, queries: float = math.inf
) -> Decoder:
    """The fastest for this many queries that resemble the vectors, among those that fit in memory."""
    if may_split(vectors, kernel):
        features, counts, numbered = by_frequency(vectors)
        room = max(ROOM * (vectors.nbytes + coefficients.nbytes), LEAST_ROOM)
        most = math.inf
        for common in _splits(numbered, counts, coefficients, kernel.degree, queries):
            if common > most:
                continue
            decoder = SplitDecoder.build(features, numbered, coefficients, kernel, common)
            if decoder.weight_bytes <= room or kernel.degree == 1 or queries < math.inf:
                return decoder
            most = common * (room / decoder.weight_bytes) ** (1 / kernel.degree)  # it grows no faster
    return DirectDecoder(Postings(vectors, kernel.is_radial), coefficients, kernel)


def may_split(vectors: SparseRows, kernel: Kernel) -> bool:
    largest = max(abs(kernel.gamma), abs(kernel.coef0), float(np.abs(vectors.values).max(initial=0)))
    return kernel.is_polynomial and 0 < kernel.degree <= HIGHEST_DEGREE and largest <= LARGEST_FACTOR**0.5


def _splits(
    vectors: SparseRows, counts: Ints, coefficients: SparseRows, degree: int, queries: float
) -> list[int]:
    """The numbers of common features that beat computing every kernel value: the best, then smaller ones."""
    if degree == 1 or not len(counts):
        return [len(counts)]
    count, outputs = len(vectors), coefficients.width
    feeds = len(coefficients.values) / count
    met = np.append(np.cumsum(counts[::-1] ** 2.0)[::-1] / count, 0)  # entries of the features from each on
    dense = int(np.count_nonzero(counts >= DENSE_SHARE * count))
    direct = count * (dense * PRODUCT + ENTRY * (degree + 1 + feeds / 2)) + ENTRY * met[dense]
    most_built = min(BUILT_PER_VALUE * (len(vectors.values) + len(coefficients.values)), MOST_BUILT)
    some, times = vectors[:: -(-count // 1000)], {}
    thresholds = np.geomspace(1, count + 1, SPLITS_TRIED)
    for common in np.unique(np.searchsorted(-counts, -thresholds, "right")).tolist():
        lengths = some.row_sums(some.columns < common).astype(np.int64)
        tuples = float(tuple_counts(lengths, degree).mean())
        if has_keys(common, degree) and tuples * count * max(feeds / FEW_FEEDS, 1) <= most_built:
            visits = count * -math.expm1(-met[common] / count)
            times[common] = (
                tuples * (TUPLE + ENTRY * outputs * FULL_SHARE / 2)
                + visits * (VISIT + ENTRY * (lengths.mean() + feeds))
                + ENTRY * met[common]
                + tuples * count * (BUILD + 2 * ENTRY * feeds) / queries
            )
    best = min(times.values(), default=math.inf)
    first = min((common for common, time in times.items() if time <= NEARLY_AS_FAST * best), default=0)
    return sorted((common for common, time in times.items() if common <= first and time < direct))[::-1]


def _arrays(rows: SparseRows) -> Arrays:
    return rows.starts, rows.columns, rows.values


def _packed(rows: SparseRows) -> SparseRows:
    return replace(rows, columns=rows.columns.astype(np.uint32))


def _common_part(vectors: SparseRows, common: int) -> SparseRows:
    kept = vectors.where(vectors.columns < common)
    return SparseRows(kept.starts, kept.columns, kept.values, common)


@njit(cache=True, nogil=True)
def _keep_common(
    queries: Arrays, common: int, degree: int, most: int, longest: int
) -> tuple[Ints, Ints, Doubles, Ints, Flags]:
    """The queries' common features, and where to cut the rows so that each piece has about `most` tuples.

    A row with more than `longest` tuples keeps none, and is flagged.
    """
    starts, numbers, values = queries
    own_starts, cuts = np.zeros(len(starts), np.int64), np.zeros(len(starts) + 1, np.int64)
    columns, amounts = np.empty(len(numbers), np.int64), np.empty(len(numbers))
    kept, pieces, tuples, is_long = 0, 1, 0.0, np.zeros(len(starts) - 1, np.bool_)
    for row in range(len(starts) - 1):
        for k in range(starts[row], starts[row + 1]):
            columns[kept], amounts[kept] = numbers[k], values[k]
            kept += 0 <= numbers[k] < common
        own_starts[row + 1], cuts[pieces], count = kept, row + 1, 1.0
        for size in range(1, degree + 1):
            count *= (kept - own_starts[row] + size) / size
        if count > longest:
            is_long[row], kept, count = True, own_starts[row], 1.0
            own_starts[row + 1] = kept
        tuples += count
        if tuples > most and row + 2 < len(starts):
            pieces, tuples = pieces + 1, 0.0
    return own_starts, columns, amounts, cuts[: pieces + 1], is_long


@njit(cache=True, nogil=True)
def _sum_weights(by_tuple: Arrays, coefficients: Arrays, outputs: int) -> tuple[Ints, Ints, Doubles]:
    """The product of [tuples, vectors] and [vectors, outputs]. A well-filled row is given all the outputs."""
    (starts, vectors, products), (firsts, fed, amounts) = by_tuple, coefficients
    own_starts, last_seen = np.zeros(len(starts), np.int64), np.full(outputs, -1)
    for t in range(len(starts) - 1):
        count = 0
        for k in range(starts[t], starts[t + 1]):
            for at in range(firsts[vectors[k]], firsts[vectors[k] + 1]):
                count += last_seen[fed[at]] != t
                last_seen[fed[at]] = t
        own_starts[t + 1] = own_starts[t] + (outputs if count >= FULL_SHARE * outputs else count)
    columns, weights = np.zeros(own_starts[-1], np.uint16), np.zeros(own_starts[-1])
    places = np.full(outputs, -1)
    for t in range(len(starts) - 1):
        first = free = own_starts[t]
        is_full = own_starts[t + 1] - first == outputs
        for k in range(starts[t], starts[t + 1]):
            for at in range(firsts[vectors[k]], firsts[vectors[k] + 1]):
                output = fed[at]
                if places[output] < first:
                    places[output], free = first + output if is_full else free, free + 1
                columns[places[output]] = output
                weights[places[output]] += products[k] * amounts[at]
    return own_starts, columns, weights


@njit(cache=True, nogil=True, fastmath={"contract"})
def _add_weights(found: Arrays, table: Arrays, out: Doubles) -> None:
    (starts, tuples, products), (firsts, fed, weights) = found, table
    outputs = np.uint64(out.shape[1])
    for row in range(len(out)):
        for k in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            if tuples[k] < 0:
                continue
            t, product = np.uint64(tuples[k]), products[k]
            first, stop = np.uint64(firsts[t]), np.uint64(firsts[t + np.uint64(1)])
            if stop - first == outputs:
                for output in range(outputs):
                    out[row, output] += product * weights[first + output]
            else:
                for at in range(first, stop):
                    out[row, fed[at]] += product * weights[at]


@njit(cache=True, nogil=True, fastmath={"contract"})
def _correct(
    queries: Arrays,
    is_long: Flags,
    index: Arrays,
    common_parts: Arrays,
    coefficients: Arrays,
    common: int,
    gamma: float,
    coef0: float,
    degree: int,
    out: Doubles,
) -> None:
    """For each vector that shares a rare feature, adds its whole kernel value less the common one.

    A long row had only the constant tuple, and meets every vector.
    """
    starts, numbers, values = queries
    count = len(coefficients[0]) - 1
    spread, rare = np.zeros(common), np.zeros(count)
    met, is_met = np.empty(count + 1, np.uint64), np.zeros(count, np.bool_)
    one = np.uint64(1)
    for row in range(len(out)):
        visits = 0
        for k in range(starts[row], starts[row + 1]):
            if numbers[k] >= common:
                for at in range(np.uint64(index[0][numbers[k]]), np.uint64(index[0][numbers[k] + 1])):
                    j = met[visits] = np.uint64(index[1][at])
                    rare[j] += values[k] * index[2][at]
                    visits += not is_met[j]
                    is_met[j] = True
            elif numbers[k] >= 0:
                spread[numbers[k]] = values[k]
        for visit in range(count if is_long[row] else visits):
            j, shared = np.uint64(visit) if is_long[row] else met[visit], 0.0
            for at in range(np.uint64(common_parts[0][j]), np.uint64(common_parts[0][j + one])):
                shared += spread[np.uint64(common_parts[1][at])] * common_parts[2][at]
            part = coef0 if is_long[row] else gamma * shared + coef0
            whole = gamma * (shared + rare[j]) + coef0
            whole_power, part_power = whole, part
            for _ in range(degree - 1):
                whole_power, part_power = whole_power * whole, part_power * part
            for at in range(np.uint64(coefficients[0][j]), np.uint64(coefficients[0][j + one])):
                out[row, np.uint64(coefficients[1][at])] += (whole_power - part_power) * coefficients[2][at]
            rare[j], is_met[j] = 0.0, False
        for k in range(starts[row], starts[row + 1]):
            if 0 <= numbers[k] < common:
                spread[numbers[k]] = 0.0

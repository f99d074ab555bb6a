"""Rows that hold only their non-zeros. They are picked and joined like an array's, and never become one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NoReturn, Self

import numpy as np
from pydantic import Discriminator, GetPydanticSchema, Tag

from cellsvm.core.arrays import Doubles, Flags, Floats, Ints
from cellsvm.core.hashing import mix

SKETCH_WIDTH = 64
BYTES_PER_VALUE = 16  # with its column


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Row i holds the columns and values from starts[i] to starts[i + 1]. Within a row the columns rise."""

    starts: Ints
    columns: Ints
    values: Doubles
    width: int

    @classmethod
    def of(cls, rows: Any) -> "SparseRows":
        """From a dense matrix. Sparse rows pass through."""
        if isinstance(rows, SparseRows):
            return rows
        places = np.flatnonzero(rows)
        count, width = rows.shape
        starts = np.searchsorted(places, np.arange(count + 1) * width)
        return cls(starts, places % max(width, 1), rows.reshape(-1)[places].astype(np.float64), width)

    @classmethod
    def empty(cls, width: int) -> Self:
        """One row with no features."""
        return cls(np.zeros(2, np.int64), np.zeros(0, np.int64), np.zeros(0), width)

    @classmethod
    def of_scipy(cls, matrix: Any) -> Self:
        rows = matrix.tocsr()
        rows.sum_duplicates()
        starts, columns = rows.indptr.astype(np.int64), rows.indices.astype(np.int64)
        return cls(starts, columns, rows.data.astype(np.float64), rows.shape[1])

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.values, self.columns, self.starts), self.shape)

    def to_dense(self) -> Floats:
        dense = np.zeros(self.shape, np.float32)
        dense[self.owners, self.columns] = self.values
        return dense

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def nbytes(self) -> int:
        return self.starts.nbytes + self.columns.nbytes + self.values.nbytes

    @property
    def lengths(self) -> Ints:
        return self.starts[1:] - self.starts[:-1]

    @property
    def owners(self) -> Ints:
        """The row of each value."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def row_sums(self, amounts: Any) -> Doubles:
        """`amounts` has one for each value."""
        sums = np.zeros(len(self))
        if len(filled := np.flatnonzero(self.lengths)):
            sums[filled] = np.add.reduceat(amounts, self.starts[filled], dtype=np.float64)
        return sums

    def __getitem__(self, rows: Any) -> Self:
        if isinstance(rows, slice) and rows.step in (None, 1):
            first, stop, _ = rows.indices(len(self))
            starts = self.starts[first : max(first, stop) + 1]
            own = slice(starts[0], starts[-1])
            return type(self)(starts - starts[0], self.columns[own], self.values[own], self.width)
        firsts = self.starts[:-1][rows]
        lengths = self.starts[1:][rows] - firsts
        starts = _starts_of(lengths)
        places = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], lengths)
        return type(self)(starts, self.columns.take(places), self.values.take(places), self.width)

    def where(self, is_kept: Flags) -> Self:
        """The same rows with only some of their values."""
        starts = _starts_of(is_kept)[self.starts]
        return type(self)(starts, self.columns[is_kept], self.values[is_kept], self.width)

    def copy(self) -> Self:
        return type(self)(self.starts.copy(), self.columns.copy(), self.values.copy(), self.width)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("Sparse rows are not to be made dense.")

    def __array_function__(self, function: Any, _: object, args: Any, options: Any) -> Any:
        return _join(args[0]) if function is np.concatenate and not options else NotImplemented


def _starts_of(lengths: Any) -> Ints:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def _join(pieces: Sequence[SparseRows]) -> SparseRows:
    lengths, columns, values = (
        np.concatenate([getattr(piece, name) for piece in pieces])
        for name in ("lengths", "columns", "values")
    )
    return SparseRows(_starts_of(lengths), columns, values, pieces[0].width)


_EITHER: Any = Annotated[
    Annotated[Floats, Tag("dense")] | Annotated[SparseRows, Tag("sparse")],
    Discriminator(lambda rows: "sparse" if isinstance(rows, SparseRows | dict) else "dense"),
]
# Floats or SparseRows. Most stages only pick and join rows, and need not know which they have.
Features = Annotated[Any, GetPydanticSchema(lambda _, handler: handler.generate_schema(_EITHER))]


def stored_width(rows: Features) -> int:
    """The number of float32 features that would take as much room as a row does."""
    if isinstance(rows, SparseRows):
        return max(len(rows.values) * BYTES_PER_VALUE // (4 * max(len(rows), 1)), 1)
    return int(rows.shape[1])


def squared_norms(rows: Features) -> Doubles:
    if isinstance(rows, SparseRows):
        return rows.row_sums(rows.values**2)
    return np.asarray(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))


def sketch(rows: Features) -> Floats:
    """Dense rows as they are. Sparse ones hashed into a few columns, which roughly keeps their distances."""
    if not isinstance(rows, SparseRows):
        return rows  # type: ignore[no-any-return]
    hashes = mix(rows.columns.view(np.uint64)).view(np.int64)
    places = rows.owners * SKETCH_WIDTH + hashes % SKETCH_WIDTH
    sums = np.bincount(places, np.where(hashes < 0, -rows.values, rows.values), len(rows) * SKETCH_WIDTH)
    return sums.astype(np.float32).reshape(-1, SKETCH_WIDTH)

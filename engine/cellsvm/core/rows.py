"""Training rows as numbers: what every stage after the encoder works on."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cellsvm.core.arrays import Doubles, Flags, Hashes, Ints
from cellsvm.core.sparse_rows import Features, SparseRows


@dataclass(frozen=True)
class Rows:
    number: Ints  # position in the user's table, from 0
    features: Features  # [rows, features], finite
    target: Doubles  # a class's position in the model's classes, or the number to predict
    weight: Doubles  # positive: the row's weight times its class's
    identity: Hashes  # equal for rows whose feature columns are equal
    # rows that share it stay on one side of every split; `identity` if there is no group column
    group: Hashes
    time: Doubles  # the time column as a number; `number` if there is none

    def __len__(self) -> int:
        return len(self.number)

    def __getitem__(self, which: NDArray[Any] | slice) -> Self:
        columns = [getattr(self, field.name) for field in fields(self)]
        if isinstance(which, slice):
            return type(self)(*(own[which] for own in columns))
        some = np.flatnonzero(which) if which.dtype == bool else which
        # `take` is several times as quick as an index.
        columns = [own[some] if isinstance(own, SparseRows) else own.take(some, 0) for own in columns]
        return type(self)(*columns)

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> Self:
        if len(pieces) == 1:
            return pieces[0]
        return cls(
            *(np.concatenate([getattr(piece, field.name) for piece in pieces]) for field in fields(cls))
        )


@dataclass(frozen=True)
class Distinct(Rows):
    """Rows with their copies merged, in the order of their hashes, which is as good as shuffled.

    Everything downstream is then blind to row order, and a repeated row is a row of weight 2.
    """

    copies: Ints

    def numbered(self, numbers: Ints) -> Self:
        """The rows with these numbers, which must all be here."""
        order = np.argsort(self.number)
        return self[order[np.searchsorted(self.number, numbers, sorter=order)]]

    def point_starts(self) -> Flags:
        """Marks each row whose features or group differ from those of the row before it."""
        starts = np.ones(len(self), bool)
        starts[1:] = (self.identity[1:] != self.identity[:-1]) | (self.group[1:] != self.group[:-1])
        return starts


def merge_copies(rows: Rows) -> Distinct:
    """Each set of copies takes the number and time of its first."""
    order = np.argsort(rows.identity)
    identity = rows.identity[order]
    if (identity[1:] != identity[:-1]).all():
        return Distinct(**vars(rows[order]), copies=np.ones(len(rows), np.int64))
    order = np.lexsort((rows.number, rows.target, rows.group, rows.identity))
    is_new = np.zeros(len(rows), bool)
    for key in (rows.identity[order], rows.group[order], np.nan_to_num(rows.target[order])):
        is_new[1:] |= key[1:] != key[:-1]
    starts = np.flatnonzero(np.concatenate([[True], is_new[1:]]))
    merged = {**vars(rows[order[starts]]), "weight": np.add.reduceat(rows.weight[order], starts)}
    return Distinct(**merged, copies=np.diff(starts, append=len(rows)))

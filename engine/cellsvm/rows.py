"""Training rows as numbers: what every stage after the encoder works on."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cellsvm.arrays import Doubles, Floats, Hashes, Ints


@dataclass(frozen=True)
class Rows:
    number: Ints  # position in the user's table, from 0
    features: Floats  # [rows, features], finite
    target: Doubles  # a class's position in the model's classes, or the number to predict
    weight: Doubles  # positive: the row's weight times its class's
    identity: Hashes  # equal for rows whose feature columns are equal
    group: (
        Hashes  # rows that share it stay on one side of every split; `identity` if there is no group column
    )
    time: Doubles  # the time column as a number; `number` if there is none

    def __len__(self) -> int:
        return len(self.number)

    def __getitem__(self, which: NDArray[Any] | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> Self:
        if len(pieces) == 1:
            return pieces[0]
        return cls(
            *(np.concatenate([getattr(piece, field.name) for piece in pieces]) for field in fields(cls))
        )

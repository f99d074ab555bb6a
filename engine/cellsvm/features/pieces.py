"""Rows that come a piece at a time. Only their features are ever all held."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cellsvm.arrays import Floats
from cellsvm.outputs.prediction import RowWarning, joined_warnings

Encode = Callable[[Any, int], tuple[Floats, list[RowWarning]]]


@dataclass(frozen=True)
class InPieces:
    pieces: Iterable[Any]  # at least one, each of any kind that `Model.predict` takes

    def encoded(self, encode: Encode, first_row: int) -> tuple[Floats, list[RowWarning]]:
        blocks, warnings, done = [], [], 0
        for piece in self.pieces:
            features, own = encode(piece, first_row + done)
            blocks.append(features)
            warnings.append((done, own))
            done += len(features)
        return np.concatenate(blocks), joined_warnings(warnings)

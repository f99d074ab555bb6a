"""Rows of any kind and number, encoded in pieces of a bounded size."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cellsvm.core.sparse_rows import Features
from cellsvm.features.row_warnings import RowWarning, joined_warnings
from cellsvm.features.sparse_input import with_first_index
from cellsvm.table.frames import InPieces, as_table

Encoded = tuple[Features, list[RowWarning]]


def encoded_pieces(
    data: Any, encode: Callable[[Any, int], Encoded], step: int, first_row: int, dense_width: int | None
) -> Iterator[Encoded]:
    """At least one, of at most `step` rows. Short ones are joined, since scoring gains from many rows."""
    waiting: list[tuple[int, Encoded]] = []
    held = 0
    for given in data.pieces() if type(data) is InPieces else [data]:
        for piece in [given] if (count := row_count(given)) <= step else _slices(given, step, dense_width):
            if held + min(count, step) > step:
                yield _joined(waiting)
                waiting, first_row, held = [], first_row + held, 0
            waiting.append((held, encoded := encode(piece, first_row + held)))
            held += len(encoded[0])
    yield _joined(waiting)


def row_count(data: Any) -> int:
    """0 for what does not say."""
    if type(data) is InPieces:
        return data.count
    return len(data) if isinstance(data, (list, tuple)) else (*getattr(data, "shape", ()), 0)[0]


def _slices(data: Any, step: int, dense_width: int | None) -> Iterator[Any]:
    if not isinstance(data, list | tuple | np.ndarray):
        data = with_first_index(as_table(data), dense_width) if dense_width else as_table(data)
    return (data[start : start + step] for start in range(0, len(data), step))


def _joined(pieces: list[tuple[int, Encoded]]) -> Encoded:
    if len(pieces) == 1:
        return pieces[0][1]
    features = np.concatenate([features for _, (features, _) in pieces])
    return features, joined_warnings((start, warnings) for start, (_, warnings) in pieces)

"""What is said about rows that are unlike the training rows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from cellsvm.core.arrays import Ints
from cellsvm_schema.serving import WarningKind


class RowWarning(NamedTuple):
    """Rows that are unlike the training data. They are predicted all the same."""

    kind: WarningKind
    column: str | None  # None where no one column is the cause
    rows: Ints  # rising positions, from 0


def joined_warnings(pieces: Iterable[tuple[int, Sequence[RowWarning]]]) -> list[RowWarning]:
    """From each piece's first row and its own warnings."""
    found: dict[tuple[WarningKind, str | None], list[Ints]] = defaultdict(list)
    for first_row, warnings in pieces:
        for kind, column, rows in warnings:
            found[kind, column].append(rows + first_row)
    return [RowWarning(*key, np.concatenate(rows)) for key, rows in found.items()]

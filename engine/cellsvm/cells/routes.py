"""What a router answers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cellsvm.arrays import Flags, Ints


@dataclass(frozen=True)
class Routes:
    """Pairs of a row and a cell. A row may come in several pairs, even with one cell."""

    row: Ints
    cell: Ints
    is_core: Flags  # false in a halo: the row trains this cell, but another cell scores it

    @classmethod
    def of(cls, row: Ints, cell: Ints) -> "Routes":
        return cls(row, cell, np.ones(len(row), bool))

    def by_cell(self) -> Iterator[tuple[int, Ints]]:
        """Each cell that has pairs, and their positions."""
        return positions_by_key(self.cell)


def positions_by_key(keys: Ints) -> Iterator[tuple[int, Ints]]:
    if not len(keys):
        return
    small = keys.astype(np.uint16) if keys.max() < 1 << 16 else keys  # NumPy sorts these by radix
    order = np.argsort(small, kind="stable")
    for positions in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        yield int(keys[positions[0]]), positions

"""How far held-out rows were from their predictions, ranked (split conformal prediction)."""

import math
from dataclasses import dataclass

import numpy as np

from cellsvm.core.arrays import Doubles, Ints
from cellsvm.errors import DataError


@dataclass(frozen=True)
class Ranking:
    values: Doubles  # rising
    shares: Doubles  # of the rows at or below each value

    @classmethod
    def of(cls, values: Doubles, copies: Ints | None = None) -> "Ranking":
        order = np.argsort(values, kind="stable")
        counts = np.ones(len(values)) if copies is None else copies[order]
        return cls(values[order], np.cumsum(counts) / counts.sum())

    def reaches(self, coverage: float) -> bool:
        return coverage * (len(self.values) + 1) <= len(self.values) + 1e-9

    def bound(self, coverage: float) -> float:
        """A value that a new row's stays under with probability `coverage`."""
        count = len(self.values)
        if not self.reaches(coverage):
            raise DataError(
                f"coverage={coverage:g} needs {math.ceil(coverage / (1 - coverage) - 1e-9):,} held-out "
                f"rows, but the model has {count:,}. Lower coverage, or train on more rows."
            )
        return float(self.values[self.shares[:-1].searchsorted(coverage * (count + 1) / count - 1e-12)])

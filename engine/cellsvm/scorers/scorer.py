"""What a model asks of whatever turns its encoded rows into scores."""

from typing import Protocol, Self

import numpy as np

from cellsvm.core.arrays import Doubles, Ints
from cellsvm.core.kernel import KernelFunction
from cellsvm.core.pool import Pool
from cellsvm.core.sparse_rows import Features
from cellsvm.solvers.backend import Backend


class Scorer(Protocol):
    """A frozen dataclass with a `kind`, listed in kinds.py. It inherits the members that have a body here.

    It is given rows as the encoder made them, and puts them in its own space.
    """

    @property
    def outputs(self) -> int:
        """How many scores it gives a row."""

    @property
    def vectors_met(self) -> float:
        """The work of scoring one row, in kernel values."""

    @property
    def nbytes(self) -> int:
        """About how much memory it takes once all of it has been used."""

    def scores(self, features: Features, backend: Backend, pool: Pool) -> Doubles:
        """[outputs, rows]"""

    def check(self, features: int, is_sparse: bool) -> None:
        """Raises ModelFileError unless it is safe on rows of this width: compiled loops check no bounds."""

    @property
    def forecasters(self) -> list[str]:
        """The names of its ways to score a row that is unlike the training rows. The usual one is first."""
        return ["usual"]

    def forecasts(self, features: Features, backend: Backend, pool: Pool) -> Doubles:
        """[forecasters, outputs, rows]"""
        return self.scores(features, backend, pool)[None]

    @property
    def is_in_memory(self) -> bool:
        """Otherwise parts of it are read from its file as they are needed."""
        return True

    @property
    def uses_backend(self) -> bool:
        """Whether the back end does its work, so that a GPU could help."""
        return False

    @property
    def rows_at_once(self) -> int | None:
        """The most rows that it should be given in one call."""
        return None

    @property
    def needs_function(self) -> bool:
        """Whether its kernel is a Python function, which no file holds."""
        return False

    @property
    def function(self) -> KernelFunction | None:
        return None

    def with_function(self, function: KernelFunction) -> Self:
        return self

    def pulls(self, row: Features, output: int) -> tuple[Ints, Doubles]:
        """For explanations: some training rows' numbers, which may recur, and what each adds to a score."""
        return np.zeros(0, np.int64), np.zeros(0)

    def nearest(self, row: Features, group: int) -> Ints:
        """If it scores by distance: the numbers of a class's or cluster's training rows, nearest first."""
        return np.zeros(0, np.int64)

"""Shapley values of a row's columns, for any scoring function (Strumbelj and Kononenko, JMLR 2010).

A coalition's value is the score of a row that has its own values in those columns and a background
row's in the others. With few columns every coalition is scored. With more, the columns are switched
one at a time in sampled orders, each also walked backwards, which is exact for interactions of two
columns. Either way the values add up to the row's score minus the background rows' mean score.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import comb

from cellsvm.core.arrays import Doubles, Flags, Floats, Ints

MOST_EXACT_COLUMNS = 8
COALITIONS = 2**MOST_EXACT_COLUMNS  # about how many are scored for each background row
VALUES_AT_ONCE = 1 << 22

Score = Callable[[Floats], Doubles]


def _order_pairs(columns: int) -> int:
    return max(COALITIONS // (2 * columns), 1)


def coalitions_per_background_row(columns: int) -> int:
    return 1 << columns if columns <= MOST_EXACT_COLUMNS else 2 * _order_pairs(columns) * columns


@dataclass(frozen=True)
class Game:
    """All that is the same for every row, so that no row's values depend on another row."""

    background: Floats
    owner: Ints  # for each feature, its column, from 0
    seed: int

    @cached_property
    def columns(self) -> int:
        return int(self.owner.max()) + 1

    @property
    def is_exact(self) -> bool:
        return self.columns <= MOST_EXACT_COLUMNS

    def contributions(self, row: Floats, score: Score, own: float, bases: Doubles) -> Doubles:
        """`own` is the row's score, and `bases` are the background rows'."""
        return (
            self._enumerated(row, score, own, bases)
            if self.is_exact
            else self._walked(row, score, own, bases)
        )

    def _enumerated(self, row: Floats, score: Score, own: float, bases: Doubles) -> Doubles:
        codes, bits, donors = np.arange(1 << self.columns), 1 << np.arange(self.columns), len(bases)
        members = codes[:, None] & bits > 0
        values = self._values(
            row, score, len(codes) * donors, lambda k: (members[k // donors], k % donors)
        ).reshape(-1, donors)
        means = values.mean(axis=1)
        means[0], means[-1] = bases.mean(), own
        others = np.minimum(members.sum(axis=1), self.columns - 1)
        gains = means[codes[:, None] | bits] - means[:, None]  # 0 for a column that is already in
        shares: Doubles = 1 / (self.columns * comb(self.columns - 1, others)) @ gains
        return shares

    def _walked(self, row: Floats, score: Score, own: float, bases: Doubles) -> Doubles:
        turns, steps = self._turns, self.columns - 1
        donors = np.arange(len(turns)) % len(bases)
        values = self._values(
            row,
            score,
            len(turns) * steps,
            lambda k: (turns[k // steps] <= (k % steps)[:, None], donors[k // steps]),
        ).reshape(-1, steps)
        gains = np.diff(values, axis=1, prepend=bases[donors, None], append=own)
        shares: Doubles = np.take_along_axis(gains, turns, axis=1).mean(axis=0)
        return shares

    @cached_property
    def _turns(self) -> Ints:
        """[walks, columns] of the step at which each column is switched."""
        in_order = np.tile(np.arange(self.columns), (_order_pairs(self.columns) * len(self.background), 1))
        forwards = np.random.default_rng(self.seed).permuted(in_order, axis=1)
        return np.concatenate([forwards, self.columns - 1 - forwards])

    def _values(
        self, row: Floats, score: Score, count: int, coalitions: Callable[[Ints], tuple[Flags, Ints]]
    ) -> Doubles:
        """`coalitions` gives the columns and the background row of each of the `count`, a block at a time."""
        step, values = max(VALUES_AT_ONCE // len(row), 1), np.empty(count)
        for start in range(0, count, step):
            members, donors = coalitions(np.arange(start, min(start + step, count)))
            mixed = np.where(members[:, self.owner], row, self.background[donors])
            values[start : start + step] = score(np.ascontiguousarray(mixed))
        return values

"""Shapley values of a row's columns, for any scoring function (Strumbelj and Kononenko, JMLR 2010).

A coalition's value is the score of a row that has its own values in those columns and a background
row's in the others. Where there is time, every coalition is scored against every background row. Otherwise
the columns are switched one at a time, in orders that are each also walked backwards, which is exact for
interactions of two columns. The background rows' own values average to 0, so what they average to when
only a few of them are walked from is that shortcut's bias, and is taken off. Either way the values add up
to the row's score minus the background rows' mean score.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import comb

from cellsvm.core.arrays import Doubles, Flags, Floats, Ints

MOST_EXACT_COLUMNS = 8
COALITIONS = 2**MOST_EXACT_COLUMNS  # about the most that are scored for each background row
FEWEST_ORDERS = 4  # or as many as there are background rows
VALUES_AT_ONCE = 1 << 20

Score = Callable[[Floats], Doubles]  # to [rows, answers]


def orders_within(affordable: float, columns: int, background: int) -> int:
    """How many orders that many scores allow for a row, or 0 if they allow every coalition."""
    if columns <= MOST_EXACT_COLUMNS and background << columns <= max(affordable, COALITIONS):
        return 0
    orders = max(
        int(min(affordable, COALITIONS * background) / (2 * columns)), min(FEWEST_ORDERS, background)
    )
    return orders if orders < background else orders - orders % background


def scores_per_row(orders: int, columns: int, background: int) -> int:
    return 2 * orders * columns or background << columns


@dataclass(frozen=True)
class Game:
    """All that is the same for every row, so that no row's values depend on another row."""

    background: Floats
    owner: Ints  # for each feature, its column, from 0
    score: Score
    orders: int  # 0 to score every coalition
    seed: int = 0
    # Of each answer that has been asked for. They take as long as all the background rows do, so are kept.
    biases: dict[int, Doubles] = field(default_factory=dict)

    @cached_property
    def columns(self) -> int:
        return int(self.owner.max()) + 1

    @cached_property
    def bases(self) -> Doubles:
        return self.score(self.background)

    def contributions(self, rows: Floats, asked: Ints, own: Doubles) -> Doubles:
        """[rows, columns] for each row's `asked` answer, of which `own` is its score."""
        if not self.orders:
            return self._enumerated(rows, asked, own)
        shares = self._walked(rows, asked[:, None], own[:, None])[:, :, 0]
        if self.orders < len(self.background):
            if new := sorted({answer for answer in asked.tolist() if answer not in self.biases}):
                every = np.tile(new, (len(self.background), 1))
                found = self._walked(self.background, every, self.bases[:, new]).mean(axis=0)
                self.biases.update(zip(new, found.T, strict=True))
            for own_shares, answer in zip(shares, asked.tolist(), strict=True):
                own_shares -= self.biases[answer]
        return shares

    def _enumerated(self, rows: Floats, asked: Ints, own: Doubles) -> Doubles:
        codes, bits, donors = np.arange(1 << self.columns), 1 << np.arange(self.columns), len(self.background)
        members = codes[:, None] & bits > 0
        values = self._values(
            rows, asked[:, None], len(codes) * donors, lambda k: (members[k // donors], k % donors)
        )
        means = values.reshape(len(rows), len(codes), donors).mean(axis=2)
        means[:, 0], means[:, -1] = self.bases.mean(axis=0)[asked], own
        others = np.minimum(members.sum(axis=1), self.columns - 1)
        gains = means[:, codes[:, None] | bits] - means[:, :, None]  # 0 for a column that is already in
        shares: Doubles = (gains / (self.columns * comb(self.columns - 1, others))[:, None]).sum(axis=1)
        return shares

    def _walked(self, rows: Floats, asked: Ints, own: Doubles) -> Doubles:
        """[rows, columns, answers], where `asked` and `own` are [rows, answers]."""
        turns, steps = self._turns, self.columns - 1
        donors = np.arange(len(turns)) % self.orders % len(self.background)
        values = np.empty((len(rows), len(turns), steps + 2, asked.shape[1]))
        values[:, :, 0], values[:, :, -1] = self.bases[donors[:, None], asked[:, None]], own[:, None]
        values[:, :, 1:-1] = self._values(
            rows,
            asked,
            len(turns) * steps,
            lambda k: (turns[k // steps] <= (k % steps)[:, None], donors[k // steps]),
        ).reshape(values[:, :, 1:-1].shape)
        gains = np.take_along_axis(np.diff(values, axis=2), turns[None, :, :, None], axis=2)
        shares: Doubles = gains.cumsum(axis=1)[:, -1] / len(turns)  # in one order, whatever the shape
        return shares

    @cached_property
    def _turns(self) -> Ints:
        """[walks, columns] of the step at which each column is switched."""
        in_order = np.tile(np.arange(self.columns), (self.orders, 1))
        forwards = np.random.default_rng(self.seed).permuted(in_order, axis=1)
        return np.concatenate([forwards, self.columns - 1 - forwards])

    def _values(
        self, rows: Floats, asked: Ints, count: int, coalitions: Callable[[Ints], tuple[Flags, Ints]]
    ) -> Doubles:
        """[rows, count, answers]. `coalitions` gives the columns and the background row of each."""
        at_once = VALUES_AT_ONCE // max(len(self.owner), self.bases.shape[1]) + 1
        values = np.empty((len(rows), count, asked.shape[1]))
        for start in range(0, count, at_once):
            members, donors = coalitions(np.arange(start, min(start + at_once, count)))
            is_own, others, step = members[:, self.owner], self.background[donors], at_once // len(donors)
            for first in range(0, len(rows), step):
                some = slice(first, first + step)
                mixed = np.where(is_own, rows[some, None], others)
                scores = self.score(mixed.reshape(-1, len(self.owner))).reshape(len(mixed), len(donors), -1)
                values[some, start : start + at_once] = np.take_along_axis(scores, asked[some, None], axis=2)
        return values

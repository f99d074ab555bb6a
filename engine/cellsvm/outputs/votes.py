"""An imported classifier's answers, by LIBSVM's rules: every pair of classes votes.

The outputs are its decision values, in its order, and positive for the first class of the pair.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numba import njit
from scipy.special import expit

from cellsvm.core.arrays import Doubles, Ints
from cellsvm.core.checks import distinct_positions, finite, require
from cellsvm.outputs.prediction import Extra, Prediction
from cellsvm.problems.problem import worst_margins

LEAST_PROBABILITY = 1e-7
PRECISION = 0.005  # over the number of classes; LIBSVM's stop, so that the probabilities are its own
FEWEST_ROUNDS = 100


@dataclass(frozen=True)
class VoteOutputs:
    order: Ints  # for each class of the file, its position among the model's
    sigmoids: Doubles | None  # [2, pairs]: Platt's A and B
    kind: Literal["votes"] = "votes"

    @property
    def pairs(self) -> int:
        return len(self.order) * (len(self.order) - 1) // 2

    @property
    def extras(self) -> set[Extra]:
        return {"scores"} if self.sigmoids is None else {"scores", "probabilities"}

    def predict(self, scores: Doubles, extras: Collection[Extra], coverage: float) -> Prediction:
        decisions = np.ascontiguousarray(scores.T)
        answer = Prediction(self.order[_winners(decisions, len(self.order))])
        if "scores" in extras:
            answer.scores = worst_margins(np.negative(scores, order="C"), len(self.order)).T[
                :, self.order.argsort()
            ]
        if "probabilities" in extras and self.sigmoids is not None:
            odds = expit(-(decisions * self.sigmoids[0] + self.sigmoids[1]))
            wins = np.clip(odds, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
            shares = np.hstack([wins, 1 - wins]) if self.pairs == 1 else _couple(wins, len(self.order))
            answer.probabilities = shares[:, self.order.argsort()]
        return answer

    def check(self, scores: int, classes: int) -> None:
        distinct_positions("classes", self.order, classes)
        require(len(self.order) == classes and self.pairs == scores, "outputs")
        if self.sigmoids is not None:
            finite("calibration", self.sigmoids, 2, scores)


@njit(cache=True, nogil=True)
def _winners(decisions: Doubles, classes: int) -> Ints:
    """A tie goes to the earlier class."""
    winners, votes = np.zeros(len(decisions), np.int64), np.empty(classes, np.int64)
    for row in range(len(decisions)):
        pair, most = np.uint64(0), -1
        for first in range(classes):
            votes[first] = 0
        for first in range(classes):
            own, later = votes[first], np.uint64(first + 1)
            for k in range(np.uint64(classes - first - 1)):
                wins = decisions[row, pair + k] > 0
                own += wins
                votes[later + k] += 1 - wins
            pair += np.uint64(classes - first - 1)
            if own > most:
                winners[row], most = first, own
    return winners


@njit(cache=True, nogil=True, error_model="numpy")
def _couple(wins: Doubles, classes: int) -> Doubles:
    """The p on the simplex that minimises p'Qp, by the second method of Wu, Lin and Weng (JMLR 2004)."""
    shares, q, pulls = (
        np.full((len(wins), classes), 1 / classes),
        np.empty((classes, classes)),
        np.empty(classes),
    )
    for row in range(len(wins)):
        p, pair = shares[row], 0
        q.fill(0)
        for i in range(classes):
            for j in range(i + 1, classes):
                won = wins[row, pair]
                q[i, i], q[j, j] = q[i, i] + (1 - won) ** 2, q[j, j] + won**2
                q[i, j] = q[j, i] = -won * (1 - won)
                pair += 1
        for _ in range(max(FEWEST_ROUNDS, classes)):
            level = farthest = 0.0
            for i in range(classes):
                pulls[i] = 0
                for j in range(classes):
                    pulls[i] += q[i, j] * p[j]
                level += p[i] * pulls[i]
            for i in range(classes):
                farthest = max(farthest, abs(pulls[i] - level))
            if farthest < PRECISION / classes:
                break
            for i in range(classes):
                step = (level - pulls[i]) / q[i, i]
                level = (level + step * (step * q[i, i] + 2 * pulls[i])) / (1 + step) ** 2
                p[i] += step
                for j in range(classes):
                    pulls[j], p[j] = (pulls[j] + step * q[i, j]) / (1 + step), p[j] / (1 + step)
    return shares

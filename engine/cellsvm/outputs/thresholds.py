"""A threshold on an alarm score that holds the false-alarm rate, from the scores of normal rows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr

from cellsvm.core.arrays import Doubles, Ints
from cellsvm.core.checks import finite, require, shaped
from cellsvm.errors import DataError
from cellsvm.outputs.conformal import Ranking

DEFAULT_CONFIDENCE = 0.95
ROUNDING = 1e-6  # keeps a row that ties with the threshold on the normal side


@dataclass(frozen=True)
class NormalScores:
    """Alarm scores of normal rows. Only those of reserved rows can carry a guarantee."""

    scores: Doubles
    copies: Ints

    def threshold(self, rate: float, confidence: float | None) -> float:
        """An alarm is a score above it."""
        if confidence is None:
            ranking = Ranking.of(self.scores, self.copies)
            bound = ranking.bound(1 - rate) if ranking.reaches(1 - rate) else float(ranking.values[-1])
            return bound + ROUNDING
        # Copies may be real repeats or an accident of the file; the higher threshold holds either way.
        samples = self.scores, np.repeat(self.scores, self.copies)
        return max(_order_statistic(np.sort(scores), rate, confidence) for scores in samples) + ROUNDING

    def check(self) -> None:
        finite("held-out rows", self.scores, None)
        shaped("held-out rows", self.copies, len(self.scores))
        require((self.copies > 0).all(), "held-out rows")


def _order_statistic(rising: Doubles, rate: float, confidence: float) -> float:
    """The k-th largest score lets through more than `rate` with probability P(Binomial(n, rate) < k)."""
    risks = bdtr(np.arange(len(rising)), len(rising), rate)
    allowed = int(np.searchsorted(risks, 1 - confidence, side="right"))
    if not allowed:
        raise DataError(
            f"A false-alarm rate of {rate:g} with confidence {confidence:g} needs "
            f"{rows_for_guarantee(rate, confidence):,} reserved normal rows, but there are {len(rising):,}. "
            "Raise false_alarm_rate, lower confidence, or train on more rows."
        )
    return float(rising[-allowed])


def rows_for_guarantee(rate: float, confidence: float) -> int:
    """The fewest normal rows whose largest score is a threshold that keeps the rate."""
    return int(np.ceil(np.log1p(-confidence) / np.log1p(-rate)))

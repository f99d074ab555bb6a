"""The answers of models with no target: +1 for a normal row and -1 for a novel one, or a cluster."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from cellsvm.core.arrays import Doubles, Flags
from cellsvm.core.checks import finite, require
from cellsvm.outputs.prediction import Extra, Prediction
from cellsvm.outputs.thresholds import NormalScores


@dataclass(frozen=True)
class NoveltyOutputs:
    offset: float  # a row whose kernel expansion is below this is novel
    held_out: NormalScores  # their alarm scores are minus the expansion
    weight: Doubles  # of the held-out rows
    reserved: NormalScores | None  # rows that were kept from training, and so can carry a guarantee
    kind: Literal["novelty"] = "novelty"

    @property
    def extras(self) -> set[Extra]:
        return {"scores"}

    def at_rate(self, rate: float, confidence: float | None) -> "NoveltyOutputs":
        return replace(self, offset=-(self.reserved or self.held_out).threshold(rate, confidence))

    def held_alarms(self) -> Flags:
        return -self.held_out.scores < self.offset

    def predict(self, scores: Doubles, extras: Collection[Extra], coverage: float) -> Prediction:
        margin = scores[0] - self.offset
        return Prediction(np.where(margin >= 0, 1, -1), scores=margin if "scores" in extras else None)

    def check(self, scores: int, classes: int) -> None:
        require(scores == 1 and math.isfinite(self.offset), "threshold")
        for normal in filter(None, [self.held_out, self.reserved]):
            normal.check()
        finite("held-out rows", self.weight, len(self.held_out.scores))


@dataclass(frozen=True)
class ClusterOutputs:
    kind: Literal["clusters"] = "clusters"

    @property
    def extras(self) -> set[Extra]:
        return {"scores"}

    def predict(self, scores: Doubles, extras: Collection[Extra], coverage: float) -> Prediction:
        return Prediction(scores.argmax(axis=0), scores=scores.T if "scores" in extras else None)

    def check(self, scores: int, classes: int) -> None:
        """It stores nothing."""

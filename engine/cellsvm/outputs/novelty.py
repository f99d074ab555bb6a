"""A one-class model's answers: +1 for a normal row and -1 for a novel one."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cellsvm.arrays import Doubles
from cellsvm.outputs.prediction import Extra, Prediction
from cellsvm.outputs.thresholds import NormalScores


@dataclass(frozen=True)
class NoveltyOutputs:
    offset: float  # a row whose kernel expansion is below this is novel
    normal: NormalScores  # their alarm scores are minus the expansion
    is_reserved: bool  # whether those rows were kept from training, and so can carry a guarantee
    kind: Literal["novelty"] = "novelty"

    @property
    def extras(self) -> set[Extra]:
        return {"scores"}

    def predict(self, scores: Doubles, extras: Collection[Extra], coverage: float) -> Prediction:
        margin = scores[0] - self.offset
        return Prediction(np.where(margin >= 0, 1, -1), scores=margin if "scores" in extras else None)

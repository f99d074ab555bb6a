"""A clustering's answers: a row joins the cluster that scores highest."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from cellsvm.core.arrays import Doubles
from cellsvm.outputs.prediction import Extra, Prediction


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

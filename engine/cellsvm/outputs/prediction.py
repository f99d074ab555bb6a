"""What a model answers."""

from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from cellsvm.arrays import Doubles, Flags
from cellsvm_schema.config import Label

Extra = Literal["probabilities", "scores", "intervals", "sets"]
EXTRAS: tuple[Extra, ...] = get_args(Extra)


@dataclass(frozen=True)
class Prediction:
    """An entry for each row. Probabilities, sets and a classifier's scores have a column for each class."""

    predictions: NDArray[Any]  # with `classes`, positions among them; with `levels`, a column for each
    probabilities: Doubles | None = None
    scores: Doubles | None = None
    intervals: Doubles | None = None  # [rows, 2]
    sets: Flags | None = None
    classes: list[Label] | None = None
    levels: list[float] | None = None

    def named(self, classes: list[Label] | None, levels: list[float] | None) -> "Prediction":
        return replace(self, classes=classes, levels=levels)

    def as_json(self) -> dict[str, Any]:
        """Lists, and C-ordered arrays that orjson writes directly."""
        answer: dict[str, Any] = {"predictions": np.ascontiguousarray(self.predictions)}
        answer |= {
            name: np.ascontiguousarray(value) for name in EXTRAS if (value := getattr(self, name)) is not None
        }
        if self.classes is not None:
            labels = np.array(self.classes, object)
            answer["predictions"] = labels[self.predictions].tolist()
            if self.sets is not None:
                answer["sets"] = [labels[members].tolist() for members in self.sets]
            if self.probabilities is not None or self.scores is not None:
                answer["classes"] = self.classes
        return answer if self.levels is None else {**answer, "levels": self.levels}

"""A prediction job's results, as the store keeps them: a file for each span of rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from cellsvm.core.arrays import Doubles, Flags, Ints
from cellsvm.features.row_warnings import RowWarning
from cellsvm.outputs.prediction import Prediction
from cellsvm_schema.config import Label
from cellsvm_worker.scheduling.workspace import SCORE, Workspace

_SHARED = ("probabilities", "scores", "intervals", "sets", "classes", "levels")


@dataclass(frozen=True)
class Scored:
    whole_numbers: Ints | None  # the predictions are in one of these two
    numbers: Doubles | None
    warnings: list[RowWarning]
    probabilities: Doubles | None
    scores: Doubles | None
    intervals: Doubles | None
    sets: Flags | None
    classes: list[Label] | None
    levels: list[float] | None

    @classmethod
    def of(cls, prediction: Prediction) -> Self:
        values = prediction.predictions
        whole_numbers, numbers = (None, values) if values.dtype.kind == "f" else (values, None)
        shared = {name: getattr(prediction, name) for name in _SHARED}
        return cls(whole_numbers, numbers, list(prediction.warnings), **shared)

    def prediction(self) -> Prediction:
        values = self.whole_numbers if self.numbers is None else self.numbers
        assert values is not None
        return Prediction(values, warnings=self.warnings, **{name: getattr(self, name) for name in _SHARED})


def predictions_in(workspace: Workspace, count: int) -> Iterator[Prediction]:
    """In the order of their rows, until they cover `count` of them."""
    number = 0
    while count > 0:
        prediction = workspace.get(f"{SCORE}_{number}", Scored).prediction()
        yield prediction
        number, count = number + 1, count - len(prediction.predictions)

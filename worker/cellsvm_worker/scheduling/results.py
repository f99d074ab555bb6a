"""A prediction job's results, as the store keeps them: a file for each span of rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from cellsvm.core.arrays import Doubles, Flags, Ints, Octets
from cellsvm.features.row_warnings import RowWarning
from cellsvm.outputs.prediction import Prediction
from cellsvm_schema.config import Label
from cellsvm_worker.scheduling.workspace import SCORE, Workspace

_SHARED = ("probabilities", "scores", "intervals", "sets", "classes", "levels", "reasons")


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
    reasons: list[dict[str, float]] | None = None
    kept: Octets | None = None  # an Arrow stream, since the data set may go before the result does

    @classmethod
    def of(cls, prediction: Prediction) -> Self:
        values = prediction.predictions
        whole_numbers, numbers = (None, values) if values.dtype.kind == "f" else (values, None)
        shared = {name: getattr(prediction, name) for name in _SHARED}
        if prediction.kept is not None:
            with pa.ipc.new_stream(sink := pa.BufferOutputStream(), prediction.kept.schema) as writer:
                writer.write_table(prediction.kept)
            shared["kept"] = np.frombuffer(sink.getvalue(), np.uint8)
        return cls(whole_numbers, numbers, list(prediction.warnings), **shared)

    def prediction(self) -> Prediction:
        values = self.whole_numbers if self.numbers is None else self.numbers
        assert values is not None
        kept = None if self.kept is None else pa.ipc.open_stream(self.kept.data).read_all()
        return Prediction(
            values, warnings=self.warnings, kept=kept, **{name: getattr(self, name) for name in _SHARED}
        )


def predictions_in(workspace: Workspace, count: int) -> Iterator[Prediction]:
    """In the order of their rows, until they cover `count` of them."""
    number = 0
    while count > 0:
        prediction = workspace.get(f"{SCORE}_{number}", Scored).prediction()
        yield prediction
        number, count = number + 1, count - len(prediction.predictions)

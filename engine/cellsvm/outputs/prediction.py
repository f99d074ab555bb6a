"""What a model answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, compress
from typing import Any, Literal, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cellsvm.core.arrays import Doubles, Flags
from cellsvm.features.row_warnings import RowWarning, joined_warnings
from cellsvm_schema.config import Label

Extra = Literal["probabilities", "scores", "intervals", "sets"]
EXTRAS: tuple[Extra, ...] = get_args(Extra)
MOST_REASONS = 5


def distinct_sets(sets: Flags, classes: Sequence[Label]) -> tuple[list[int], list[list[Label]]]:
    """Each row's position among the sets that occur, and their labels."""
    rows = np.ascontiguousarray(sets).view(f"V{len(classes)}").ravel().tolist()
    positions = {members: position for position, members in enumerate(dict.fromkeys(rows))}
    return [positions[members] for members in rows], [list(compress(classes, each)) for each in positions]


@dataclass(slots=True)
class Prediction:
    """An entry for each row. Probabilities, sets and a classifier's scores have a column for each class."""

    predictions: NDArray[Any]  # with `classes`, positions among them; with `levels`, a column for each
    probabilities: Doubles | None = None
    scores: Doubles | None = None
    intervals: Doubles | None = None  # [rows, 2]
    sets: Flags | None = None
    classes: list[Label] | None = None
    levels: list[float] | None = None
    warnings: Sequence[RowWarning] = ()
    kept: pa.Table | None = None  # the caller's own columns
    reasons: list[dict[str, float]] | None = None  # the main columns' contributions, largest first

    @property
    def warned_rows(self) -> int:
        if not self.warnings:
            return 0
        return int(np.count_nonzero(np.bincount(np.concatenate([each.rows for each in self.warnings]))))

    @classmethod
    def join(cls, pieces: Sequence["Prediction"]) -> "Prediction":
        """Their rows end to end."""
        if len(pieces) == 1:
            return pieces[0]
        held = [name for name in ("predictions", *EXTRAS) if getattr(pieces[0], name) is not None]
        rows: dict[str, Any] = {
            name: np.concatenate([getattr(piece, name) for piece in pieces]) for name in held
        }
        starts = accumulate((len(piece.predictions) for piece in pieces), initial=0)
        warnings = joined_warnings(zip(starts, (piece.warnings for piece in pieces), strict=False))
        return replace(pieces[0], **rows, warnings=warnings)

    def part(self, start: int, stop: int) -> "Prediction":
        whole = {name: getattr(self, name) for name in ("predictions", *EXTRAS, "kept", "reasons")}
        arrays = {name: values[start:stop] for name, values in whole.items() if values is not None}
        warnings = [
            RowWarning(kind, column, own - start)
            for kind, column, rows in self.warnings
            if len(own := rows[rows.searchsorted(start) : rows.searchsorted(stop)])
        ]
        return replace(self, **arrays, warnings=warnings)

    def parts(self, step: int) -> Iterable["Prediction"]:
        count = len(self.predictions)
        return [self] if count <= step else (self.part(at, at + step) for at in range(0, count, step))

    def by_row(self) -> dict[str, Any]:
        """What has an entry for each row: lists, and C-ordered arrays that orjson writes directly."""
        classes = self.classes
        answer: dict[str, Any] = {
            "predictions": np.ascontiguousarray(self.predictions)
            if classes is None
            else [classes[position] for position in self.predictions.tolist()]
        }
        for name in EXTRAS:
            if (values := getattr(self, name)) is not None:
                answer[name] = np.ascontiguousarray(values)
        if classes is not None and self.sets is not None:
            positions, distinct = distinct_sets(self.sets, classes)
            answer["sets"] = [distinct[position] for position in positions]
        if self.reasons is not None:
            answer["reasons"] = self.reasons
        return answer if self.kept is None else {"kept": self.kept.to_pylist(), **answer}

    def legend(self) -> dict[str, Any]:
        """The rest of the JSON answer."""
        answer: dict[str, Any] = {}
        if self.classes is not None and (self.probabilities is not None or self.scores is not None):
            answer["classes"] = self.classes
        if self.levels is not None:
            answer["levels"] = self.levels
        if self.warnings:
            answer["warnings"] = [warning._asdict() for warning in self.warnings]
        return answer

    def as_json(self) -> dict[str, Any]:
        return self.by_row() | self.legend()

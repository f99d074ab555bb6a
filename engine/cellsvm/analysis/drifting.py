"""`drift`: how far rows, and the answers to them, have moved from those that a model was trained on.

Rows are first reduced to counts, which add up over batches, processes and hours.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, xlogy

from cellsvm.core.arrays import Ints
from cellsvm.errors import DataError
from cellsvm.features.histograms import Histogram
from cellsvm.model import Model
from cellsvm.outputs.classes import ClassOutputs
from cellsvm.outputs.numbers import NumberOutputs
from cellsvm.outputs.unsupervised import NoveltyOutputs
from cellsvm.table import as_table
from cellsvm_schema.lifecycle import ColumnShift, Drift, Shift

LARGE_DISTANCE = 0.16  # a population stability index of 0.2, the usual mark of a large shift
FALSE_ALARMS = 0.001  # the chance that any column of unchanged rows passes the G-test


def drift(model: Model, data: Any, threads: int | None = None) -> Drift:
    """`data` is whatever `predict` takes."""
    reference, data = Reference.of(model), data if isinstance(data, list) else as_table(data)
    answers = model.predict(data, threads=threads, seeks_far=False).predictions
    if not len(answers):
        raise DataError("There are no rows to compare with the training rows. Send at least one.")
    return reference.judge(reference.count(model, [data], answers))


@dataclass(frozen=True)
class Reference:
    """What a model remembers of its training rows. Counts are the bins of `columns`, then of `answers`."""

    columns: list[tuple[int, str, Histogram]]  # each one's position among the inputs, and its name
    answers: Histogram | None

    @classmethod
    def of(cls, model: Model) -> "Reference":
        known = enumerate(zip(model.inputs, model.encoder.histograms, strict=False))
        if not (columns := [(at, column.name, own) for at, (column, own) in known if own]):
            is_sparse = model.encoder.vocabulary
            why = "Models of sparse rows keep none." if is_sparse else "Release 0.1.0 kept none. Retrain it."
            raise DataError(
                f"This model has no summary of its training rows, so drift cannot be measured. {why}"
            )
        return cls(columns, _held_out_answers(model))

    def count(self, model: Model, batches: Iterable[Any], answers: NDArray[Any]) -> Ints:
        """For batches of rows, and for answers that the model gave."""
        pieces = [raw for batch in batches for raw in model.encoder.values_in(batch)]
        counts = [
            own.count_words(pieces, at)
            if own.edges is None
            else own.count_numbers(model.encoder.numbers_in(pieces, at))
            for at, _, own in self.columns
        ]
        if self.answers:
            counts.append(self.answers.count_numbers(answers.mean(axis=1) if answers.ndim > 1 else answers))
        return np.concatenate(counts)

    @property
    def bounds(self) -> list[int]:
        """Where each histogram's counts end."""
        histograms = [*(own for _, _, own in self.columns), self.answers]
        return list(accumulate(len(own.counts) for own in histograms if own))

    def judge(self, counts: Ints) -> Drift:
        parts = np.split(counts, self.bounds[:-1])
        if not (rows := int(parts[0].sum())):
            return Drift(rows=0, columns=[])
        columns = [
            ColumnShift(
                column=name,
                gaps=part[0] / rows,
                training_gaps=own.counts[0] / max(sum(own.counts), 1),
                **dict(_shift(own, part, len(parts))),
            )
            for (_, name, own), part in zip(self.columns, parts, strict=False)
        ]
        return Drift(
            rows=rows,
            columns=sorted(columns, key=lambda column: -column.distance),
            predictions=self.answers and _shift(self.answers, parts[-1], len(parts)),
        )


def _shift(then: Histogram, now: Ints, tests: int) -> Shift:
    """Both are samples, so the G-test is that of a table with two rows."""
    table = np.array([then.counts, now], np.float64)
    table = table[:, table.any(axis=0)]
    totals = np.maximum(table.sum(axis=1, keepdims=True), 1)
    distance = float(np.sqrt(np.square(np.diff(np.sqrt(table / totals), axis=0)).sum() / 2))
    statistic = 2 * xlogy(table, table * table.sum() / (totals * table.sum(axis=0))).sum()
    is_certain = chdtrc(max(table.shape[1] - 1, 1), max(statistic, 0)) < FALSE_ALARMS / tests
    return Shift(distance=distance, drifted=bool(distance > LARGE_DISTANCE and is_certain))


def _held_out_answers(model: Model) -> Histogram | None:
    """Labels are worked out anew, since a selection changes them."""
    outputs = model.outputs
    if isinstance(outputs, ClassOutputs) and len(outputs.held_out.truth):
        labels, copies = outputs.held_labels(), outputs.held_out.copies
    elif isinstance(outputs, NoveltyOutputs) and len(outputs.weight):
        labels, copies = np.where(outputs.held_alarms(), -1, 1), outputs.held_out.copies
    else:
        return outputs.held_answers if isinstance(outputs, NumberOutputs) else None
    edges = np.unique(labels)
    counts = np.bincount(2 + 2 * edges.searchsorted(labels), copies, 2 * len(edges) + 2)
    return Histogram(counts.astype(np.int64).tolist(), edges.tolist())

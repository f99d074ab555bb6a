"""The first walk over the table: what the target holds, and so the scenario and the classes."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from cellsvm.arrays import Doubles, Ints
from cellsvm.errors import DataError
from cellsvm.features.cells import TableCells
from cellsvm.features.outcomes import GAPS_AMONG_LABELS, Labels
from cellsvm.table.columns import is_numeric
from cellsvm.table.names import listed
from cellsvm.table.spelling import GAPS_AMONG_NUMBERS, fold, shown
from cellsvm_schema.config import REGRESSORS, TWO_CLASS, Config

MAX_CLASSES = 1000
MOST_WHOLE_CLASSES = 12
MOST_WHOLE_IN_DOUBT = 100
_MOST_SPELLINGS = MAX_CLASSES + 50  # room for the spellings of a gap
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


@dataclass(frozen=True)
class Classes:
    labels: Labels
    counts: Ints  # of usable rows
    weight: Doubles | None
    rows_without_label: int


class TargetTally:
    def __init__(self, source: int, name: str, config: Config) -> None:
        self.source, self.name, self.config = source, name, config
        self.numbers = self.weighted_numbers = self.words = self.rows = 0
        self.first_word = self.first_infinity = ""
        self.is_declared_labels = False
        self.is_whole = True
        self.distinct = np.empty(0)  # the smallest numbers only
        self.spellings: dict[str, int] = {}
        self.totals = np.zeros((3, _MOST_SPELLINGS))  # for each spelling: rows, rows with weight, weight
        self.has_too_many = False

    def add(self, cells: TableCells, weight: Doubles) -> None:
        kind = cells.columns[self.source].type
        self.is_declared_labels = (
            pa.types.is_boolean(kind)
            or pa.types.is_dictionary(kind)
            or cells.reading.types.get(self.name) == "category"
        )
        values, words = cells.parsed(self.source)
        if len(words) and not self.words:
            self.first_word = cells.place(words[0], self.source)
        if (is_infinite := np.isinf(values)).any() and not self.first_infinity:
            self.first_infinity = cells.place(int(is_infinite.argmax()), self.source)
        is_number = ~np.isnan(values)
        weighted = values[is_number & (weight > 0)]
        self.rows += len(values)
        self.words += len(words)
        self.numbers += int(is_number.sum())
        self.weighted_numbers += len(weighted)
        self.is_whole = self.is_whole and bool((weighted == np.rint(weighted)).all())
        if len(self.distinct) <= MOST_WHOLE_IN_DOUBT:
            self.distinct = np.union1d(self.distinct, weighted)[: MOST_WHOLE_IN_DOUBT + 1]
        is_measured = is_numeric(kind) and not self.is_declared_labels and not self._may_be_whole_classes()
        scenario = self.config.scenario
        if not (self.has_too_many or scenario in REGRESSORS or (scenario == "auto" and is_measured)):
            self._add_labels(cells, weight)

    def _may_be_whole_classes(self) -> bool:
        return self.is_whole and len(self.distinct) <= MOST_WHOLE_CLASSES

    def _add_labels(self, cells: TableCells, weight: Doubles) -> None:
        texts = cells.texts(self.source)
        slots = np.array([self.spellings.setdefault(text, len(self.spellings)) for text in texts.distinct])
        self.has_too_many = len(self.spellings) > _MOST_SPELLINGS
        if not self.has_too_many:
            for total, amounts in zip(self.totals, (1.0, (weight > 0).astype(float), weight), strict=True):
                np.add.at(total, slots[texts.codes], amounts)  # row by row, so that batches do not matter

    def settle(self) -> Config:
        """The configuration with its scenario chosen."""
        if not self.numbers and not self.words:
            raise DataError(f"The target column {shown(self.name)} is empty in every row. Fill it in.")
        if self.first_infinity and not self.words:
            raise DataError(f"{self.first_infinity} is infinite. Give a finite target, or leave it empty.")
        if self.config.scenario in REGRESSORS and self.words:
            raise DataError(
                f"{self.first_word} is not a number, which scenario {self.config.scenario!r} needs in the "
                "target. Correct it, leave it empty, or set scenario='classification'."
            )
        if self.config.scenario != "auto":
            return self.config
        is_labels = self._holds_labels()
        try:
            return self.config.for_scenario("classification" if is_labels else "regression")
        except ValueError as error:
            reasons = (str(problem["ctx"]["error"]) for problem in error.errors())  # type: ignore[attr-defined]
            held = "classes" if is_labels else "numbers"
            raise DataError(f"The target {shown(self.name)} holds {held}, and {' '.join(reasons)}") from None

    def _holds_labels(self) -> bool:
        if self.is_declared_labels:
            return True
        if self.words:
            if self.words < self.numbers and len(self.distinct) > MOST_WHOLE_CLASSES:
                raise DataError(
                    f"{self.first_word} is not a number, though most of the target is. Correct it or leave it "
                    "empty; or set scenario='classification' if the numbers are labels."
                )
            return True
        if self.is_whole and MOST_WHOLE_CLASSES < len(self.distinct) <= MOST_WHOLE_IN_DOUBT:
            raise DataError(
                f"The target {shown(self.name)} has {len(self.distinct)} distinct whole numbers, which could be "
                "classes or amounts. Set scenario to 'classification' or 'regression'."
            )
        return self._may_be_whole_classes()

    def classes(self, config: Config) -> Classes:
        are_numbers = not self.words and self.numbers > 0
        gaps = GAPS_AMONG_NUMBERS if are_numbers else GAPS_AMONG_LABELS
        written = [text for text in self.spellings if fold(text) not in gaps]
        if self.has_too_many or len(written) > MAX_CLASSES:
            raise DataError(
                f"The target {shown(self.name)} has more than {MAX_CLASSES} distinct values, the limit for "
                "classes. Check that it is the right column, merge rare classes, or set scenario='regression'."
            )
        is_integer = all(map(_PLAIN_INTEGER.fullmatch, written))
        labels = Labels([*sorted(map(int, written))] if is_integer else [*sorted(written)], are_numbers)
        rows, counts, mass = self.totals[:, [self.spellings[str(label)] for label in labels.classes]]
        weight = _class_weight(config, labels, mass)
        counts = (counts if weight is None else counts * (weight > 0)).astype(np.int64)
        self._check_classes(config, labels, counts)
        return Classes(labels, counts, weight, self.rows - int(rows.sum()))

    def _check_classes(self, config: Config, labels: Labels, counts: Ints) -> None:
        present = [label for label, count in zip(labels.classes, counts, strict=True) if count]
        if len(present) < 2:
            held = f"only one class, {shown(present[0])}," if present else "no class"
            raise DataError(
                f"The target {shown(self.name)} has {held} in rows of weight above zero, and a classifier needs "
                "two. Add rows of another class, or set scenario to 'regression' or 'one_class'."
            )
        if config.scenario in TWO_CLASS and len(labels.classes) != 2:
            raise DataError(
                f"Scenario {config.scenario!r} needs exactly two classes, but the target has "
                f"{len(labels.classes)}: {listed(labels.classes)}. Merge classes, or use 'classification'."
            )


def class_position(labels: Labels, label: int | str, option: str) -> int:
    position = labels.position(str(label).strip())
    if position is None or np.isnan(position):
        raise DataError(
            f"{option} names {shown(label)}, which is not a class. Use one of {listed(labels.classes)}."
        )
    return int(position)


def _class_weight(config: Config, labels: Labels, mass: Doubles) -> Doubles | None:
    if config.class_weight is None:
        return None
    if config.class_weight == "balanced":
        share = mass.sum() / max(np.count_nonzero(mass), 1)
        balanced: Doubles = np.divide(share, mass, out=np.zeros(len(mass)), where=mass > 0)
        return balanced
    weight = np.ones(len(mass))
    for label, value in config.class_weight.items():
        weight[class_position(labels, label, "class_weight")] = value
    return weight

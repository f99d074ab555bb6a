"""The first walk over the table: what the target holds, and so the scenario."""

import numpy as np
from pydantic import ValidationError

from cellsvm.arrays import Doubles
from cellsvm.errors import DataError
from cellsvm.features.cells import TableCells
from cellsvm.table.columns import is_categorical, is_numeric
from cellsvm.table.spelling import shown
from cellsvm_schema.config import REGRESSORS, Config

MAX_CLASSES = 1000
MOST_WHOLE_CLASSES = 12
MOST_WHOLE_IN_DOUBT = 100
_MOST_SPELLINGS = 4 * MAX_CLASSES


class TargetTally:
    def __init__(self, source: int, name: str, config: Config) -> None:
        self.source, self.name, self.config = source, name, config
        self.numbers = self.weighted_numbers = self.words = self.rows = 0
        self.first_word = self.first_infinity = ""
        self.is_declared_labels = self.is_typed_by_people = False
        self.is_whole = True
        self.distinct = np.empty(0)  # the smallest numbers only
        self.spellings: dict[str, int] = {}
        self.totals = np.zeros((3, _MOST_SPELLINGS))  # for each spelling: rows, rows with weight, weight
        self.has_too_many = False

    def add(self, cells: TableCells, weight: Doubles) -> None:
        kind = cells.columns[self.source].type
        is_declared = cells.reading.types.get(self.name) == "category"
        self.is_declared_labels = is_declared or is_categorical(kind)
        self.is_typed_by_people = cells.reading.format is not None and not is_declared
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
            for total, amounts in zip(
                self.totals, np.array([np.ones(len(weight)), weight > 0, weight]), strict=True
            ):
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
        except ValidationError as error:
            reasons = (str(problem["ctx"]["error"]) for problem in error.errors())
            held = "classes" if is_labels else "numbers"
            raise DataError(f"The target {shown(self.name)} holds {held}, and {' '.join(reasons)}") from None

    def _holds_labels(self) -> bool:
        if self.is_declared_labels:
            return True
        if self.words:
            if self.words < self.numbers and len(self.distinct) > MOST_WHOLE_CLASSES:
                raise DataError(
                    f"{self.first_word} is not a number, though most of the target is. Correct it or leave "
                    "it empty; or set scenario='classification' if the numbers are labels."
                )
            return True
        if self.is_whole and MOST_WHOLE_CLASSES < len(self.distinct) <= MOST_WHOLE_IN_DOUBT:
            raise DataError(
                f"The target {shown(self.name)} has {len(self.distinct)} distinct whole numbers, which "
                "could be classes or amounts. Set scenario to 'classification' or 'regression'."
            )
        return self._may_be_whole_classes()

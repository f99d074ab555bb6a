"""Running summaries of the feature columns, the same wherever the batches are cut."""

from dataclasses import dataclass

import numpy as np
from pydantic import ValidationError

from cellsvm.core.arrays import Doubles, Flags, Ints
from cellsvm.errors import DataError
from cellsvm.features.values import RawValues, TableValues
from cellsvm.table.columns import is_categorical, is_numeric, pooled_array
from cellsvm.table.spelling import category_of, shown
from cellsvm_schema.config import REGRESSORS, Config

MAX_CATEGORIES = 20_000
_LONGEST_SPELLING = 100


@dataclass(frozen=True)
class NumberTally:
    """For each column: its range, and how many cells are numbers, gaps and words."""

    sources: list[int]
    rows: int
    low: Doubles
    high: Doubles
    not_numbers: Ints
    words: Ints
    is_binary: Flags
    first_word: dict[int, str]
    first_infinity: dict[int, str]

    @classmethod
    def of(cls, raw: RawValues, sources: list[int]) -> tuple["NumberTally", Doubles]:
        """Also the numbers, [columns, rows], with NaN for gaps and words."""
        block, first_word, first_infinity = pooled_array(len(sources), len(raw)), {}, {}
        not_numbers, words = np.zeros((2, len(sources)), np.int64)
        for at, source in enumerate(sources):
            block[at], rows = raw.parsed(source)
            if len(rows):
                words[at], first_word[at] = len(rows), raw.place(rows[0], source)
        low, high = block.min(axis=1, initial=np.inf), block.max(axis=1, initial=-np.inf)
        for at in np.flatnonzero(~(np.isfinite(low) & np.isfinite(high))).tolist():
            values = block[at]
            not_numbers[at] = np.isnan(values).sum()
            low[at] = np.fmin.reduce(values, initial=np.inf)
            high[at] = np.fmax.reduce(values, initial=-np.inf)
            if (is_infinite := np.isinf(values)).any():
                first_infinity[at] = raw.place(int(is_infinite.argmax()), sources[at])
        is_binary = (low > high) | (((low == 0) | (low == 1)) & ((high == 0) | (high == 1)))
        for at in np.flatnonzero(is_binary & (low < high)).tolist():
            is_binary[at] = not ((block[at] > 0) & (block[at] < 1)).any()
        tally = cls(sources, len(raw), low, high, not_numbers, words, is_binary, first_word, first_infinity)
        return tally, block

    def then(self, later: "NumberTally") -> "NumberTally":
        return NumberTally(
            self.sources,
            self.rows + later.rows,
            np.minimum(self.low, later.low),
            np.maximum(self.high, later.high),
            self.not_numbers + later.not_numbers,
            self.words + later.words,
            self.is_binary & later.is_binary,
            later.first_word | self.first_word,
            later.first_infinity | self.first_infinity,
        )


class WordTally:
    """The rows of a column's gaps, and of its first MAX_CATEGORIES distinct texts.

    Weights do not count. They often follow the class, so a rare text's weight would betray its label.
    """

    def __init__(self, source: int) -> None:
        self.source = source
        self.slots = {"": 0}
        self.spellings: dict[str, str] = {}  # how each short text was first written
        self._rows = np.zeros(2, np.int64)  # the last slot is for the texts that came too late

    def add(self, raw: RawValues) -> None:
        texts, known = raw.texts(self.source), len(self.slots)
        slots = np.array([self._slot(text) for text in texts.distinct])[texts.codes]
        self._rows = np.insert(self._rows, [known] * (len(self.slots) - known), 0)
        np.add.at(self._rows, slots, 1)

    def _slot(self, text: str) -> int:
        key = category_of(text)
        if len(self.slots) > MAX_CATEGORIES:
            return self.slots.get(key, -1)
        if key not in self.slots and len(text) <= _LONGEST_SPELLING:
            self.spellings[key] = text.strip()
        return self.slots.setdefault(key, len(self.slots))

    @property
    def gaps(self) -> int:
        return int(self._rows[0])

    @property
    def counts(self) -> dict[str, int]:
        """Rows by text, gaps apart."""
        return {key: int(count) for key, count in zip(self.slots, self._rows, strict=False) if key}

    @property
    def shares(self) -> dict[str, float]:
        """Each text's share of the rows, largest first. The empty text is the gaps."""
        shares = zip(self.slots, (self._rows / self._rows.sum()).tolist(), strict=False)
        return dict(sorted((pair for pair in shares if pair[1]), key=lambda pair: (-pair[1], pair[0])))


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
        self.extremes: dict[float, int] = {}  # the least and the greatest number, with a row of each
        self.spellings: dict[str, int] = {}
        self.totals = np.zeros((3, _MOST_SPELLINGS))  # for each spelling: rows, rows with weight, weight
        self.has_too_many = False

    def add(self, raw: TableValues, weight: Doubles) -> None:
        kind = raw.columns[self.source].type
        is_declared = raw.reading.types.get(self.name) == "category"
        self.is_declared_labels = is_declared or is_categorical(kind)
        self.is_typed_by_people = raw.reading.format is not None and not is_declared
        values, words = raw.parsed(self.source)
        if len(words) and not self.words:
            self.first_word = raw.place(words[0], self.source)
        if (is_infinite := np.isinf(values)).any() and not self.first_infinity:
            self.first_infinity = raw.place(int(is_infinite.argmax()), self.source)
        is_number = ~np.isnan(values)
        weighted = values[is_number & (weight > 0)]
        if len(weighted):
            ends = (weighted.min(), weighted.max())
            seen = {
                float(end): int(raw.row_numbers[(values == end).argmax()]) for end in ends
            } | self.extremes
            self.extremes = {end: seen[end] for end in (min(seen), max(seen))}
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
            self._add_labels(raw, weight)

    def _may_be_whole_classes(self) -> bool:
        return self.is_whole and len(self.distinct) <= MOST_WHOLE_CLASSES

    def _add_labels(self, raw: TableValues, weight: Doubles) -> None:
        texts = raw.texts(self.source)
        slots = np.array([self.spellings.setdefault(text, len(self.spellings)) for text in texts.distinct])
        self.has_too_many = len(self.spellings) > _MOST_SPELLINGS
        if not self.has_too_many:
            each_row = np.array([np.ones(len(weight)), weight > 0, weight])
            for total, amounts in zip(self.totals, each_row, strict=True):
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

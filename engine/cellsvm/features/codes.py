"""How a column of words becomes features. Each code writes `width` features from one input."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from cellsvm.core.arrays import Floats, Ints
from cellsvm.features.values import RawValues
from cellsvm.table.columns import NO_ROWS
from cellsvm.table.spelling import category_of, number_of, text_of
from cellsvm_schema.reading import DateOrder, DecimalMark

DAY = 86_400.0
CYCLES = {"time of day": DAY, "day of the week": 7 * DAY, "time of year": 365.2425 * DAY}


class FeatureKind(IntEnum):
    MEASURE = 0  # a number, a rank, a part of a date or a text's score
    GAP_FLAG = 1
    STAND_IN = 2  # for a category, where only distances count: an indicator, a frequency or a target mean
    CATEGORY_NUMBER = 3  # from 0, commonest first; -1 for a category that training did not meet twice


@dataclass(frozen=True)
class Categories:
    """Each category's features are a row of `table`; its last row serves every other text."""

    source: int
    rows: dict[str, int]  # every category that training met
    table: Floats
    indicators: int  # how many of the first features are 0 or 1
    # Target means follow the table's features. [k] was fitted without fold k's rows, and [-1] on all rows.
    means: Floats | None = None
    role: FeatureKind = FeatureKind.STAND_IN
    by_value: bool = False  # whether 1.0 finds the category 1
    warns: bool = True  # of an unseen category
    kind: Literal["categories"] = "categories"

    @cached_property
    def features(self) -> Floats:
        return self.table if self.means is None else np.hstack([self.table, self.means[-1]])

    @property
    def is_indicator(self) -> list[bool]:
        return [position < self.indicators for position in range(self.features.shape[1])]

    @property
    def kinds(self) -> list[FeatureKind]:
        return [self.role] * self.features.shape[1]

    @cached_property
    def _rows_by_value(self) -> dict[str, int | None]:
        """None stands where categories such as 2.1 and 2.10 share a value."""
        rows: dict[str, int | None] = {}
        for key, row in self.rows.items() if self.by_value else ():
            if (value := number_of(key, ".")) is not None and (value == value or not key):
                rows[text_of(value)] = row if rows.get(text_of(value), row) == row else None
        return rows

    def find(self, category: str, decimal: DecimalMark = ".") -> tuple[int, bool]:
        """Its row of `table`, and whether to warn that it is unseen. A gap is not a category."""
        row = self.rows.get(category)
        if row is None and self._rows_by_value and (value := number_of(category, decimal)) is not None:
            row = self._rows_by_value.get(text_of(value))
        return (len(self.table) - 1, self.warns and bool(category)) if row is None else (row, False)

    def look_up(self, raw: RawValues) -> tuple[Ints, Ints]:
        """Each cell's row of `table`, and the positions of the cells that hold an unseen category."""
        categories, codes = raw.categories(self.source)
        found = np.array([self.find(key, raw.reading.decimal) for key in categories], np.int64).reshape(-1, 2)
        return found[codes, 0], np.flatnonzero(found[codes, 1]) if found[:, 1].any() else NO_ROWS

    def rows_of(self, raw: RawValues) -> Ints:
        return self.look_up(raw)[0]


@dataclass(frozen=True)
class Dates:
    """Days since `origin`, a sine and a cosine for each cycle, and a flag if training had gaps."""

    source: int
    order: DateOrder | None
    origin: float  # the median, so it also fills gaps
    periods: list[float]
    flags_gaps: bool
    kind: Literal["dates"] = "dates"

    @property
    def is_indicator(self) -> list[bool]:
        return [False] * (1 + 2 * len(self.periods)) + [True] * self.flags_gaps

    @property
    def kinds(self) -> list[FeatureKind]:
        return [FeatureKind.GAP_FLAG if is_flag else FeatureKind.MEASURE for is_flag in self.is_indicator]

    def encode(self, raw: RawValues) -> Floats:
        seconds = raw.seconds(self.source, self.order)
        is_gap = np.isnan(seconds)
        seconds[is_gap] = self.origin
        angles = seconds[:, None] * (2 * np.pi / np.array(self.periods))
        parts = [(seconds - self.origin) / DAY, np.sin(angles), np.cos(angles)] + [is_gap] * self.flags_gaps
        return np.column_stack(parts).astype(np.float32)


@dataclass(frozen=True)
class TextSize:
    """The logarithms of a text's counts of characters, words and digits."""

    source: int
    kind: Literal["text_size"] = "text_size"

    @property
    def is_indicator(self) -> list[bool]:
        return [False] * 3

    @property
    def kinds(self) -> list[FeatureKind]:
        return [FeatureKind.MEASURE] * 3

    def encode(self, raw: RawValues) -> Floats:
        texts = raw.texts(self.source)
        counts = [
            (len(text), len(text.split()), sum(map(str.isdigit, text)))
            for text in map(category_of, texts.distinct)
        ]
        sizes: Floats = np.log1p(np.array(counts, np.float32).reshape(-1, 3))[texts.codes]
        return sizes


Code = Annotated[Categories | Dates | TextSize, Field(discriminator="kind")]

"""How a column of words becomes features. Each code writes `width` features from one input."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from cellsvm.core.arrays import Floats, Ints
from cellsvm.features.values import RawValues
from cellsvm.table.columns import NO_ROWS
from cellsvm.table.spelling import category_of
from cellsvm_schema.reading import DateOrder

DAY = 86_400.0
CYCLES = {"time of day": DAY, "day of the week": 7 * DAY, "time of year": 365.2425 * DAY}


@dataclass(frozen=True)
class Categories:
    """Each category's features are a row of `table`; its last row serves every other text."""

    source: int
    rows: dict[str, int]  # every category that training met
    table: Floats
    indicators: int  # how many of the first features are 0 or 1
    # Target means follow the table's features. [k] was fitted without fold k's rows, and [-1] on all rows.
    means: Floats | None = None
    kind: Literal["categories"] = "categories"

    @cached_property
    def features(self) -> Floats:
        return self.table if self.means is None else np.hstack([self.table, self.means[-1]])

    @property
    def is_indicator(self) -> list[bool]:
        return [position < self.indicators for position in range(self.features.shape[1])]

    def row_of(self, category: str) -> int:
        return self.rows.get(category, len(self.table) - 1)

    def is_unseen(self, category: str) -> bool:
        """A gap is not a category."""
        return bool(category) and category not in self.rows

    def look_up(self, raw: RawValues) -> tuple[Ints, Ints]:
        """Each cell's row of `table`, and the positions of the cells that hold an unseen category."""
        texts = raw.texts(self.source)
        categories = list(map(category_of, texts.distinct))
        is_unseen = list(map(self.is_unseen, categories))
        unseen = np.flatnonzero(np.array(is_unseen)[texts.codes]) if any(is_unseen) else NO_ROWS
        return np.array(list(map(self.row_of, categories)), np.int64)[texts.codes], unseen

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

    def encode(self, raw: RawValues) -> Floats:
        texts = raw.texts(self.source)
        counts = [
            (len(text), len(text.split()), sum(map(str.isdigit, text)))
            for text in map(category_of, texts.distinct)
        ]
        sizes: Floats = np.log1p(np.array(counts, np.float32).reshape(-1, 3))[texts.codes]
        return sizes


Code = Annotated[Categories | Dates | TextSize, Field(discriminator="kind")]

"""How a column of words becomes features. Each code writes features from one input.

Its `encode` gives them, and the rows that hold an unseen category.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from itertools import islice, pairwise
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from cellsvm.core.arrays import Doubles, Floats, Hashes, Ints
from cellsvm.core.hashing import mix
from cellsvm.features.amounts import MAGNITUDES, PLAIN, amount_of
from cellsvm.features.ngrams import LONGEST_TEXT, WORD, ngrams, weighted_sums
from cellsvm.features.numbers import LARGEST_FEATURE
from cellsvm.features.values import RawValues
from cellsvm.solvers.cpu.keys import Numbering
from cellsvm.table.columns import NO_ROWS
from cellsvm.table.dates import DAY, NO_ZONE, OFFSET
from cellsvm.table.spelling import Respelling
from cellsvm_schema.reading import DateOrder, DecimalMark

SHOWN_CATEGORIES = 50
TEXT_FOLDS = 7  # with the fit on all rows, they fill the solver's lanes
_TEXTS_AT_ONCE = 1024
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
    spellings: dict[str, str] = field(default_factory=dict)  # of the first categories, as they were written
    kind: Literal["categories"] = "categories"

    @property
    def first(self) -> list[str]:
        """The categories to show to people."""
        return list(islice(filter(None, self.rows), SHOWN_CATEGORIES))

    def as_written(self, category: str) -> str:
        return self.spellings.get(category, category)

    @cached_property
    def features(self) -> Floats:
        return self.table if self.means is None else np.hstack([self.table, self.means[-1]])

    @property
    def is_indicator(self) -> list[bool]:
        return [position < self.indicators for position in range(self.features.shape[1])]

    @cached_property
    def _respelling(self) -> Respelling:
        return Respelling(self.rows if self.by_value else ())

    def find(self, category: str, decimal: DecimalMark = ".") -> tuple[int, bool]:
        """Its row of `table`, and whether to warn that it is unseen. A gap is not a category."""
        row = self.rows.get(category)
        if row is None and (meant := self._respelling.find(category, decimal)) is not None:
            row = self.rows[meant]
        return (len(self.table) - 1, self.warns and bool(category)) if row is None else (row, False)

    def look_up(self, raw: RawValues) -> tuple[Ints, Ints]:
        """Each cell's row of `table`, and the positions of the cells that hold an unseen category."""
        categories, codes = raw.categories(self.source)
        found = np.array([self.find(key, raw.reading.decimal) for key in categories], np.int64).reshape(-1, 2)
        return found[codes, 0], np.flatnonzero(found[codes, 1]) if found[:, 1].any() else NO_ROWS

    def encode(self, raw: RawValues) -> tuple[Floats, Ints]:
        rows, unseen = self.look_up(raw)
        return self.features.take(rows, axis=0), unseen


@dataclass(frozen=True)
class Dates:
    """Days since `origin`, a sine and a cosine for each cycle, and a flag if training had gaps."""

    source: int
    order: DateOrder | None
    origin: float  # the median, so it also fills gaps
    periods: list[float]
    flags_gaps: bool
    unit: float | None = None  # in seconds, if training had numbers
    takes_words: bool = False  # as gaps, since training had some
    had_offsets: bool | None = None  # from UTC, in all of training's times of day or in none
    kind: Literal["dates"] = "dates"

    @property
    def is_indicator(self) -> list[bool]:
        return [False] * (1 + 2 * len(self.periods)) + [True] * self.flags_gaps

    def encode(self, raw: RawValues) -> tuple[Floats, Ints]:
        how = self.source, self.order, self.unit
        seconds = raw.moments(*how).values if self.takes_words else raw.seconds(*how)
        if self.had_offsets is not None:
            self._refuse_other_zones(raw)
        is_gap = np.isnan(seconds)
        seconds[is_gap] = self.origin
        angles = seconds[:, None] * (2 * np.pi / np.array(self.periods))
        parts = [(seconds - self.origin) / DAY, np.sin(angles), np.cos(angles)] + [is_gap] * self.flags_gaps
        return np.column_stack(parts).clip(-LARGEST_FEATURE, LARGEST_FEATURE).astype(np.float32), NO_ROWS

    def _refuse_other_zones(self, raw: RawValues) -> None:
        if len(rows := raw.matching(self.source, NO_ZONE if self.had_offsets else OFFSET)):
            reason = (
                "has no time zone, but training's times had one. Add it, as in 2024-12-31T14:30-05:00"
                if self.had_offsets
                else "has a time zone, but training's times had none. Give it by their clock, with no zone"
            )
            raw.refuse(rows[0], self.source, reason)


@dataclass(frozen=True)
class Amounts:
    """The number in a cell, and an indicator for each of the cells' rarer forms: see amounts.py."""

    source: int
    forms: dict[str, int]  # all that training met, with their indicators' positions; 0 is for none
    decimal: DecimalMark | None  # if it was not the training file's
    median: float  # it fills gaps and words, and is subtracted
    factor: float
    is_open: bool  # whether training met so many words that a new one is no mistake
    kind: Literal["amounts"] = "amounts"

    @cached_property
    def is_indicator(self) -> list[bool]:
        return [False] + [True] * max(self.forms.values())

    @cached_property
    def scales(self) -> dict[str, float]:
        """An M is a million only beside a K or the like."""
        known = [form for form in self.forms if PLAIN in form]
        return MAGNITUDES if len(known) > 1 and MAGNITUDES.keys() >= set(known) else {}

    def read(self, raw: RawValues) -> tuple[Doubles, list[str], Ints]:
        """Each row's number; the distinct texts' forms, and each row's position among them."""
        categories, codes = raw.categories(self.source)
        amounts = [amount_of(key, self.decimal or raw.reading.decimal) for key in categories]
        values = np.array([value * self.scales.get(form, 1) for value, form in amounts])[codes]
        return values, [form for _, form in amounts], codes

    def encode(self, raw: RawValues) -> tuple[Floats, Ints]:
        values, forms, codes = self.read(raw)
        raw.refuse_infinite(values[:, None], [self.source])
        usual = ("", PLAIN, *self.scales)
        places = np.array([self.forms.get(form, 0 if form in usual else -1) for form in forms], int)[codes]
        if len(unseen := np.flatnonzero(places < 0)) and not self.is_open:
            reason = "is not a number in a form that training met. Correct it, or leave it empty for a gap"
            raw.refuse(unseen[0], self.source, reason)
        values[unseen] = np.nan
        features = np.eye(len(self.is_indicator), dtype=np.float32)[places]
        moved = np.nan_to_num(values - self.median) * self.factor
        features[:, 0] = moved.clip(-LARGEST_FEATURE, LARGEST_FEATURE)
        return features, unseen


@dataclass(frozen=True)
class TextSize:
    """The logarithms of a text's counts of characters, words and digits."""

    source: int
    kind: Literal["text_size"] = "text_size"

    @property
    def is_indicator(self) -> list[bool]:
        return [False] * 3

    def encode(self, raw: RawValues) -> tuple[Floats, Ints]:
        texts, codes = raw.categories(self.source)
        counts = [(len(text), len(text.split()), sum(map(str.isdigit, text))) for text in texts]
        return np.log1p(np.array(counts, np.float32).reshape(-1, 3))[codes], NO_ROWS


def text_fold(group: Hashes) -> Ints:
    return (mix(group) % np.uint64(TEXT_FOLDS)).astype(np.int64)


@dataclass(frozen=True)
class TextScores:
    """A linear model's scores on a text's n-grams, each counted by its rarity, and scaled to length 1."""

    source: int
    has_runs: bool
    keys: Ints
    rarity: Floats  # of each key, and then of any other
    weights: Floats  # [keys, outputs]
    classes: Ints | None  # of the outputs; None for the one output of a numeric target
    fold_weights: Floats | None = None  # [k] was fitted without fold k's rows. Only training keeps them
    # A category that training met keeps its held-out scores. Its own rows speak through its number instead,
    # and a score that differed between its rows would tell the members their targets.
    categories: dict[str, list[float]] = field(default_factory=dict)
    kind: Literal["text_scores"] = "text_scores"

    @property
    def is_indicator(self) -> list[bool]:
        return [False] * self.weights.shape[1]

    def encode(self, raw: RawValues) -> tuple[Floats, Ints]:
        texts, codes = raw.categories(self.source)
        if not self.categories:
            return self.scores(texts, self.weights)[codes], NO_ROWS
        new = [text for text in texts if text not in self.categories]
        found = dict(zip(new, self.scores(new, self.weights).tolist(), strict=True)) if new else {}
        scores = np.array([self.categories.get(text) or found[text] for text in texts], np.float32)
        return scores.reshape(-1, self.weights.shape[1])[codes], NO_ROWS

    def held_out(self, raw: RawValues, folds: Ints) -> Floats:
        """Each row's scores from the fit that left its fold out."""
        if self.fold_weights is None:
            return self.encode(raw)[0]
        texts, codes = raw.categories(self.source)
        scores = np.empty((len(raw), self.weights.shape[1]), np.float32)
        for fold, weights in enumerate(self.fold_weights):
            own, position = np.unique(codes[folds == fold], return_inverse=True)
            scores[folds == fold] = self.scores([texts[code] for code in own.tolist()], weights)[position]
        return scores

    def scores(self, texts: list[str], weights: Floats, is_unit: bool = True) -> Floats:
        if len(texts) > _TEXTS_AT_ONCE:
            cuts = range(0, len(texts), _TEXTS_AT_ONCE)
            return np.concatenate([self.scores(texts[at : at + cuts.step], weights, is_unit) for at in cuts])
        starts, keys = ngrams(texts, self.has_runs)
        return weighted_sums(starts, self._numbering.find(keys), self.rarity, weights, is_unit)

    def directions(self, positions: Ints) -> Doubles:
        """[outputs, positions]: how the scores speak for each class; with none, for higher (0) or lower (1).

        A class with no score of its own has what speaks against the others.
        """
        is_own = (np.zeros(1) if self.classes is None else self.classes)[:, None] == positions
        return np.where(is_own.any(axis=0), is_own, -1.0)

    def pulls(self, phrases: list[str], position: int) -> Doubles:
        return self.scores(phrases, self.weights, is_unit=False) @ self.directions(np.array([position]))[:, 0]

    def words_in(self, text: str, position: int, count: int) -> dict[str, float]:
        """The text's own words and pairs that pull hardest. A pair has only what its words lack alone."""
        words = list(WORD.finditer(text[:LONGEST_TEXT]))
        pairs = {text[one.start() : two.end()]: (one[0], two[0]) for one, two in pairwise(words)}
        phrases = list(dict.fromkeys([*(word[0] for word in words), *pairs]))
        whole = dict(zip(phrases, self.pulls(phrases, position).tolist(), strict=True))
        own = {
            phrase: pull - sum(whole[word] for word in pairs.get(phrase, ()))
            for phrase, pull in whole.items()
        }
        hardest = sorted(own, key=lambda phrase: -abs(own[phrase]))[:count]
        return {phrase: own[phrase] for phrase in hardest if abs(own[phrase]) > 1e-6}

    @cached_property
    def _numbering(self) -> Numbering:
        return Numbering.of(np.array(self.keys))[0]


Code = Annotated[Categories | Dates | Amounts | TextSize | TextScores, Field(discriminator="kind")]

"""From the tallies and the sample to the code of every feature column."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from cellsvm.core.arrays import Doubles, Flags, Ints
from cellsvm.errors import DataError
from cellsvm.features.amounts import amounts_mark
from cellsvm.features.categories import (
    MAX_ONE_HOT,
    acts_as_codes,
    code_categories,
    code_with_novelty,
    may_be_codes,
    number_categories,
    one_hot_bound,
    rank_categories,
)
from cellsvm.features.choices import Sample, code_amounts, code_dates, is_row_id
from cellsvm.features.codes import Categories, Code, FeatureKind, TextScores, TextSize
from cellsvm.features.numbers import Numbers, refuse_unfit, shift_and_factor
from cellsvm.features.tallies import NumberTally, WordTally
from cellsvm.table.dates import EITHER_ORDER, shown_order
from cellsvm.table.kinds import KIND_OF_TYPE, MOSTLY, kind_of_words, share_of_dates
from cellsvm.table.names import listed
from cellsvm.table.spelling import shown, text_of
from cellsvm_schema.reading import ColumnKind, InputColumn

_CONSTANT = "Unused: it has the same value in every row."
_EMPTY = "Unused: it is empty in every row."
_IDS = "Unused: it names the rows, with a different value in almost every one."
_FREE_TEXT = "Unused: it is free text, and was not found to say anything of the target."
_MOST_REASONS = 5
_TEXTS_JUDGED = 200
_USUAL_SHARE = 0.1  # of the rows; what is so common deserves no warning


class Fitting:
    """`at` is a column's position among the inputs, and `source` its position in the table."""

    def __init__(
        self, tally: NumberTally, words: dict[int, WordTally], sample: Sample, seeks_novelty: bool
    ) -> None:
        self.tally, self.words, self.sample = tally, words, sample
        self.seeks_novelty = seeks_novelty  # then a value never seen is the very thing to notice
        raw = sample.pieces[0].raw
        self.reading = raw.reading
        self.names = [raw.names[source] for source in tally.sources]
        self.described: dict[int, InputColumn] = {}
        self.codes: list[Code] = []
        self.numeric: list[int] = []
        self.coded_numbers: set[int] = set()
        self.amounts: dict[int, Doubles] = {}  # the sample's
        self.stray_words: list[str] = []

    @property
    def inputs(self) -> list[InputColumn]:
        return [self.described[at] for at in range(len(self.names))]

    @property
    def warnings(self) -> list[str]:
        left_out = [column.name for column in self.inputs if column.treatment in (_IDS, _FREE_TEXT)]
        warning = f"Left out as ids or idle text: {listed(left_out)}. To use one, name its kind in types."
        return self.stray_words + [warning] * bool(left_out)

    def choose(self, means: int, time: int | None, has_target: bool) -> None:
        """Give each column its code, a place in `numeric`, or the reason why it has neither."""
        for at in range(len(self.names)):
            if at not in self.words:
                self._choose_for_numbers(at, is_time=self.tally.sources[at] == time)
        kinds = {at: self._kind_of(at) for at in self.words}
        bound = one_hot_bound(sum(kind == "category" for kind in kinds.values()))
        for at, kind in kinds.items():
            self._choose_for_words(at, kind, bound, means)
        if not self.numeric and not self.codes and not (has_target and self.texts):
            self.use_last_resorts()

    @property
    def texts(self) -> list[int]:
        """The columns that may be worth reading word by word: not those that differ only in a number."""
        compact = {
            code.source for code in self.codes if isinstance(code, Categories) and code.means is not None
        }
        return [
            at
            for at, words in self.words.items()
            if (kind := self.described[at].kind) in ("text", "id")
            or (at in compact and kind == "category" and not self.sample.is_categorical(words.source))
            if len({re.sub(r"\d+", "", key) for key in islice(words.counts, _TEXTS_JUDGED)}) > 1
        ]

    def add_text_scores(self, code: TextScores) -> None:
        column = self.described[code.source]
        treatment = "A linear model scores its words and n-grams, cross-fitted in training."
        if column.used:
            self._use(column.kind, code, f"{column.treatment} {treatment}")
        else:
            self._use("text", code, treatment)
        self.codes.sort(key=lambda code: getattr(code, "role", None) == FeatureKind.CATEGORY_NUMBER)

    def add_category_numbers(self, targets: Doubles) -> None:
        """For every category column, and for whole numbers that act as codes. It must come last."""
        sources = [code.source for code in self.codes if isinstance(code, Categories)]
        sources += [at for at, values in self.amounts.items() if acts_as_codes(values, targets)]
        counts = {at: {"": self.words[at].gaps, **self.words[at].counts} for at in sources}
        whole = [at for at in self.numeric if may_be_codes(self.sample.numbers(at))]
        coded = [at for at in whole if acts_as_codes(self.sample.numbers(at), targets)]
        # In a table of codes, one that shows nothing alone often does in a pair.
        self.coded_numbers = set(whole if len(coded) > MOSTLY * len(whole) else coded)
        for at in sorted(self.coded_numbers):
            distinct, sizes = np.unique(self.sample.numbers(at), return_counts=True)
            counts[at] = dict(zip(map(text_of, distinct.tolist()), sizes.tolist(), strict=True))
        for code in self.codes:
            if isinstance(code, Categories) and code.means is not None and not code.means.size:
                column = self.described[code.source]
                treatment = column.treatment.replace("by their frequency", "by an effect each")
                self._describe(code.source, column.kind, treatment)
        self.codes += [number_categories(at, own) for at, own in counts.items()]

    def _describe(self, at: int, kind: ColumnKind, treatment: str, *, used: bool = True) -> None:
        self.described[at] = InputColumn(name=self.names[at], kind=kind, treatment=treatment, used=used)

    def _use(self, kind: ColumnKind, code: Code, treatment: str) -> None:
        if isinstance(code, Categories):
            words = self.words[code.source]
            written, known = words.spellings, words.gaps + sum(n for n in words.counts.values() if n > 1)
            spellings = {key: written[key] for key in code.first if written.get(key, key) != key}
            # Rows of categories that were met once foretell the share of unseen ones (Good, 1953).
            is_open = self.tally.rows - known > max(_USUAL_SHARE * self.tally.rows, MAX_ONE_HOT)
            code = replace(code, by_value=True, spellings=spellings, warns=code.warns and not is_open)
        self.codes.append(code)
        self._describe(code.source, kind, treatment)

    def _choose_for_numbers(self, at: int, is_time: bool) -> None:
        tally = self.tally
        if at in tally.first_infinity:
            raise DataError(
                f"{tally.first_infinity[at]} is infinite. Give a finite number, or leave it empty."
            )
        if tally.low[at] > tally.high[at]:
            self._describe(at, "empty", _EMPTY, used=False)
        elif tally.low[at] == tally.high[at] and not tally.not_numbers[at] and not self.seeks_novelty:
            self._describe(at, "number", _CONSTANT, used=False)
        elif not is_time and is_row_id(self.names[at], tally.sources[at], at, self.sample, self.reading):
            self._describe(at, "id", _IDS, used=False)
        else:
            self.numeric.append(at)

    def _kind_of(self, at: int) -> ColumnKind:
        name, tally = self.names[at], self.tally
        if name in self.reading.types:
            return KIND_OF_TYPE[self.reading.types[name]]
        if self.sample.holds_numbered_days(tally.sources[at]):
            return "date"
        kind = kind_of_words(self.words[at].counts)
        if kind == "date" or at not in tally.first_word or self.sample.is_categorical(tally.sources[at]):
            return kind
        return "number" if amounts_mark(self.words[at].counts, self.reading.decimal) else kind

    def _choose_for_words(self, at: int, kind: ColumnKind, bound: int, means: int) -> None:
        words = self.words[at]
        shares = words.shares
        is_short_list = len(shares) <= bound and (len(shares) == 1 or kind in ("category", "boolean"))
        if list(shares) == [""]:
            self._describe(at, "empty", _EMPTY, used=False)
        elif self.seeks_novelty and is_short_list:
            self._use(kind, *code_with_novelty(at, shares))
        elif len(shares) == 1:
            self._describe(at, kind, _CONSTANT, used=False)
        elif kind == "number":
            self._choose_for_amounts(at, bound, means)
        elif kind == "date" or self._is_mostly_dates(at):
            self._choose_for_dates(at, bound, means)
        elif kind == "text" and self.names[at] in self.reading.types:
            self._summarise(at)
        elif kind in ("id", "text"):
            self._describe(at, kind, _IDS if kind == "id" else _FREE_TEXT, used=False)
        else:
            code, treatment = code_categories(at, shares, bound, means)
            if self.tally.words[at] and self.tally.not_numbers[at] < self.tally.rows:
                treatment = f"It mixes numbers and words, so all are categories. {treatment}"
                is_declared = self.names[at] in self.reading.types or self.sample.is_categorical(words.source)
                if not is_declared and self.tally.words[at] < self.tally.rows - self.tally.not_numbers[at]:
                    self._note_word(self.tally.first_word[at], "number")
            self._use(kind, code, treatment)
            if len(levels := self.sample.levels(words.source)) > 2:
                self._use(kind, rank_categories(at, levels), f"{treatment} Its order is a number too.")

    def _choose_for_amounts(self, at: int, bound: int, means: int) -> None:
        words, decimal = self.words[at], self.reading.decimal
        mark = amounts_mark(words.counts, decimal) or decimal
        code, self.amounts[at], place = code_amounts(at, words.source, mark, self.sample)
        if np.isnan(self.amounts[at]).all():  # the column was declared to hold numbers
            raise DataError(f"{place} is not a number. Correct it, or leave it empty.")
        treatment = "A number, read apart from its unit or from the words beside it, which are flagged."
        self._use("number", code, treatment)
        if place:
            self._note_word(place, "number")
        if code.is_open:
            self._add_categories(at, "number", bound, means)

    def _is_mostly_dates(self, at: int) -> bool:
        """Not where it would take another guess, at the order of day and month."""
        counts = self.words[at].counts
        if self.names[at] in self.reading.types or share_of_dates(counts) <= 1 / 2:
            return False
        return bool(shown_order(counts)) or not any(map(EITHER_ORDER.match, counts))

    def _choose_for_dates(self, at: int, bound: int, means: int) -> None:
        code, treatment, place = code_dates(at, self.words[at], self.sample)
        if place and self.names[at] in self.reading.types:
            raise DataError(f"{place} is not a date. Correct it, or leave it empty.")
        treatment = "It mixes dates and words. " * bool(place) + treatment
        self._use("category" if place else "date", code, treatment)
        if place:
            self._note_word(place, "date")
            self._add_categories(at, "category", bound, means)

    def _add_categories(self, at: int, kind: ColumnKind, bound: int, means: int) -> None:
        """A second reading, if the values recur."""
        if kind_of_words(self.words[at].counts) == "category":
            code, treatment = code_categories(at, self.words[at].shares, bound, means)
            self._use(kind, replace(code, warns=False), f"{self.described[at].treatment} Also: {treatment}")

    def _note_word(self, place: str, others: str) -> None:
        self.stray_words.append(
            f"{place} is not a {others} like most of the column's values. Such cells are taken as "
            "categories. If they are mistakes, correct them or leave them empty."
        )

    def _summarise(self, at: int) -> None:
        treatment = "Free text, summarised by its counts of characters, words and digits."
        self._use("text", TextSize(at), treatment)

    def use_last_resorts(self, has_numbers_left: bool = True) -> None:
        """Counters and free text are better than nothing."""
        for at, column in enumerate(self.inputs):
            if column.treatment == _IDS and at not in self.words and has_numbers_left:
                self.numeric.append(at)
            elif column.treatment == _FREE_TEXT:
                self._summarise(at)
        if not self.numeric and not self.codes:
            reasons = " ".join(
                f"{shown(column.name)}: {column.treatment}" for column in self.inputs[:_MOST_REASONS]
            )
            few = "There is only 1 sample, so nothing varies. " * (self.tally.rows == 1)
            raise DataError(
                f"There is no usable feature. {few}{reasons} Add a column whose values vary and recur."
            )

    def fit_numbers(self, may_move: bool) -> Numbers:
        tally, numeric = self.tally, self.numeric
        low, high = tally.low[numeric], tally.high[numeric]
        quarts = self.sample.take_quartiles(numeric)
        quarts = np.where(np.isnan(quarts), low / 2 + high / 2, quarts)  # the sample met only gaps
        fill = np.where(tally.is_binary[numeric], np.rint(quarts[1]), quarts[1])
        if may_move:
            shift, factor = shift_and_factor(quarts, low, high)
        else:
            refuse_unfit([self.names[at] for at in numeric], low, high)
            shift, factor = np.zeros(len(numeric)), np.ones(len(numeric))
        gaps = tally.not_numbers[numeric]
        moved = ((shift != 0) | (factor != 1)).tolist()
        for at, count, median, is_moved in zip(numeric, gaps.tolist(), fill.tolist(), moved, strict=True):
            filled = f"; {count:,} gaps are flagged, and filled with the median, {median:g}" if count else ""
            moving = ", moved into the range of float32" * is_moved
            coded = " Its values also act as codes, so each is a category too." * (at in self.coded_numbers)
            self._describe(at, "number", f"A number{moving}{filled}.{coded}")
        return Numbers(numeric, fill, shift, factor, np.flatnonzero(gaps))

    def feature_sources(self, numbers: Numbers) -> tuple[Ints, Flags]:
        """For each feature: its input, and whether it is an indicator."""
        flagged: Sequence[int] = [numbers.sources[position] for position in numbers.flagged]
        sources = [*numbers.sources, *flagged]
        is_indicator = [*self.tally.is_binary[numbers.sources].tolist(), *[True] * len(flagged)]
        for code in self.codes:
            sources += [code.source] * len(code.is_indicator)
            is_indicator += code.is_indicator
        return np.array(sources, np.int64), np.array(is_indicator, bool)

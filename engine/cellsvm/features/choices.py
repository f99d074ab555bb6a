"""Deciding what each feature column is, and how it is encoded or why it is left out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from cellsvm.core.arrays import Doubles, Ints
from cellsvm.errors import DataError
from cellsvm.features.batches import Piece
from cellsvm.features.codes import CYCLES, DAY, Dates
from cellsvm.features.numbers import quartiles
from cellsvm.features.tallies import MOST_WHOLE_CLASSES, WordTally
from cellsvm.table.columns import is_categorical
from cellsvm.table.dates import find_order, stated_order
from cellsvm.table.kinds import FEWEST_IDS, MOSTLY, are_numbered_days, may_be_numbered_days
from cellsvm.table.spelling import fold, number_of
from cellsvm_schema.reading import DateOrder, DecimalMark, Reading

_ID_NAME = re.compile(r"(.*[ _.-])?id|id[ _.-].*|idx|index|row[ _.]?(id|no|num|number)?|unnamed: 0|#")
_CAMEL_ID_NAME = re.compile(r".*[a-z]I[dD]")
_MEASURE_NAME = re.compile(
    r"[txn]\d*|.*(time|second|minute|hour|day|week|month|quarter|year|age|step|period)s?"
)
_FEWEST_COUNTED_ROWS = 30
_FEW_WORDS = 3
_RAREST_CODE = 0.02


@dataclass
class Sample:
    """The sampled rows, with the numbers that were read from their feature columns."""

    pieces: list[Piece] = field(default_factory=list)
    blocks: list[Doubles] = field(default_factory=list)  # [columns, rows] each

    @property
    def weight(self) -> Doubles:
        return np.concatenate([piece.weight for piece in self.pieces])

    def numbers(self, at: int) -> Doubles:
        return np.concatenate([block[at] for block in self.blocks])

    def targets(self, classes: Ints | None) -> Doubles:
        """[outputs, rows], standardised: whether a row has each of `classes`, or else its target's rank."""
        target = np.concatenate([piece.target for piece in self.pieces])
        if classes is None:
            ordered = np.sort(target)
            values = (ordered.searchsorted(target) + ordered.searchsorted(target, "right"))[None]
        else:
            values = target == classes[:, None]
        centred: Doubles = values - values.mean(axis=1, keepdims=True)
        centred /= np.maximum(centred.std(axis=1, keepdims=True), 1e-300)
        return centred

    def take_quartiles(self, columns: Sequence[int]) -> Doubles:
        """[3, columns]. This uses up the numbers, so that they can be sorted in place."""
        blocks, self.blocks, weight = self.blocks, [], self.weight
        if len(blocks) == 1:
            return quartiles(blocks[0], weight)[:, columns]
        each = [quartiles(np.concatenate([block[at] for block in blocks])[None], weight) for at in columns]
        return np.hstack([np.empty((3, 0)), *each])

    def is_categorical(self, source: int) -> bool:
        return is_categorical(self.pieces[0].raw.columns[source].type)

    def holds_words(self, source: int, has_words: bool) -> bool:
        """Whether the column is read as something other than numbers."""
        raw = self.pieces[0].raw
        if declared := raw.reading.types.get(raw.names[source]):
            return declared != "number"
        return has_words or self.is_categorical(source) or self.holds_numbered_days(source)

    def holds_numbered_days(self, source: int) -> bool:
        raw = self.pieces[0].raw
        if not may_be_numbered_days(raw.names[source], raw.columns[source]):
            return False
        parsed = [piece.raw.parsed(source) for piece in self.pieces]
        values = np.concatenate([each.values for each in parsed])
        return not any(len(each.words) for each in parsed) and are_numbered_days(raw.names[source], values)

    def date_order(self, words: WordTally) -> DateOrder | None:
        raw = self.pieces[0].raw
        name = raw.names[words.source]
        sampled = (text for piece in self.pieces for text in piece.raw.texts(words.source).distinct)
        others = raw.reading.date_orders.values()
        return stated_order(raw.reading, name) or find_order([*words.slots, *sampled], name, others)


def is_row_id(name: str, position: int, at: int, sample: Sample, reading: Reading) -> bool:
    """Whether a column only numbers the rows. Values alone cannot tell: 1, 2, 3 can be a dose."""
    is_named_id = _ID_NAME.fullmatch(fold(name)) or _CAMEL_ID_NAME.fullmatch(name)
    leads_a_file = position == 0 and reading.format is not None and not _MEASURE_NAME.fullmatch(fold(name))
    if name in reading.types or not (is_named_id or leads_a_file):
        return False
    values = sample.numbers(at)
    if len(values) < FEWEST_IDS or (values != np.rint(values)).any():
        return False
    # pandas and R write their index as a first column with no name.
    is_index = name == "c1" and reading.header and "c2" not in sample.pieces[0].raw.names
    if is_named_id or is_index:
        return len(np.unique(values)) > MOSTLY * len(values)
    start = values - np.concatenate([piece.raw.row_numbers for piece in sample.pieces])
    return len(values) >= _FEWEST_COUNTED_ROWS and start[0] in (0, 1) and bool((start == start[0]).all())


def refuse_stray_words(
    name: str, place: str, numbers: int, words: int, tally: WordTally, decimal: DecimalMark
) -> None:
    """A few words among many numbers are mistakes, unless the column is a short list such as 1, 2, 3+."""
    counts, filled = tally.counts, numbers + words
    if words > numbers:
        return
    values = [number_of(key, decimal) for key in counts]
    is_short_list = len(counts) <= min(MOST_WHOLE_CLASSES, filled / 2) and words > max(
        1, _RAREST_CODE * filled
    )
    are_codes = values.count(None) > _FEW_WORDS and numbers < MOSTLY * filled
    is_measured = any(value % 1 > 0 for value in values if value is not None)
    if is_short_list or len(counts) <= 2 or (are_codes and not is_measured):
        return
    raise DataError(
        f"{place} is not a number, though {numbers:,} of the column's {filled:,} values are. Correct it or "
        f'leave it empty; or, if the column holds categories, set types to {{"{name}": "category"}}.'
    )


def code_dates(at: int, words: WordTally, sample: Sample) -> tuple[Dates, str]:
    order = sample.date_order(words)
    seconds = np.concatenate([piece.raw.seconds(words.source, order) for piece in sample.pieces])
    origin = float(np.nan_to_num(quartiles(seconds[None].copy(), sample.weight)[1, 0]))
    known = np.append(seconds[~np.isnan(seconds)], [] if np.isfinite(seconds).any() else [origin])
    months = known.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
    phases = (known % DAY, known // DAY % 7, months % 12)
    # Within one turn of a cycle, elapsed time already says all that its phase could.
    cycles = {
        name: period
        for (name, period), phase in zip(CYCLES.items(), phases, strict=True)
        if np.ptp(known) > period and np.ptp(phase) > 0
    }
    parts = ["Elapsed time", *cycles] + ["a flag for gaps"] * (words.gaps > 0)
    read_as = {"dmy": " The day is read first.", "mdy": " The month is read first.", None: ""}[order]
    return Dates(at, order, origin, list(cycles.values()), words.gaps > 0), f"{', '.join(parts)}.{read_as}"

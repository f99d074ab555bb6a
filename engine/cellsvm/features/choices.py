"""Deciding what each feature column is, and how it is encoded or why it is left out."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from cellsvm.core.arrays import Doubles, Flags, Ints
from cellsvm.features.amounts import MOST_FORMS, PLAIN, amount_of
from cellsvm.features.batches import Piece
from cellsvm.features.codes import CYCLES, Amounts, Dates
from cellsvm.features.numbers import quartiles, shift_and_factor
from cellsvm.features.tallies import MAX_CATEGORIES, WordTally
from cellsvm.table.columns import is_categorical
from cellsvm.table.dates import DAY, NO_ZONE, OFFSET, find_order, stated_order
from cellsvm.table.kinds import (
    FEWEST_IDS,
    MOSTLY,
    are_numbered_days,
    is_named_id,
    may_be_numbered_days,
    unit_of_days,
)
from cellsvm.table.spelling import category_of, fold
from cellsvm_schema.reading import DateOrder, DecimalMark, Reading

_MEASURE_NAME = re.compile(
    r"[txn]\d*|.*(time|second|minute|hour|day|week|month|quarter|year|age|step|period)s?"
)
_FEWEST_COUNTED_ROWS = 30
_FEW_WORDS = 3


@dataclass
class Sample:
    """The sampled rows, with the numbers that were read from their feature columns."""

    every_piece: Callable[[], Iterable[Piece]]  # of the whole table
    pieces: list[Piece] = field(default_factory=list)
    blocks: list[Doubles] = field(default_factory=list)  # [columns, rows] each

    @property
    def weight(self) -> Doubles:
        return np.concatenate([piece.weight for piece in self.pieces])

    def numbers(self, at: int) -> Doubles:
        return np.concatenate([block[at] for block in self.blocks])

    def targets(self, classes: Ints | None, is_seen: Flags | slice = slice(None)) -> Doubles:
        """[outputs, rows], standardised: whether a row has each of `classes`, or else its target's rank."""
        target = np.concatenate([piece.target for piece in self.pieces])[is_seen]
        if classes is None:
            ordered = np.sort(target)
            values = (ordered.searchsorted(target) + ordered.searchsorted(target, "right"))[None]
        else:
            values = target == classes[:, None]
        targets = np.full((len(values), len(self.weight)), np.nan)
        if len(target):
            centred = values - values.mean(axis=1, keepdims=True)
            targets[:, is_seen] = centred / np.maximum(centred.std(axis=1, keepdims=True), 1e-300)
        return targets

    def take_quartiles(self, columns: Sequence[int]) -> Doubles:
        """[3, columns]. This uses up the numbers, so that they can be sorted in place."""
        blocks, self.blocks, weight = self.blocks, [], self.weight
        if len(blocks) == 1:
            return quartiles(blocks[0], weight)[:, columns]
        each = [quartiles(np.concatenate([block[at] for block in blocks])[None], weight) for at in columns]
        return np.hstack([np.empty((3, 0)), *each])

    def is_categorical(self, source: int) -> bool:
        return is_categorical(self.pieces[0].raw.columns[source].type)

    def levels(self, source: int) -> list[str]:
        """In their order, if the column's type gives them one."""
        column = self.pieces[0].raw.columns[source]
        is_ordered = pa.types.is_dictionary(column.type) and column.type.ordered
        return list(map(category_of, column.chunk(0).dictionary.to_pylist())) if is_ordered else []

    def holds_words(self, source: int, has_words: bool) -> bool:
        """Whether the column is read as something other than numbers."""
        raw = self.pieces[0].raw
        if declared := raw.reading.types.get(raw.names[source]):
            return declared != "number" or has_words
        return has_words or self.is_categorical(source) or self.holds_numbered_days(source)

    def holds_numbered_days(self, source: int) -> bool:
        raw = self.pieces[0].raw
        if not may_be_numbered_days(raw.names[source], raw.columns[source]):
            return False
        return are_numbered_days(raw.names[source], self.plain_numbers(source))

    def plain_numbers(self, source: int) -> Doubles:
        """None at all, if there are words among them."""
        parsed = [piece.raw.parsed(source) for piece in self.pieces]
        has_words = any(len(each.words) for each in parsed)
        return np.zeros(0) if has_words else np.concatenate([each.values for each in parsed]).astype(float)

    def date_order(self, words: WordTally) -> DateOrder | None:
        raw = self.pieces[0].raw
        name = raw.names[words.source]
        sampled = (text for piece in self.pieces for text in piece.raw.texts(words.source).distinct)
        others = raw.reading.date_orders.values()
        return stated_order(raw.reading, name) or find_order([*words.slots, *sampled], name, others)


def is_row_id(name: str, position: int, at: int, sample: Sample, reading: Reading) -> bool:
    """Whether a column only numbers the rows. Values alone cannot tell: 1, 2, 3 can be a dose."""
    leads_a_file = position == 0 and reading.format is not None and not _MEASURE_NAME.fullmatch(fold(name))
    if name in reading.types or not (is_named_id(name) or leads_a_file):
        return False
    values = sample.numbers(at)
    if len(values) < FEWEST_IDS or (values != np.rint(values)).any():
        return False
    # pandas and R write their index as a first column with no name.
    is_index = name == "c1" and reading.header and "c2" not in sample.pieces[0].raw.names
    if is_named_id(name) or is_index:
        return len(np.unique(values)) > MOSTLY * len(values)
    start = values - np.concatenate([piece.raw.row_numbers for piece in sample.pieces])
    return len(values) >= _FEWEST_COUNTED_ROWS and start[0] in (0, 1) and bool((start == start[0]).all())


def code_amounts(
    at: int, source: int, mark: DecimalMark, sample: Sample
) -> tuple[Amounts, Doubles, str | None]:
    """The code, the sample's numbers, and the place of the first word or odd unit, if there is one."""
    counts, words, places = Counter[str](), set[str](), dict[str, str]()
    for raw in (piece.raw for piece in sample.every_piece()):
        texts = raw.categories(source)
        for code, (text, count) in enumerate(texts.counted()):
            value, form = amount_of(text, mark)
            if form and form not in places and len(places) < MOST_FORMS:
                places[form] = raw.place(int((texts.codes == code).argmax()), source)
            if form in counts or len(counts) < MAX_CATEGORIES:
                counts[form] += count
                words.update([form] * bool(form and value != value))
    ranked = sorted(counts, key=lambda form: (form in words or not form, -counts[form], form))
    forms = {form: min(rank, MOST_FORMS) for rank, form in enumerate(ranked)}
    own_mark = None if mark == sample.pieces[0].raw.reading.decimal else mark
    reader = Amounts(source, forms, own_mark, 0, 1, len(words) > _FEW_WORDS or len(forms) > 2 * MOST_FORMS)
    values = np.concatenate([reader.read(piece.raw)[0] for piece in sample.pieces])
    quarts = np.nan_to_num(quartiles(np.where(np.isinf(values), np.nan, values)[None], sample.weight))
    factor = shift_and_factor(quarts, quarts[0], quarts[2])[1]
    usual = [ranked[0], PLAIN, *reader.scales] if ranked[0] not in words else []
    place = next((place for form, place in places.items() if form not in usual), None)
    return replace(reader, source=at, median=float(quarts[1, 0]), factor=float(factor[0])), values, place


def code_dates(at: int, words: WordTally, sample: Sample) -> tuple[Dates, str, str | None]:
    """The code, its description, and the place of the first word, if there is one."""
    source, order = words.source, sample.date_order(words)
    unit = unit_of_days(sample.plain_numbers(source))
    seconds = np.concatenate([piece.raw.moments(source, order, unit).values for piece in sample.pieces])
    place, has_offsets, lacks_zones = None, False, False
    for raw in (piece.raw for piece in sample.every_piece()):
        if place is None and len(rows := raw.moments(source, order, unit).words):
            place = raw.place(rows[0], source)
        has_offsets = has_offsets or len(raw.matching(source, OFFSET)) > 0
        lacks_zones = lacks_zones or len(raw.matching(source, NO_ZONE)) > 0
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
    flags_gaps = bool(words.gaps or place)
    parts = ["Elapsed time", *cycles] + ["a flag for gaps"] * flags_gaps
    read_as = {"dmy": " The day is read first.", "mdy": " The month is read first.", None: ""}[order]
    zone_matters = has_offsets != lacks_zones and (DAY in cycles.values() or np.ptp(known) <= DAY)
    had_offsets = has_offsets if zone_matters else None
    code = Dates(at, order, origin, list(cycles.values()), flags_gaps, unit, place is not None, had_offsets)
    return code, f"{', '.join(parts)}.{read_as}", place

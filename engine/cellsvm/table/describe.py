"""A summary of a table's columns, before any of them has a role."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cellsvm.core.arrays import Flags
from cellsvm.table.columns import is_categorical, numbers_in, texts_in
from cellsvm.table.kinds import KIND_OF_TYPE, MOSTLY, are_numbered_days, kind_of_words, may_be_numbered_days
from cellsvm.table.metadata import reading_of
from cellsvm.table.sparse import is_sparse
from cellsvm.table.spelling import GAPS, GAPS_AMONG_NUMBERS, category_of
from cellsvm_schema.reading import ColumnInfo, ColumnKind, DecimalMark, Reading

_MOST_TEXTS = 20_000
_RUNS, _RUN_ROWS = 10, 100


class Description(NamedTuple):
    rows: int
    columns: list[ColumnInfo]
    reading: Reading


def describe_columns(table: pa.Table) -> list[ColumnInfo]:
    return describe_batches([table]).columns


def describe_batches(batches: Iterable[pa.Table]) -> Description:
    """Of one batch or more, in bounded memory."""
    tallies: dict[str, _Tally] = {}
    rows = 0
    for table in batches:
        rows, reading = rows + len(table), reading_of(table)
        for name, column in zip(table.column_names, table.columns, strict=True):
            if name not in tallies:
                tallies[name] = _Tally(name, column)
            tallies[name].add(column, reading.decimal)
    columns = [
        ColumnInfo(name=name, kind=KIND_OF_TYPE.get(reading.types.get(name), tally.kind), missing=tally.gaps)
        for name, tally in tallies.items()
    ]
    return Description(rows, columns, reading)


class _Tally:
    def __init__(self, name: str, first: pa.ChunkedArray) -> None:
        self.name, self.may_be_dates = name, may_be_numbered_days(name, first)
        self.numbers = self.words = self.gaps = 0
        self.counts: Counter[str] = Counter()  # of the first texts

    def add(self, column: pa.ChunkedArray, decimal: DecimalMark) -> None:
        self.is_sparse = is_sparse(column.type)
        if self.is_sparse:
            return
        judged = _some_rows(column)
        values, words = numbers_in(judged, decimal)
        filled = len(words) + np.count_nonzero(~np.isnan(values))
        if not is_categorical(column.type) and len(words) <= (1 - MOSTLY) * filled:
            gaps = _count_gaps(column, GAPS_AMONG_NUMBERS)
            self.numbers += len(column) - gaps
            self.may_be_dates = self.may_be_dates and (not filled or are_numbered_days(self.name, values))
        else:
            gaps, texts = _count_gaps(column, GAPS), texts_in(column[: max(_MOST_TEXTS - self.words, 0)])
            self.words += len(column) - gaps
            for text, count in texts.counted():
                if key := category_of(text):
                    self.counts[key] += count
        self.gaps += gaps

    @property
    def kind(self) -> ColumnKind:
        if self.is_sparse:
            return "sparse"
        if self.numbers > self.words:
            return "date" if self.may_be_dates else "number"
        return kind_of_words(self.counts)


def _some_rows(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Runs of rows from all over the column."""
    if len(column) <= _RUNS * _RUN_ROWS:
        return column
    starts = range(0, len(column), len(column) // _RUNS)
    return pa.chunked_array(
        [pa.concat_arrays([run for at in starts for run in column[at : at + _RUN_ROWS].chunks])]
    )


def _count_gaps(column: pa.ChunkedArray, spellings: frozenset[str]) -> int:
    if pa.types.is_dictionary(column.type):
        column = column.cast(pa.string())
    gaps: int = pc.sum(pc.is_null(column, nan_is_null=True), min_count=0).as_py()
    if column.type == pa.string() and len(column):
        texts, counts = pc.value_counts(column.filter(~_end_in_digits(column))).flatten()  # no gap does
        is_gap = pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(texts)), pa.array(spellings))
        gaps += pc.sum(counts.filter(is_gap), min_count=0).as_py()
    return gaps


def _end_in_digits(column: pa.ChunkedArray) -> Flags:
    flags = []
    for chunk in column.chunks:
        _, offsets, text = chunk.buffers()
        ends = np.frombuffer(offsets, np.int32, len(chunk) + 1, 4 * chunk.offset)
        last_bytes = np.frombuffer(text or b" ", np.uint8).take(ends[1:] - 1, mode="clip")
        flags.append((last_bytes - ord("0") < 10) & (ends[1:] > ends[:-1]))
    return np.concatenate(flags)

"""A summary of a table's columns, before any of them has a role."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cellsvm.core.arrays import Flags
from cellsvm.table.columns import is_categorical, numbers_in, texts_in
from cellsvm.table.kinds import KIND_OF_TYPE, MOSTLY, are_numbered_days, kind_of_words, may_be_numbered_days
from cellsvm.table.metadata import reading_of
from cellsvm.table.sparse import is_sparse
from cellsvm.table.spelling import GAPS, GAPS_AMONG_NUMBERS, category_of
from cellsvm_schema.reading import ColumnInfo, ColumnKind, DecimalMark

_MOST_TEXTS = 20_000
_RUNS, _RUN_ROWS = 10, 100


def describe_columns(table: pa.Table) -> list[ColumnInfo]:
    description = Description()
    description.add(table)
    return description.columns()


class Description:
    """Takes a table in batches, in bounded memory."""

    def __init__(self) -> None:
        self._tallies: dict[str, _Tally] = {}

    def add(self, table: pa.Table) -> None:
        self._reading = reading_of(table)
        for name, column in zip(table.column_names, table.columns, strict=True):
            if name not in self._tallies:
                self._tallies[name] = _Tally(name, column)
            self._tallies[name].add(column, self._reading.decimal)

    def columns(self) -> list[ColumnInfo]:
        described = []
        for name, tally in self._tallies.items():
            kind, missing = tally.kind_and_gaps()
            kind = KIND_OF_TYPE.get(self._reading.types.get(name), kind)
            described.append(ColumnInfo(name=name, kind=kind, missing=missing))
        return described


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
            for text, count in zip(texts.distinct, np.bincount(texts.codes).tolist(), strict=True):
                if key := category_of(text):
                    self.counts[key] += count
        self.gaps += gaps

    def kind_and_gaps(self) -> tuple[ColumnKind, int]:
        if self.is_sparse:
            return "sparse", 0
        if self.numbers > self.words:
            return "date" if self.may_be_dates else "number", self.gaps
        return kind_of_words(self.counts), self.gaps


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

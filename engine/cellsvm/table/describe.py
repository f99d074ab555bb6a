"""A summary of a table's columns, before any of them has a role."""

from collections import Counter

import numpy as np
import pyarrow as pa

from cellsvm.table.columns import is_categorical, numbers_in, texts_in
from cellsvm.table.kinds import KIND_OF_TYPE, MOSTLY, are_numbered_days, is_named_like_dates, kind_of_words
from cellsvm.table.metadata import reading_of
from cellsvm.table.sparse import is_sparse
from cellsvm.table.spelling import category_of
from cellsvm_schema.reading import ColumnInfo, ColumnKind, DecimalMark

_MOST_TEXTS = 20_000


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
                self._tallies[name] = _Tally(name)
            self._tallies[name].add(column, self._reading.decimal)

    def columns(self) -> list[ColumnInfo]:
        described = []
        for name, tally in self._tallies.items():
            kind, missing = tally.kind_and_gaps()
            kind = KIND_OF_TYPE.get(self._reading.types.get(name), kind)
            described.append(ColumnInfo(name=name, kind=kind, missing=missing))
        return described


class _Tally:
    def __init__(self, name: str) -> None:
        self.may_be_dates = is_named_like_dates(name)
        self.numbers = self.words = self.gaps = 0
        self.counts: Counter[str] = Counter()  # of the first texts

    def add(self, column: pa.ChunkedArray, decimal: DecimalMark) -> None:
        self.is_sparse = is_sparse(column.type)
        if self.is_sparse:
            return
        values, words = numbers_in(column, decimal)
        gaps = int(np.isnan(values).sum()) - len(words)
        filled = len(column) - gaps
        if not is_categorical(column.type) and len(words) <= (1 - MOSTLY) * filled:
            self.numbers, self.gaps = self.numbers + filled, self.gaps + gaps
            self.may_be_dates = self.may_be_dates and (not filled or are_numbered_days(values))
            return
        texts, has_room = texts_in(column), len(self.counts) < _MOST_TEXTS
        self.words += filled
        for text, count in zip(texts.distinct, np.bincount(texts.codes).tolist(), strict=True):
            if not (key := category_of(text)):
                self.gaps += count
            elif has_room:
                self.counts[key] += count

    def kind_and_gaps(self) -> tuple[ColumnKind, int]:
        if self.is_sparse:
            return "sparse", 0
        if self.numbers > self.words:
            return "date" if self.may_be_dates else "number", self.gaps
        return kind_of_words(self.counts), self.gaps

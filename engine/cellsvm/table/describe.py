"""A summary of a table's columns, before any of them has a role."""

from collections import Counter

import numpy as np
import pyarrow as pa

from cellsvm.table.columns import is_categorical, numbers_in, texts_in
from cellsvm.table.kinds import KIND_OF_TYPE, MOSTLY, kind_of_words
from cellsvm.table.metadata import reading_of
from cellsvm.table.sparse import is_sparse
from cellsvm.table.spelling import category_of
from cellsvm_schema.reading import ColumnInfo, ColumnKind, DecimalMark


def describe_columns(table: pa.Table) -> list[ColumnInfo]:
    reading = reading_of(table)
    described = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        kind, missing = _kind_and_gaps(column, reading.decimal)
        described.append(
            ColumnInfo(name=name, kind=KIND_OF_TYPE.get(reading.types.get(name), kind), missing=missing)
        )
    return described


def _kind_and_gaps(column: pa.ChunkedArray, decimal: DecimalMark) -> tuple[ColumnKind, int]:
    if is_sparse(column.type):
        return "sparse", 0
    values, words = numbers_in(column, decimal)
    gaps = int(np.isnan(values).sum()) - len(words)
    if gaps == len(column):
        return "empty", gaps
    if len(words) <= (1 - MOSTLY) * (len(column) - gaps) and not is_categorical(column.type):
        return "number", gaps
    texts = texts_in(column)
    counts: Counter[str] = Counter()
    for text, count in zip(texts.distinct, np.bincount(texts.codes).tolist(), strict=True):
        counts[category_of(text)] += count
    gaps = counts.pop("", 0)
    return kind_of_words(counts), gaps

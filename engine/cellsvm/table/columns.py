"""A whole Arrow column as numbers or as texts. Arrow does the plain cases; each odd spelling is read once."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cellsvm.core.arrays import Doubles, Ints
from cellsvm.table.spelling import GAPS_AMONG_NUMBERS, number_of, text_of
from cellsvm_schema.reading import DecimalMark

NO_ROWS: Ints = np.empty(0, np.int64)
_PROBE_ROWS = 32
_PART_OF_A_DATE = r"\d[-/:]\d"  # no number holds this
_MOMENT_TYPES = (pa.timestamp("us"), pa.timestamp("us", "UTC"))  # without and with a zone


class Texts(NamedTuple):
    """Row i holds distinct[codes[i]]. The texts are in order of appearance, and may repeat once trimmed."""

    distinct: list[str]
    codes: NDArray[Any]

    def counted(self) -> Iterator[tuple[str, int]]:
        """Each of the distinct texts, with its rows."""
        return zip(self.distinct, np.bincount(self.codes, minlength=len(self.distinct)).tolist(), strict=True)


class Parsed(NamedTuple):
    values: NDArray[Any]  # NaN for a gap or a word
    words: Ints  # the rows that hold neither a number nor a gap


def pooled_array(rows: int, columns: int, dtype: Any = np.float64) -> NDArray[Any]:
    """An unfilled array in Arrow's memory. The pool reuses pages; fresh ones cost more than filling them."""
    memory = pa.allocate_buffer(rows * columns * np.dtype(dtype).itemsize)
    return np.ndarray((rows, columns), dtype, memory)


def is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def is_categorical(kind: pa.DataType) -> bool:
    """Whether the type itself says that the column holds categories, whatever they look like."""
    return bool(pa.types.is_boolean(kind) or pa.types.is_dictionary(kind))


def may_hold(column: pa.ChunkedArray, mark: bytes) -> bool:
    """Whether a column of strings, or the one that it is a slice of, holds these bytes."""
    return any(mark in bytes(chunk.buffers()[2] or b"") for chunk in column.chunks)


def empty_rows(columns: Iterable[Any], rows: Ints) -> Ints:
    """Those of the rows that have nothing in any of the columns."""
    for column in columns:
        if not len(rows):
            break
        distinct, codes = texts_in(column.take(rows))
        rows = rows[np.array([not text for text in distinct], bool)[codes]]
    return rows


def texts_in(column: pa.ChunkedArray) -> Texts:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    encoded = pc.dictionary_encode(column, null_encoding="encode").combine_chunks()
    return Texts(list(map(text_of, encoded.dictionary.to_pylist())), encoded.indices.to_numpy())


def numbers_in(column: pa.ChunkedArray, decimal: DecimalMark) -> Parsed:
    kind = column.type
    if is_numeric(kind):
        return Parsed(column.to_numpy(), NO_ROWS)
    if pa.types.is_boolean(kind):
        return Parsed(column.cast(pa.float64()).to_numpy(), NO_ROWS)
    if pa.types.is_string(kind):
        if (values := _plain_numbers(column, decimal)) is not None:
            return Parsed(values, NO_ROWS)
        if pc.any(pc.match_substring_regex(column.slice(0, _PROBE_ROWS), _PART_OF_A_DATE)).as_py():
            # As one word, all the dates are judged once.
            column = pc.if_else(pc.match_substring_regex(column, _PART_OF_A_DATE), "date", column)
    texts = texts_in(column)
    return spread([number_of(text, decimal) for text in texts.distinct], texts)


def iso_seconds(column: pa.ChunkedArray) -> Doubles | None:
    """Seconds since 1970 with NaN for gaps, if the column holds nothing but ISO 8601 dates."""
    for kind in _MOMENT_TYPES if pa.types.is_string(column.type) else ():
        if (moments := _cast(column, kind)) is not None:
            return np.asarray(moments.cast(pa.int64()).to_numpy() / 1e6)
    return None


def spread(parsed: list[float | None], texts: Texts) -> Parsed:
    """From a value for each distinct text, None for a word, to a value for each row."""
    is_word = np.array([value is None for value in parsed], bool)
    return Parsed(np.array(parsed, np.float64)[texts.codes], np.flatnonzero(is_word[texts.codes]))


def _plain_numbers(column: pa.ChunkedArray, decimal: DecimalMark) -> Doubles | None:
    if decimal == ",":  # a point separates thousands, so it must not get through the cast
        column = pc.replace_substring(pc.replace_substring(column, ".", "_"), ",", ".")
    numbers = _cast(column, pa.float64())
    return None if numbers is None else np.asarray(numbers.to_numpy())


def _cast(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    for needs_tidying in (False, True):
        try:
            # A cast that fails is slow, as it goes on to the last row. So a few rows go first.
            for cells in (column.slice(0, _PROBE_ROWS), column):
                values = (_without_padding_and_gaps(cells) if needs_tidying else cells).cast(kind)
            return values
        except pa.ArrowInvalid:
            continue
    return None


def _without_padding_and_gaps(column: pa.ChunkedArray) -> pa.ChunkedArray:
    trimmed = pc.ascii_trim_whitespace(column)
    is_gap = pc.is_in(pc.ascii_lower(trimmed), pa.array(GAPS_AMONG_NUMBERS - {"."}))
    return pc.if_else(is_gap, None, trimmed)

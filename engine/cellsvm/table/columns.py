"""A whole Arrow column as numbers or as texts. Arrow does the plain cases; each odd spelling is read once."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cellsvm.arrays import Doubles, Ints
from cellsvm.table.spelling import GAPS_AMONG_NUMBERS, number_of, text_of
from cellsvm_schema.reading import DecimalMark

NO_ROWS: Ints = np.empty(0, np.int64)
_PROBE_ROWS = 32


class Texts(NamedTuple):
    """Row i holds distinct[codes[i]]. The texts are in order of appearance, and may repeat once trimmed."""

    distinct: list[str]
    codes: NDArray[Any]


class Parsed(NamedTuple):
    values: NDArray[Any]  # NaN for a gap or a word
    words: Ints  # the rows that hold neither a number nor a gap


def is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def texts_in(column: pa.ChunkedArray) -> Texts:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    encoded = pc.dictionary_encode(column, null_encoding="encode").combine_chunks()
    return Texts([text_of(value) for value in encoded.dictionary.to_pylist()], encoded.indices.to_numpy())


def numbers_in(column: pa.ChunkedArray, decimal: DecimalMark) -> Parsed:
    if is_numeric(column.type):
        return Parsed(column.to_numpy(), NO_ROWS)
    if pa.types.is_string(column.type) and (values := _plain_numbers(column, decimal)) is not None:
        return Parsed(values, NO_ROWS)
    texts = texts_in(column)
    return spread([number_of(text, decimal) for text in texts.distinct], texts)


def spread(parsed: list[float | None], texts: Texts) -> Parsed:
    """From a value for each distinct text, None for a word, to a value for each row."""
    is_word = np.array([value is None for value in parsed], bool)
    return Parsed(np.array(parsed, np.float64)[texts.codes], np.flatnonzero(is_word[texts.codes]))


def _plain_numbers(column: pa.ChunkedArray, decimal: DecimalMark) -> Doubles | None:
    if decimal == ",":  # a point separates thousands, so it must not get through the cast
        column = pc.replace_substring(pc.replace_substring(column, ".", "_"), ",", ".")
    for prepare in (lambda cells: cells, _without_padding_and_gaps):
        try:
            # A cast that fails is slow, as it goes on to the last row.
            prepare(column.slice(0, _PROBE_ROWS)).cast(pa.float64())
            values: Doubles = prepare(column).cast(pa.float64()).to_numpy()
            return values
        except pa.ArrowInvalid:
            continue
    return None


def _without_padding_and_gaps(column: pa.ChunkedArray) -> pa.ChunkedArray:
    trimmed = pc.ascii_trim_whitespace(column)
    is_gap = pc.is_in(pc.ascii_lower(trimmed), pa.array(GAPS_AMONG_NUMBERS - {"."}))
    return pc.if_else(is_gap, None, trimmed)

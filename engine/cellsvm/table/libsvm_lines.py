"""The lines of LIBSVM's data and model files, as arrays. Arrow reads the values that are hard to round."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray

from cellsvm.core.arrays import Doubles, Ints
from cellsvm.errors import DataError
from cellsvm.table.sparse import INDEX, Entries
from cellsvm.table.spelling import shown

Bytes = NDArray[np.uint8]
NEWLINE, SPACE, HASH, PLUS, MINUS, POINT, ZERO, COLON, LETTER_E = b"\n #+-.0:e"
MOST_DIGITS = 18  # of an index
POWERS_OF_TEN = 10.0 ** np.arange(23)  # all exact, so one product or quotient rounds correctly
_ADVICE = "A line is a label, then index:value pairs such as 3:0.5, with blanks between them."


class Lines(NamedTuple):
    """The lines that are not blank or comments."""

    heads: pa.Array  # what stands before the first pair
    queries: pa.Array
    entries: Entries


def parse_lines(text: bytes, first_line: int = 1, head_words: int = 1) -> Lines:
    """`text` ends with a line feed. Up to `head_words` words may stand before a line's pairs."""
    codes = np.frombuffer(text, np.uint8)
    pairs, lines = int(np.count_nonzero(codes == COLON)), int(np.count_nonzero(codes == NEWLINE))
    starts, keys, values = np.zeros(lines + 1, np.int64), np.empty(pairs, np.int64), np.empty(pairs)
    heads, queries, hard = (np.zeros((count + 1, 2), np.int64) for count in (lines, lines, pairs))
    rows, hards, fault = _scan(codes, head_words, starts, keys, values, heads, queries, hard)

    def refuse(at: int, reason: str) -> DataError:
        line = first_line + text.count(b"\n", 0, at)
        return DataError(f"In line {line:,}, {reason}")

    def word_at(at: int) -> str:
        before, after = text[max(at - 40, 0) : at], text[at : at + 40]
        return shown((re.split(rb"\s", before)[-1] + re.split(rb"\s", after)[0]).decode(errors="replace"))

    if fault >= 0:
        raise refuse(fault, f"{word_at(fault)} is not an index:value pair. {_ADVICE}")
    starts = starts[: rows + 1]
    keys, values = keys[: starts[-1]], values[: starts[-1]]
    if hards:
        numbers = numbers_of(_texts(codes, hard[:hards]))
        if not (is_finite := np.isfinite(numbers)).all():
            at = int(hard[is_finite.argmin(), 0])
            raise refuse(at, f"the value of {word_at(at)} is not a finite number. Correct it, or remove it.")
        values[np.isnan(values)] = numbers
    if (twice := sort_rows(starts, keys, values)) >= 0:
        at = int(heads[np.searchsorted(starts, twice, "right") - 1, 0])
        raise refuse(at, f"index {keys[twice]} comes twice. Give each feature one value.")
    return Lines(
        _texts(codes, heads[:rows]), _texts(codes, queries[:rows]), Entries(starts, keys, values, INDEX)
    )


def numbers_of(texts: pa.Array) -> Doubles:
    """Up to the first text that is no number, which becomes NaN."""
    try:
        return np.asarray(texts.cast(pa.float64()).to_numpy())
    except pa.ArrowInvalid:
        if len(texts) == 1:
            return np.full(1, np.nan)
        first = numbers_of(texts[: len(texts) // 2])
        return first if np.isnan(first).any() else np.append(first, numbers_of(texts[len(first) :]))


def _texts(codes: Bytes, spans: Ints) -> pa.Array:
    offsets, content = _gather(codes, spans)
    return pa.StringArray.from_buffers(len(spans), pa.py_buffer(offsets), pa.py_buffer(content))


@njit(cache=True, nogil=True)
def _gather(codes: Bytes, spans: Ints) -> tuple[NDArray[Any], Bytes]:
    offsets = np.zeros(len(spans) + 1, np.int32)
    for k in range(len(spans)):
        offsets[k + 1] = offsets[k] + spans[k, 1] - spans[k, 0]
    content = np.empty(offsets[-1], np.uint8)
    for k in range(len(spans)):
        source, target = np.uint64(spans[k, 0]), np.uint64(offsets[k])
        for j in range(np.uint64(spans[k, 1] - spans[k, 0])):
            content[target + j] = codes[source + j]
    return offsets, content


@njit(inline="always")
def _code(codes: Bytes, at: int) -> int:
    return np.int64(codes[np.uint64(at)])  # type: ignore[return-value]


@njit(inline="always")
def _digits(codes: Bytes, at: int, number: int) -> tuple[int, int]:
    """Appends the digits from `at` on to `number`, which overflows if they are many."""
    while 0 <= _code(codes, at) - ZERO <= 9:
        number = number * 10 + _code(codes, at) - ZERO
        at += 1
    return at, number


@njit(inline="always")
def _word_end(codes: Bytes, at: int) -> int:
    while _code(codes, at) > SPACE and _code(codes, at) != HASH:
        at += 1
    return at


@njit(inline="always")
def _short_number(codes: Bytes, at: int) -> tuple[int, float]:
    """Where the word ends, and its value: NaN unless it is a decimal that is exact in float64 arithmetic."""
    sign = -1.0 if _code(codes, at) == MINUS else 1.0
    first = at + (sign < 0 or _code(codes, at) == PLUS)
    at, whole = _digits(codes, first, 0)
    digits, power = at - first, 0
    if _code(codes, at) == POINT:
        stop, whole = _digits(codes, at + 1, whole)
        digits, power, at = digits + stop - at - 1, at + 1 - stop, stop
    if _code(codes, at) | 32 == LETTER_E:
        falls = _code(codes, at + 1) == MINUS
        first = at + 1 + (falls or _code(codes, at + 1) == PLUS)
        at, exponent = _digits(codes, first, 0)
        power = power + (-exponent if falls else exponent) if 0 < at - first < 4 else 99
    stop = _word_end(codes, at)
    if stop > at or not 0 < digits <= MOST_DIGITS or whole >= 2**53 or abs(power) >= len(POWERS_OF_TEN):
        return stop, np.nan
    if power == 0:
        return stop, sign * whole
    return stop, sign * (whole * POWERS_OF_TEN[power] if power > 0 else whole / POWERS_OF_TEN[-power])


@njit(cache=True, nogil=True, error_model="numpy")
def _scan(
    codes: Bytes,
    head_words: int,
    starts: Ints,
    keys: Ints,
    values: Doubles,
    heads: Ints,
    queries: Ints,
    hard: Ints,
) -> tuple[int, int, int]:
    """Fills the arrays, the last three with spans of text. A hard value is left as NaN.

    Returns the counts of rows and hard values, and the position of a word that is out of place, or -1.
    The final line feed stops every inner loop.
    """
    at = rows = pairs = hards = words = 0
    has_pairs = False
    while at < len(codes):
        code = _code(codes, at)
        if code == NEWLINE:
            rows += has_pairs or words > 0
            starts[rows] = pairs
            at, words, has_pairs = at + 1, 0, False
            heads[rows, 0] = heads[rows, 1] = at
        elif code <= SPACE:
            at += 1
        elif code == HASH:
            while _code(codes, at) != NEWLINE:
                at += 1
        else:
            stop, key = _digits(codes, at, 0)
            if _code(codes, stop) == COLON and 0 < stop - at <= MOST_DIGITS:
                at, value = _short_number(codes, stop + 1)
                keys[pairs], values[pairs] = key, value
                pairs, has_pairs = pairs + 1, True
                if value != value:
                    hard[hards, 0], hard[hards, 1] = stop + 1, at
                    hards += 1
                continue
            stop = _word_end(codes, at)
            if stop - at > 4 and _is_query(codes, at):
                queries[rows, 0], queries[rows, 1], has_pairs = at + 4, stop, True
            else:
                for k in range(at, stop):
                    has_pairs |= _code(codes, k) == COLON
                if has_pairs or words == head_words:
                    return rows, hards, at
                heads[rows, 0], heads[rows, 1], words = heads[rows, 0] if words else at, stop, words + 1
            at = stop
    return rows, hards, -1


@njit(inline="always")
def _is_query(codes: Bytes, at: int) -> bool:
    word = _code(codes, at) << 24 | _code(codes, at + 1) << 16 | _code(codes, at + 2) << 8
    return word | _code(codes, at + 3) == 0x7169643A  # qid:


@njit(cache=True, nogil=True)
def sort_rows(starts: Ints, keys: Ints, values: Doubles) -> int:
    """Sorts each row by key, in place. Returns the position of a key that is twice in its row, or -1."""
    for row in range(len(starts) - 1):
        start, stop, rises = starts[row], starts[row + 1], True
        for k in range(start + 1, stop):
            rises &= keys[k] > keys[k - 1]
        if rises:
            continue
        order = np.argsort(keys[start:stop], kind="mergesort")
        old_keys, old_values = keys[start:stop].copy(), values[start:stop].copy()
        for k in range(start, stop):
            keys[k], values[k] = old_keys[order[k - start]], old_values[order[k - start]]
            if k > start and keys[k] == keys[k - 1]:
                return k
    return -1

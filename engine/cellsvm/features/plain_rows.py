"""The short road from rows of Python values to features, for rows with nothing to repair or refuse.

It gives the same bits as the general road, to which it leaves everything else.
"""

import math
import struct
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import cycle
from operator import getitem, iadd, itemgetter
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cellsvm.core.arrays import Doubles, Floats, Ints
from cellsvm.features.codes import Categories
from cellsvm.features.numbers import LARGEST_FEATURE, Numbers
from cellsvm.table.spelling import category_of, text_of

_NUMBERS = frozenset({float, int, bool, type(None)})
_CELLS = _NUMBERS | {str}
_SPELLINGS_KEPT = 3  # of each category
_LONGEST_KEPT = 200
_FEW_CELLS = 2048  # past this, an array or a frame is quicker by the general road
_UNSEEN = np.float32("nan").tobytes()  # stands in for the features of an unseen category

Found = tuple[Floats, dict[int, Ints]]  # and for each input that has any, the rows with an unseen category
Picker = Callable[[Sequence[Any]], Iterable[Any]]


@njit(cache=True, nogil=True)
def _encode(values: Doubles, moves: Doubles, flagged: Ints, coded: Floats, places: Ints, out: Floats) -> bool:
    """Fills `out` as `Numbers.encode` does, and puts `coded` in its places. False for an infinite value."""
    width = moves.shape[1]
    for row in range(len(out)):
        for k in range(width):
            value = values[row * width + k]
            if math.isinf(value):
                return False
            moved = ((moves[0, k] if math.isnan(value) else value) - moves[1, k]) * moves[2, k]
            out[row, k] = min(max(moved, -LARGEST_FEATURE), LARGEST_FEATURE)
        for k in range(len(flagged)):
            out[row, width + k] = math.isnan(values[row * width + flagged[k]])
        for k in range(len(places)):
            out[row, places[k]] = coded[row * len(places) + k]
    return True


class JsonRows(list[Any]):
    """Rows straight from a JSON parser. Of its types only numbers pack as numbers, so none is looked at."""


class _Spellings(dict[str | None, bytes]):
    """From a cell to its features. It remembers some of the spellings that it has met."""

    def __init__(self, code: Categories) -> None:
        self._code = code

    def __missing__(self, cell: Any) -> bytes:
        code = self._code
        if type(cell) not in _CELLS:
            raise KeyError(cell)
        row, is_unseen = code.find(category_of(text_of(cell)))
        if is_unseen:
            return _UNSEEN * len(code.features[row])
        features: bytes = code.features[row].tobytes()
        is_short_text = cell is None or (type(cell) is str and len(cell) <= _LONGEST_KEPT)
        is_plain_code = type(cell) is int and cell not in (0, 1)  # as keys, 1 and True are the same
        if (is_short_text or is_plain_code) and len(self) < _SPELLINGS_KEPT * len(code.rows):
            self[cell] = features
        return features


def _picker(keys: Sequence[Any]) -> Picker:
    """From rows to these cells of theirs, row after row."""
    if not keys:
        return lambda rows: ()
    pick = itemgetter(*keys)
    if len(keys) == 1:
        return lambda rows: map(pick, rows)
    return lambda rows: pick(rows[0]) if len(rows) == 1 else _every_cell(map(pick, rows))


def _every_cell(rows: Iterable[Any]) -> Iterable[Any]:
    return reduce(iadd, rows, [])  # twice as fast as a chain


def _packed(cells: tuple[Any, ...]) -> Doubles:
    pack = struct.Struct(f"{len(cells)}d").pack
    try:
        return np.frombuffer(pack(*cells))
    except struct.error:
        return np.frombuffer(pack(*[math.nan if cell is None else cell for cell in cells]))


def _is_small(data: Any) -> bool:
    return bool(data.ndim == 2 and 0 < data.size <= _FEW_CELLS)


def records_in(frame: Any, texts: Sequence[str]) -> list[dict[Any, Any]] | None:
    """A small pandas frame's rows, if these columns hold only strings and gaps, which Arrow would keep."""
    if not _is_small(frame):
        return None
    names = frame.columns.tolist()
    if len({str(name).strip() for name in names}) < len(names) or not set(texts) <= set(names):
        return None
    records = [dict(zip(names, row, strict=True)) for row in frame.to_numpy(object).tolist()]
    cells = [record[name] for record in records for name in texts]
    are_texts = all(type(cell) is str or (type(cell) in _CELLS and not text_of(cell)) for cell in cells)
    return records if are_texts else None


class PlainRows:
    def __init__(
        self, names: Sequence[str], numbers: Numbers, spans: Sequence[tuple[Categories, slice]], width: int
    ) -> None:
        self._lengths, self._width, self._flagged = {len(names)}, width, numbers.flagged
        self._moves = np.array([numbers.fill, numbers.shift, numbers.factor])
        self._sources = np.array(numbers.sources, np.int64)
        self._spans, self._starts = spans, [span.start for _, span in spans]
        self._spellings = [_Spellings(code) for code, _ in spans]
        self._places = np.array([at for _, span in spans for at in range(span.start, span.stop)], np.int64)
        self._is_whole = numbers.width + len(self._places) == width
        sources = numbers.sources, [code.source for code, _ in spans]
        self._by_position = [_picker(each) for each in sources]
        if numbers.sources == list(range(len(names))):
            self._by_position[0] = _every_cell
        self._by_name = [_picker([names[source] for source in each]) for each in sources]

    def encode(self, data: Any) -> Found | None:
        """From a list or a small array. The features of dates and free text are left unfilled."""
        if type(data) in (list, JsonRows):
            return self._encode_rows(data) if data else None
        if type(data) is not np.ndarray or not _is_small(data) or not self._is_whole:
            return None
        if data.dtype.kind in "fiub" and not self._spellings:
            return self._encode_matrix(data)
        return self._encode_rows(data.tolist()) if data.dtype.kind in "iubO" else None

    def _encode_rows(self, rows: Sequence[Any]) -> Found | None:
        kinds = {type(rows[0])} if len(rows) == 1 else set(map(type, rows))
        if kinds == {dict}:
            pick_numbers, pick_categories = self._by_name
        elif kinds <= {list, tuple} and set(map(len, rows)) == self._lengths:
            pick_numbers, pick_categories = self._by_position
        else:
            return None
        coded = b""
        try:
            cells = tuple(pick_numbers(rows))
            if type(rows) is not JsonRows and not _NUMBERS.issuperset(map(type, cells)):
                return None
            values = _packed(cells)
            if self._spellings:
                coded = b"".join(map(getitem, cycle(self._spellings), pick_categories(rows)))
        except (KeyError, TypeError, struct.error):
            return None
        return self._features(len(rows), values, coded)

    def _encode_matrix(self, matrix: NDArray[Any]) -> Found | None:
        if {matrix.shape[1]} != self._lengths:
            return None
        values = matrix.take(self._sources, axis=1).astype(np.float64, copy=False)
        return self._features(len(matrix), np.frombuffer(values.tobytes()), b"")

    def _features(self, count: int, values: Doubles, coded: bytes) -> Found | None:
        out = np.empty((count, self._width), np.float32)
        if not _encode(
            values, self._moves, self._flagged, np.frombuffer(coded, np.float32), self._places, out
        ):
            return None
        unseen = {}
        if _UNSEEN in coded:
            is_unseen = np.isnan(out[:, self._starts])
            for at in np.flatnonzero(is_unseen.any(axis=0)).tolist():
                code, span = self._spans[at]
                rows = unseen[code.source] = is_unseen[:, at].nonzero()[0]
                out[rows, span] = code.features[-1]
        return out, unseen

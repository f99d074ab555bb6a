"""A request's JSON. A long array of numbers goes straight to NumPy, and all else becomes Python's values."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
from fastapi import HTTPException

from cellsvm.core.arrays import Doubles
from cellsvm.table.long_json import PIECE_BYTES
from cellsvm_schema.inference import InferenceRequest, InputTensor
from cellsvm_service.reading.json_pieces import BadPiece, array_pieces, parse_json

_DATA = re.compile(rb'"data"\s*+:\s*+\[')
_NUMBERS = frozenset({float, int, type(None)})
_LARGEST_EXACT_WHOLE = 2.0**53
_MARK = "\0"  # with a number, stands where an array was taken out
_MOST_ARRAYS = 4096


def parse_request(text: bytes) -> InferenceRequest:
    if len(text) > PIECE_BYTES and (spans := list(_long_arrays(text))):
        with suppress(BadPiece, HTTPException):
            return _parse_in_pieces(text, spans)
    return InferenceRequest.model_validate(parse_json(text))


def _long_arrays(text: bytes) -> Iterator[tuple[int, int]]:
    """A guess at what lies between the brackets of each long `data` that holds no text."""
    position = 0
    for _ in range(_MOST_ARRAYS):
        if not (found := _DATA.search(text, position)):
            return
        end = text.find(b'"', found.end()) % (len(text) + 1)  # the text's end, if there is no quote
        position = text.find(b"}", found.end(), end) % (end + 1)
        if (stop := text.rfind(b"]", found.end(), position)) - found.end() > PIECE_BYTES:
            yield found.end(), stop


def _parse_in_pieces(text: bytes, spans: list[tuple[int, int]]) -> InferenceRequest:
    ends = [0, *chain.from_iterable(spans), len(text)]
    *kept, last = (text[start:stop] for start, stop in zip(ends[::2], ends[1::2], strict=True))
    skeleton = b"".join(b'%b"\\u0000", %d' % (part, at) for at, part in enumerate(kept)) + last
    if skeleton.count(b"\\u0000") != len(spans):
        raise BadPiece
    request = InferenceRequest.model_validate(parse_json(skeleton))
    marked = [given for given in request.inputs if type(given.data) is list and given.data[:1] == [_MARK]]
    if [given.data for given in marked] != [[_MARK, at] for at in range(len(spans))]:
        raise BadPiece
    for given, span in zip(marked, spans, strict=True):
        vars(given)["data"] = _numbers(given, array_pieces(text, *span))
    return request


def _numbers(given: InputTensor, pieces: Iterator[list[Any]]) -> Doubles:
    blocks, are_rows = [], None
    for cells in pieces:
        are_rows = set(map(type, cells[:1])) == {list} if are_rows is None else are_rows
        if are_rows:
            if set(map(type, cells)) != {list} or set(map(len, cells)) != {given.shape[-1]}:
                raise BadPiece
            cells = list(chain.from_iterable(cells))
        if not _NUMBERS.issuperset(map(type, cells)):
            raise BadPiece
        try:
            blocks.append(np.fromiter(cells, np.float64, len(cells)))
        except OverflowError:
            raise BadPiece from None
    numbers = np.concatenate(blocks)
    if not given.datatype.startswith("FP") and (np.abs(numbers) >= _LARGEST_EXACT_WHOLE).any():
        raise BadPiece
    return numbers

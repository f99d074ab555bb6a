"""A request's JSON: whole, or a long array's items as they are parsed, so that they are never all held."""

import re
from collections.abc import Iterator
from typing import Any

import orjson
from fastapi import HTTPException
from pydantic_core import from_json

from cellsvm.table.limits import check_json_values
from cellsvm.table.long_json import PIECE_BYTES, parse_in_pieces

_FIRST_SIGN = re.compile(rb"\s*+(.?)", re.DOTALL)
_ENDS = {b"[": re.compile(rb"\]\s*+,"), b"{": re.compile(rb"\}\s*+,")}
_COMMA = re.compile(rb",")


def parse_json(text: bytes) -> Any:
    check_json_values(text)
    try:
        return parse_in_pieces(text, _parse)
    except ValueError as error:
        raise HTTPException(400, f"The body is not valid JSON: {error}.") from error


class BadPiece(Exception):
    """The text is not the inside of one array. Parsing the whole body tells why."""


def array_pieces(body: bytes, start: int, stop: int) -> Iterator[list[Any]]:
    """The items of the array whose brackets enclose body[start:stop].

    A cut is guessed. One inside a string or an item leaves a piece that cannot be parsed, and is moved on.
    """
    first = _FIRST_SIGN.match(body, start, stop)
    ends, size = _ENDS.get(first[1] if first else b"", _COMMA), PIECE_BYTES
    opening = start
    while start <= stop:
        found = ends.search(body, min(start + size, stop), stop)
        cut = found.end() - 1 if found else stop
        check_json_values(piece := b"[%b]" % body[start:cut])
        try:
            items = parse_in_pieces(piece, _parse)
        except ValueError:
            if cut == stop:
                raise BadPiece from None
            size = 2 * (cut - start)
            continue
        if not items and (start, cut) != (opening, stop):  # a stray comma
            raise BadPiece
        yield items
        start, size = cut + 1, PIECE_BYTES


def _parse(text: bytes) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return from_json(text)  # slower, but it takes the NaN that Python writes for a gap

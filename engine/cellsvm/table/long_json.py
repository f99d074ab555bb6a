"""JSON of any length and shape, in steps so short that other threads go on.

Parsing, collecting and freeing millions of values would each hold the GIL for one long call.
"""

import gc
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from pydantic_core import from_json

PIECE_BYTES = 2**16
# No fewer: Arrow drops the GIL for an instant in each call, which restarts a waiting thread's timer.
VALUES_AT_ONCE = 2**15
MAX_DEPTH = 200

Loads = Callable[[bytes], Any]

_SPACE = re.compile(rb"[ \t\r\n]*+")
_PLACE = re.compile(r" at line (\d+) column (\d+)$")
_CLOSERS = {b"[": b"]", b"{": b"}"}


class LongList(list[Any]):
    """Frees its values a few at a time."""

    def __del__(self) -> None:
        while self:
            del self[-VALUES_AT_ONCE // 64 :]  # a value may be a row


class _LongDict(dict[str, Any]):
    def __del__(self) -> None:
        while self:
            self.popitem()


@contextmanager
def collector_paused() -> Iterator[None]:
    """For as long as a document's rows are held. They have no cycles, and each collection would walk them."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def parse_in_pieces(text: bytes, loads: Loads = from_json) -> Any:
    """What `loads` gives. It sees only short texts, unless one string is long."""
    if len(text) <= 2 * PIECE_BYTES or text[(start := _past_space(text, 0)) : start + 1] not in _CLOSERS:
        return loads(text)
    value, end = _container(text, start, 0, loads)
    if (end := _past_space(text, end)) < len(text):
        raise _mistake("trailing characters", text, end)
    return value


def warm_up_parsing() -> None:
    _container(b"[]", 0, 0, from_json)


def count_in(text: bytes, sign: bytes, stop: int) -> int:
    return sum(text.count(sign, at, min(at + PIECE_BYTES, stop)) for at in range(0, stop, PIECE_BYTES))


def _container(text: bytes, at: int, depth: int, loads: Loads) -> tuple[Any, int]:
    """The array or object that opens at `at`, and where it ends."""
    from cellsvm.table.json_cuts import next_cut  # numba is slow to import, and short texts need none

    if depth > MAX_DEPTH:
        raise _mistake("recursion limit exceeded", text, at)
    opener, opening, signs = text[at : at + 1], at, np.frombuffer(text, np.uint8)
    closer = _CLOSERS[opener]
    whole: Any = LongList() if opener == b"[" else _LongDict()
    while True:
        # Each level scans the start of a long member again, so deeper ones look less far.
        cut = next_cut(signs, at + 1, at + 1 + PIECE_BYTES // (depth + 1))
        sign = text[cut : cut + 1]
        ending = sign + _CLOSERS[sign] + closer if sign in _CLOSERS else closer if sign == b"," else sign
        try:
            piece = loads(opener + text[at + 1 : cut] + ending)
        except ValueError as error:
            raise _moved(error, text, at) from None
        if sign in _CLOSERS:
            (key,) = piece if opener == b"{" else [0]
            piece[key], end = _container(text, cut, depth + 1, loads)
            cut = _past_space(text, end)
            if (sign := text[cut : cut + 1]) not in (b",", closer):
                raise _mistake(f"expected `,` or `{closer.decode()}`", text, cut)
        elif not piece and (at != opening or sign == b","):
            raise _mistake("stray comma", text, cut)
        (whole.extend if opener == b"[" else whole.update)(piece)
        if sign == closer:
            return whole, cut + 1
        at = cut


def _past_space(text: bytes, at: int) -> int:
    space = _SPACE.match(text, at)
    assert space
    return space.end()


def _moved(error: ValueError, text: bytes, start: int) -> ValueError:
    """From a place in the piece that begins at `start` to the place in the whole."""
    if not (place := _PLACE.search(words := str(error))):
        return error
    return _mistake(words[: place.start()], text, start, int(place[1]), int(place[2]))


def _mistake(words: str, text: bytes, start: int, line: int = 1, column: int = 1) -> ValueError:
    if line == 1:
        column += start - text.rfind(b"\n", 0, start) - 1
    line += count_in(text, b"\n", start)
    return ValueError(f"{words} at line {line} column {column}")

"""JSON of any length and shape, in steps so short that other threads go on.

Parsing or freeing millions of values would hold the GIL for one long call.
"""

import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic_core import from_json

from cellsvm.errors import LimitError

PIECE_BYTES = 2**16
# No fewer: Arrow drops the GIL for an instant in each call, which restarts a waiting thread's timer.
VALUES_AT_ONCE = 2**15
MAX_DEPTH = 200
MOST_VALUES_HELD = 10**6  # beside the arrays that are left in the text
BEFORE_VALUES = b",[{"  # every value but the first follows one of these

Loads = Callable[[bytes], Any]
Route = tuple[str | int, ...]  # keys from the top down, with 0 for every member of an array

_BYTES_ON_ROUTE = 16  # so that many short arrays are left, too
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


class LongArray:
    """An array that is left in its text, so that its members need never all be held."""

    def __init__(self, parser: "_Parser", at: int, depth: int) -> None:
        self._parser, self._at, self._depth = parser, at, depth
        cut, commas, text = at, 0, parser.text
        while cut == at or text[cut : cut + 1] == b",":  # by the cuts that `pieces` will ask for again
            found = parser.next_cut(cut, PIECE_BYTES)
            cut, passed = (
                parser.next_cut(cut, len(text)) if text[found[0] : found[0] + 1] in _CLOSERS else found
            )
            commas += passed
        if text[cut : cut + 1] != b"]":
            deque(self.pieces(), 0)  # finds the mistake
        self.end, self._count = cut + 1, commas + (_past_space(text, at + 1) < cut)

    def __len__(self) -> int:
        return self._count

    def pieces(self, size: int = PIECE_BYTES) -> Iterator[list[Any]]:
        """The members of each `size` bytes or so. A mistake in the text is raised when it is reached."""
        for piece, _ in self._parser.pieces(self._at, self._depth, min(size, PIECE_BYTES)):
            self._parser.values_held = 0
            yield piece


def parse_in_pieces(text: bytes, loads: Loads = from_json, leave: Route | None = None) -> Any:
    """What `loads` gives. It sees only short texts, unless one string is long.

    In a long text, an array at the route `leave` may come as a `LongArray`, and little else may be there.
    """
    if len(text) <= 2 * PIECE_BYTES or text[(start := _past_space(text, 0)) : start + 1] not in _CLOSERS:
        return loads(text)
    value, end = _Parser(text, loads, leave is not None).container(start, 0, leave)
    if (end := _past_space(text, end)) < len(text):
        raise _mistake("trailing characters", text, end)
    return value


def warm_up_parsing() -> None:
    _Parser(b"[]", from_json).container(0, 0)


def count_in(text: bytes, signs: bytes, start: int, stop: int) -> int:
    starts = range(start, stop, PIECE_BYTES)
    return sum(text.count(sign, at, min(at + PIECE_BYTES, stop)) for at in starts for sign in signs)


@dataclass
class _Parser:
    text: bytes
    loads: Loads
    is_bounded: bool = False
    values_held: int = 0
    _cuts: dict[int, tuple[int, int]] = field(default_factory=dict)  # of whole pieces, by where they begin

    def next_cut(self, at: int, size: int) -> tuple[int, int]:
        from cellsvm.table.json_cuts import next_cut  # numba is slow to import, and short texts need none

        if size == PIECE_BYTES and at in self._cuts:
            return self._cuts[at]
        found: tuple[int, int] = next_cut(np.frombuffer(self.text, np.uint8), at + 1, at + 1 + size)
        return self._cuts.setdefault(at, found) if size == PIECE_BYTES else found

    def container(self, at: int, depth: int, leave: Route | None = None) -> tuple[Any, int]:
        """The array or object that opens at `at`, and where it ends."""
        if depth > MAX_DEPTH:
            raise _mistake("recursion limit exceeded", self.text, at)
        is_array = self.text[at] in b"["
        if is_array and leave == ():
            return (array := LongArray(self, at, depth)), array.end
        whole: Any = LongList() if is_array else _LongDict()
        # Each level scans the start of a long member again, so deeper ones look less far.
        size = _BYTES_ON_ROUTE if leave else PIECE_BYTES // (depth + 1)
        for piece, cut in self.pieces(at, depth, size, leave, self.is_bounded):
            (whole.extend if is_array else whole.update)(piece)
            at = cut
        return whole, at + 1

    def pieces(
        self, at: int, depth: int, size: int, leave: Route | None = None, counts_values: bool = False
    ) -> Iterator[tuple[Any, int]]:
        """A container's members, a few at a time, with the place of the comma or the closer after them."""
        text, opening = self.text, at
        closer = _CLOSERS[opener := text[at : at + 1]]
        while True:
            cut, _ = self.next_cut(at, size)
            sign = text[cut : cut + 1]
            self.values_held += counts_values and count_in(text, BEFORE_VALUES, at, cut)
            if self.values_held > MOST_VALUES_HELD:
                raise LimitError(
                    f"The JSON holds more than {MOST_VALUES_HELD:,} values in one row, or beside its rows, "
                    "which is the limit. Send a list of flat rows."
                )
            ending = sign + _CLOSERS[sign] + closer if sign in _CLOSERS else closer if sign == b"," else sign
            try:
                piece = self.loads(opener + text[at + 1 : cut] + ending)
            except ValueError as error:
                raise _moved(error, text, at) from None
            if sign in _CLOSERS:
                (key,) = piece if opener == b"{" else [0]
                onward = leave[1:] if leave and leave[0] == key else None
                piece[key], end = self.container(cut, depth + 1, onward)
                cut = _past_space(text, end)
                if (sign := text[cut : cut + 1]) not in (b",", closer):
                    raise _mistake(f"expected `,` or `{closer.decode()}`", text, cut)
            elif not piece and (at != opening or sign == b","):
                raise _mistake("stray comma", text, cut)
            yield piece, cut
            if sign == closer:
                return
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
    line += count_in(text, b"\n", 0, start)
    return ValueError(f"{words} at line {line} column {column}")

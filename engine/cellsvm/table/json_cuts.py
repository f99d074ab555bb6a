"""Where a JSON array or object can be cut, found without the GIL."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

_QUOTE, _BACKSLASH, _COMMA, _OPENER, _CLOSER = b'"\\,{}'
_AS_BRACE = 0x20  # the bit by which a bracket differs from a brace


@njit(cache=True, nogil=True)
def next_cut(text: NDArray[np.uint8], start: int, limit: int) -> tuple[int, int]:
    """Among a container's members: its closer, or else its last comma before `limit`, or else the opener of
    a member that goes on past `limit`, or else the text's end. Also the commas that were passed."""
    depth, comma, commas, opener, at = 0, -1, 0, -1, start
    while at < len(text):
        if at >= limit and (comma >= 0 or depth):
            return comma if comma >= 0 else opener, commas
        sign = text[at]
        if sign == _QUOTE:
            at += 1
            while at < len(text) and text[at] != _QUOTE:
                at += 2 if text[at] == _BACKSLASH else 1
        elif sign | _AS_BRACE == _OPENER:
            opener, depth = opener if depth else at, depth + 1
        elif sign | _AS_BRACE == _CLOSER:
            if not depth:
                return at, commas
            depth -= 1
        elif sign == _COMMA and not depth:
            comma, commas = at, commas + 1
        at += 1
    return len(text), commas

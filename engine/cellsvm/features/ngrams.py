"""A text as the set of its words, pairs of words and runs of characters, each known only by a hash.

Where a script has no spaces, as in Chinese or Thai, each character is a word. So is a mark or an emoji.
"""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cellsvm.core.arrays import Floats, Ints

LONGEST_TEXT = 10_000  # characters; the rest is not read
RUN = 4
# What joins into words: Latin to Sinhala, Georgian, more Latin and Greek, and Hangul.
_LETTERS = "''", "09", "az", "\xc0\u0dff", "\u10a0\u10ff", "\u1e00\u1fff", "\u2019\u2019", "\uac00\ud7af"
_RANGES = np.array([[ord(end) for end in ends] for ends in _LETTERS])
_IS_LETTER = np.zeros(_RANGES.max() + 2, bool)
for _first, _last in _RANGES:
    _IS_LETTER[_first : _last + 1] = True
WORD = re.compile(f"[{''.join('-'.join(ends) for ends in _LETTERS)}]+|\\S")


def ngrams(texts: Sequence[str], has_runs: bool) -> tuple[Ints, Ints]:
    """Folded text i has the distinct keys from starts[i] to starts[i + 1]. An empty text has the key 0."""
    padded = [f" {text[:LONGEST_TEXT]} " for text in texts]
    points = np.frombuffer("".join(padded).encode("utf-32-le", "replace"), np.uint32)
    return _ngrams(points, np.array([*accumulate(map(len, padded))], np.int64), _IS_LETTER, has_runs)


@njit(inline="always")
def _joined(key: Any, more: Any) -> Any:
    key = (key ^ np.uint64(more)) * np.uint64(0x9E3779B97F4A7C15)
    return key ^ (key >> np.uint64(29))


@njit(cache=True, nogil=True)
def _ngrams(
    points: NDArray[np.uint32], ends: Ints, is_letter: NDArray[np.bool_], has_runs: bool
) -> tuple[Ints, Ints]:
    starts, keys = np.zeros(len(ends) + 1, np.int64), np.empty(3 * len(points), np.int64)
    slots, nothing, first = np.zeros(64, np.int64), np.uint64(0), 0
    for row, end in enumerate(ends):
        count, word, last = starts[row], nothing, nothing
        for k in range(first + 1, end - 1):
            if points[k] != 32:
                word = _joined(word + np.uint64(1), 39 if points[k] == 0x2019 else points[k])
                top = len(is_letter) - 1
                if not (is_letter[min(points[k], top)] and is_letter[min(points[k + 1], top)]):
                    keys[count], keys[count + 1] = word, _joined(last * np.uint64(3), word)
                    count, word, last = count + 1 + (last != nothing), nothing, word
        for k in range(first, end - RUN + 1 if has_runs else first):
            run = np.uint64(RUN)
            for j in range(k, k + RUN):
                run = _joined(run, points[j])
            keys[count] = run
            count += 1
        # A table of the keys met so far drops repeats several times faster than a sort.
        size = 64
        while size < 4 * (count - starts[row]):
            size *= 2
        slots = slots if size <= len(slots) else np.empty(size, np.int64)
        slots[:size], kept = 0, starts[row]
        for k in range(starts[row], count):
            key = keys[k] & 0x7FFF_FFFF_FFFF_FFFF
            slot = key & (size - 1)
            while slots[slot] != 0 and slots[slot] != key:
                slot = (slot + 1) & (size - 1)
            keys[kept] = key
            kept += slots[slot] == 0
            slots[slot] = key
        if kept == starts[row]:
            keys[kept], kept = 0, kept + 1
        starts[row + 1], first = kept, end
    return starts, keys[: starts[-1]]


@njit(cache=True, nogil=True)
def weighted_sums(starts: Ints, numbers: Ints, rarity: Floats, weights: Floats, is_unit: bool) -> Floats:
    """[texts, outputs] of weights[number] * rarity[number], whose last is for the number -1, of no weight.

    With `is_unit`, each text's rarities are first scaled to length 1.
    """
    scores, sums = np.empty((len(starts) - 1, weights.shape[1]), np.float32), np.empty(weights.shape[1])
    for row in range(len(scores)):
        sums[:], squares = 0.0, 1e-30
        for number in numbers[starts[row] : starts[row + 1]]:
            squares += rarity[number] ** 2
            for output in range(len(sums) * (number >= 0)):
                sums[output] += rarity[number] * weights[number, output]
        for output in range(len(sums)):
            scores[row, output] = sums[output] / (np.sqrt(squares) if is_unit else 1.0)
    return scores

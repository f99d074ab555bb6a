"""A hash table that numbers 64-bit keys: feature indices, and tuples of them."""

import secrets
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cellsvm.core.arrays import Ints

Slots = NDArray[np.int32]
ABSENT = -1
_SALT = secrets.randbits(62)  # so that no file can choose keys that collide; no result depends on it


@dataclass(frozen=True)
class Numbering:
    keys: Ints  # each once, in the order of their numbers
    slots: Slots
    salt: int

    @classmethod
    def of(cls, keys: Ints) -> tuple[Self, Ints]:
        """Numbers the keys in order of first appearance. Also returns each one's number."""
        distinct, slots, numbers = _number(keys, _SALT)
        return cls(distinct, slots, _SALT), numbers

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + self.slots.nbytes

    def find(self, keys: Ints) -> Ints:
        """Each key's number, or ABSENT."""
        return _find(self.keys, self.slots, self.salt, keys)


@njit(inline="always")
def _slot_of(distinct: Ints, slots: Slots, salt: int, key: int) -> Any:
    """The slot that holds the key's number, or the empty one that would."""
    mixed = np.uint64(key ^ salt) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    mask = np.uint64(len(slots) - 1)
    slot = (mixed >> np.uint64(32)) & mask
    while slots[slot] != ABSENT and distinct[np.uint64(slots[slot])] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


@njit(cache=True, nogil=True)
def _insert(
    keys: Ints, start: int, distinct: Ints, count: int, slots: Slots, salt: int, numbers: Ints
) -> tuple[int, int]:
    """Goes on from `start` until the table is half full. Returns where it stopped, and the new count."""
    for k in range(start, len(keys)):
        slot = _slot_of(distinct, slots, salt, keys[k])
        if slots[slot] == ABSENT:
            if 2 * count >= len(slots):
                return k, count
            slots[slot], distinct[count] = count, keys[k]
            count += 1
        numbers[k] = slots[slot]
    return len(keys), count


def _number(keys: Ints, salt: int) -> tuple[Ints, Slots, Ints]:
    distinct, numbers = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    done, count, size = 0, 0, 1 << max(len(keys).bit_length() - 4, 6)
    while True:
        slots = np.full(size, ABSENT, np.int32)
        _insert(distinct[:count], 0, distinct, 0, slots, salt, np.empty(count, np.int64))
        done, count = _insert(keys, done, distinct, count, slots, salt, numbers)
        if done == len(keys):
            return distinct[:count].copy(), slots, numbers
        size *= 2


@njit(cache=True, nogil=True)
def _find(distinct: Ints, slots: Slots, salt: int, keys: Ints) -> Ints:
    numbers = np.empty(len(keys), np.int64)
    for k in range(len(keys)):
        numbers[k] = slots[_slot_of(distinct, slots, salt, keys[k])]
    return numbers

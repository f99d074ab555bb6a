"""Random choices that follow from a row's content, so that row order and batching never change them."""

import zlib

import numpy as np

from cellsvm.arrays import Doubles, Hashes
from cellsvm.features.hashing import mix


def lots(hashes: Hashes, seed: int, purpose: str) -> Doubles:
    """A uniform number in [0, 1) for each hash, independent between purposes."""
    salt = np.uint64(zlib.crc32(purpose.encode()) << 32 | seed)
    return (mix(hashes + salt) >> np.uint64(11)) * 2.0**-53

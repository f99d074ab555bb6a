"""Hashes that are the same in every process, and random draws that follow from a row's content alone."""

import zlib
from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from cellsvm.core.arrays import Doubles, Floats, Hashes


def mix(values: Hashes) -> Hashes:
    """SplitMix64's step: every bit of a value reaches every bit of its hash."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def hash_texts(texts: Sequence[str]) -> Hashes:
    digests = b"".join(blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(digests, "<u8")


def hash_rows(features: Floats) -> Hashes:
    multipliers = mix(np.arange(features.shape[1], dtype=np.uint64)) | np.uint64(1)
    return mix(np.einsum("ij,j->i", features.view(np.uint32), multipliers))


def uniform_draws(hashes: Hashes, seed: int, purpose: str) -> Doubles:
    """A uniform number in [0, 1) for each hash, independent between purposes."""
    salt = np.uint64(zlib.crc32(purpose.encode()) << 32 | seed)
    return (mix(hashes + salt) >> np.uint64(11)) * 2.0**-53

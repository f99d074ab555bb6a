"""Hashes that are the same in every process, unlike Python's own."""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from cellsvm.arrays import Floats, Hashes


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

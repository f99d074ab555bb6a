"""A seeded, stratified choice of rows, made from the classes' counts alone."""

import numpy as np

from cellsvm.arrays import Flags, Ints

FEWEST_OF_A_CLASS = 50


class Sampler:
    """Lays the classes end to end, picks places on that line, and knows a row's place when it comes by."""

    def __init__(self, counts: Ints, size: int, seed: int) -> None:
        self._next_place = np.cumsum(counts) - counts
        self._picked: Ints | None = None
        if size < counts.sum():
            quotas = np.minimum(counts, np.maximum(np.rint(counts * size / counts.sum()), FEWEST_OF_A_CLASS))
            rng = np.random.default_rng(seed)
            picks = [
                start + rng.choice(count, int(quota), replace=False)
                for start, count, quota in zip(self._next_place, counts, quotas, strict=True)
            ]
            self._picked = np.sort(np.concatenate(picks))

    def pick(self, strata: Ints) -> Flags:
        """Which of the next usable rows, of these classes, are in the sample."""
        if self._picked is None:
            return np.ones(len(strata), bool)
        counts = np.bincount(strata, minlength=len(self._next_place))
        order = np.argsort(strata.astype(np.int16), kind="stable")
        places = np.arange(len(strata)) + np.repeat(self._next_place - (np.cumsum(counts) - counts), counts)
        self._next_place += counts
        is_picked = np.empty(len(strata), bool)
        is_picked[order] = self._picked.take(np.searchsorted(self._picked, places), mode="clip") == places
        return is_picked

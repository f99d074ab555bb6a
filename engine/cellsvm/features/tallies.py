"""Running summaries of the feature columns, the same wherever the batches are cut."""

from collections.abc import Sequence

import numpy as np

from cellsvm.arrays import Doubles
from cellsvm.features.cells import Cells
from cellsvm.table.columns import pooled_array
from cellsvm.table.spelling import category_of

MAX_CATEGORIES = 20_000


class NumberTally:
    """For each column: its range, and how many cells are numbers, gaps and words."""

    def __init__(self, sources: Sequence[int]) -> None:
        self.sources = sources
        self.rows = 0
        self.low, self.high = np.full(len(sources), np.inf), np.full(len(sources), -np.inf)
        self.not_numbers, self.words = np.zeros((2, len(sources)), np.int64)
        self.is_binary = np.ones(len(sources), bool)
        self.first_word: dict[int, str] = {}
        self.first_infinity: dict[int, str] = {}

    def add(self, cells: Cells) -> Doubles:
        """Returns the numbers, [columns, rows], with NaN for gaps and words."""
        block = pooled_array(len(self.sources), len(cells))
        for at, source in enumerate(self.sources):
            block[at], words = cells.parsed(source)
            if len(words):
                self.words[at] += len(words)
                if at not in self.first_word:
                    self.first_word[at] = cells.place(words[0], source)
        low, high = block.min(axis=1), block.max(axis=1)
        for at in np.flatnonzero(~(np.isfinite(low) & np.isfinite(high))).tolist():
            values = block[at]
            self.not_numbers[at] += np.isnan(values).sum()
            low[at], high[at] = np.fmin.reduce(values), np.fmax.reduce(values)
            if at not in self.first_infinity and (is_infinite := np.isinf(values)).any():
                self.first_infinity[at] = cells.place(int(is_infinite.argmax()), self.sources[at])
        self.rows += len(cells)
        self.low, self.high = np.fmin(self.low, low), np.fmax(self.high, high)
        self.is_binary &= np.isnan(low) | (((low == 0) | (low == 1)) & ((high == 0) | (high == 1)))
        for at in np.flatnonzero(self.is_binary & (low < high)).tolist():
            self.is_binary[at] = not ((block[at] > 0) & (block[at] < 1)).any()
        return block


class WordTally:
    """The rows of a column's gaps, and of its first MAX_CATEGORIES distinct texts.

    Weights do not count. They often follow the class, so a rare text's weight would betray its label.
    """

    def __init__(self, source: int) -> None:
        self.source = source
        self.slots = {"": 0}
        self._rows = np.zeros(2, np.int64)  # the last slot is for the texts that came too late

    def add(self, cells: Cells) -> None:
        texts, known = cells.texts(self.source), len(self.slots)
        slots = np.array([self._slot(category_of(text)) for text in texts.distinct])[texts.codes]
        self._rows = np.insert(self._rows, [known] * (len(self.slots) - known), 0)
        np.add.at(self._rows, slots, 1)

    def _slot(self, key: str) -> int:
        if len(self.slots) > MAX_CATEGORIES:
            return self.slots.get(key, -1)
        return self.slots.setdefault(key, len(self.slots))

    @property
    def gaps(self) -> int:
        return int(self._rows[0])

    @property
    def counts(self) -> dict[str, int]:
        """Rows by text, gaps apart."""
        return {key: int(count) for key, count in zip(self.slots, self._rows, strict=False) if key}

    @property
    def shares(self) -> dict[str, float]:
        """Each text's share of the rows, largest first. The empty text is the gaps."""
        shares = zip(self.slots, (self._rows / self._rows.sum()).tolist(), strict=False)
        return dict(sorted((pair for pair in shares if pair[1]), key=lambda pair: (-pair[1], pair[0])))

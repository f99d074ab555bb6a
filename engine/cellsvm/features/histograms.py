"""How a column's values spread over a few bins. Counts of later rows in the same bins show drift."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from cellsvm.core.arrays import Floats, Ints
from cellsvm.features.values import RawValues
from cellsvm.table.spelling import BOOLEANS, Respelling
from cellsvm_schema.reading import ColumnKind

MOST_CATEGORIES, MOST_COMMON_NUMBERS = 20, 3
FEWEST_OF_A_CATEGORY = 10  # rarer ones would be the commonest by luck, and seem to fall off later
_BY_ROWS, _BY_VALUES = np.linspace(0, 1, 6), np.linspace(0.1, 0.9, 5)
_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Histogram:
    """The first bin holds the gaps. Numbers then have a bin below, at and above each edge.

    Any other column has one for the rest, and then one for each category.
    """

    counts: list[Annotated[int, Field(ge=0, lt=2**53)]]
    edges: list[float] | None = None
    categories: dict[str, int] = field(default_factory=dict)  # each spelling's bin

    def __post_init__(self) -> None:
        bins = range(2, len(self.counts))
        if len(bins) < 2 * len(self.edges or ()) or len(self.counts) < 2:
            raise ValueError("a histogram has too few bins")
        if not all(at in bins for at in self.categories.values()):
            raise ValueError("a category has no bin")

    @classmethod
    def of_numbers(cls, values: NDArray[Any]) -> "Histogram":
        """Besides the quantiles of the rows, the edges are those of the distinct values, and the commonest.

        A column of mostly zeros then has several too.
        """
        values = np.sort(_single(values))  # and so they are quicker to count, too
        known = values[~np.isnan(values)]
        distinct, rows = np.unique(known, return_counts=True)
        common = np.argsort(-rows, kind="stable")[:MOST_COMMON_NUMBERS]
        places = ((known, _BY_ROWS), (distinct, _BY_VALUES)) if len(known) else ()
        edges = {edge for own, at in places for edge in own[(at * (len(own) - 1)).astype(int)].tolist()}
        edges |= set(distinct[common[rows[common] > 1]].tolist())
        empty = cls([0] * (2 * len(edges) + 2), sorted(edges))
        return replace(empty, counts=empty.count_numbers(values).tolist())

    @classmethod
    def of_words(cls, pieces: Sequence[RawValues], source: int, kind: ColumnKind) -> "Histogram":
        """Later dates and other texts are to be expected, so of those only the gaps are told apart."""
        tally = _tally(pieces, source)
        ranked = sorted(tally, key=lambda key: (-tally[key], key)) if kind in ("category", "boolean") else []
        common = [key for key in ranked if key and tally[key] >= FEWEST_OF_A_CATEGORY][:MOST_CATEGORIES]
        is_boolean = tuple(sorted(filter(None, tally))) in BOOLEANS  # then yes also answers to true and 1
        bins = {key: at for keys in (BOOLEANS if is_boolean else [common]) for at, key in enumerate(keys, 2)}
        empty = cls([0] * (max(bins.values(), default=1) + 1), None, bins)
        return replace(empty, counts=empty.count_words(pieces, source).tolist())

    def count_words(self, pieces: Sequence[RawValues], source: int) -> Ints:
        counts = np.zeros(len(self.counts), np.int64)
        for key, rows in _tally(pieces, source).items():
            counts[self.categories.get(self._respelling.find(key) or key, 1) if key else 0] += rows
        return counts

    @cached_property
    def _respelling(self) -> Respelling:
        return Respelling(self.categories)

    def count_numbers(self, values: NDArray[Any]) -> Ints:
        values = _single(values)
        bins = 1 + self._edges.searchsorted(values) + self._edges.searchsorted(values, "right")
        return np.bincount(np.where(np.isnan(values), 0, bins), minlength=len(self.counts))

    @cached_property
    def _edges(self) -> Floats:
        return _single(np.array(self.edges))


def _single(values: NDArray[Any]) -> Floats:
    """So that 0.1 is at the same edge, whichever precision it comes in."""
    return np.asarray(values, np.float64).clip(-_LARGEST, _LARGEST).astype(np.float32)


def _tally(pieces: Iterable[RawValues], source: int) -> Counter[str]:
    tally = Counter[str]()
    for piece in pieces:
        for key, rows in piece.categories(source).counted():
            tally[key] += rows
    return tally

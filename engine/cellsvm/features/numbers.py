"""Numeric columns, all at once: gaps filled and flagged, and values brought within float32's reach."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cellsvm.core.arrays import Doubles, Floats, Ints
from cellsvm.errors import DataError, ModelFileError
from cellsvm.features.values import RawValues
from cellsvm.table.spelling import shown

LARGEST_FEATURE = 1e18  # its square is still a float32
_SAFE_SPREADS = (1e-12, 1e12)
_LARGEST_OFFSET = 2.0**14  # in spreads: ten of float32's 24 bits are left to tell values apart
_LARGEST_EXACT_WHOLE = 2.0**24
_QUARTILES = np.array([0.25, 0.5, 0.75])


@dataclass(frozen=True)
class Numbers:
    """A feature is (value - shift) * factor. After them come the flags of the columns that had gaps."""

    sources: list[int]
    fill: Doubles
    shift: Doubles
    factor: Doubles
    flagged: Ints  # positions in `sources`

    def __setstate__(self, _: object) -> None:
        """Such a pickle comes to this class before any that has moved."""
        raise ModelFileError(
            "cellsvm 0.1.0 wrote this pickle. Open it with cellsvm.migrate.from_pickle(path)."
        )

    @property
    def width(self) -> int:
        return len(self.sources) + len(self.flagged)

    @cached_property
    def _is_moved(self) -> bool:
        return bool(self.shift.any() or (self.factor != 1).any())

    def encode(self, raw: RawValues, out: Floats) -> None:
        values = raw.numbers(self.sources)
        if not values.size:
            return
        low, high = float(values.min()), float(values.max())
        is_ordinary = low >= -LARGEST_FEATURE and high <= LARGEST_FEATURE  # so there is no NaN either
        if len(self.flagged):
            out[:, len(self.sources) :] = np.isnan(values[:, self.flagged])
        if self._is_moved or not is_ordinary:
            raw.refuse_infinite(values, self.sources)
            values = self.moved(values)
        out[:, : len(self.sources)] = values

    def moved(self, values: Doubles) -> Doubles:
        with np.errstate(over="ignore"):
            values = (np.where(np.isnan(values), self.fill, values) - self.shift) * self.factor
        return values.clip(-LARGEST_FEATURE, LARGEST_FEATURE)


def quartiles(columns: Doubles, weight: Doubles) -> Doubles:
    """[3, columns] from [columns, rows], gaps apart. Weight 2 counts as two rows. May reorder `columns`."""
    if (weight != weight[0]).any():
        return np.array([_weighted_quartiles(values, weight) for values in columns]).reshape(-1, 3).T
    columns.sort(axis=1)
    counts = np.full(len(columns), len(weight))
    has_gaps = np.isnan(columns[:, -1])
    counts[has_gaps] -= np.isnan(columns[has_gaps]).sum(axis=1)
    ranks, which = np.outer(_QUARTILES, counts), np.arange(len(columns))
    below, above = columns[which, np.ceil(ranks).astype(int) - 1], columns[which, ranks.astype(int)]
    middle: Doubles = below / 2 + above / 2
    return middle


def _weighted_quartiles(values: Doubles, weight: Doubles) -> Doubles:
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    if not len(order):
        return np.full(3, np.nan)
    cumulative = np.cumsum(weight[order])
    ranks = _QUARTILES * cumulative[-1]
    below, above = (values[order[cumulative.searchsorted(ranks * (1 + side))]] for side in (-1e-12, 1e-12))
    middle: Doubles = below / 2 + above / 2
    return middle


def shift_and_factor(quarts: Doubles, low: Doubles, high: Doubles) -> tuple[Doubles, Doubles]:
    """Exactly 0 and 1 unless float32 would lose the column. The factor is a power of two, so it is exact."""
    lower, median, upper = quarts
    half_spread = np.where(upper > lower, upper / 2 - lower / 2, high / 2 - low / 2)
    half_offset = np.abs(median) / 2
    # Large whole numbers lose digits early, but only where they all lie far from 0 can a shift save any.
    allowed = np.where(np.abs(median) > _LARGEST_EXACT_WHOLE, 2.0, _LARGEST_OFFSET)
    shift = np.where((half_spread > 0) & (half_offset / allowed > half_spread), median, 0.0)
    size = np.where(half_spread > 0, half_spread, half_offset)
    is_safe = (size == 0) | ((size >= _SAFE_SPREADS[0]) & (size <= _SAFE_SPREADS[1]))
    return shift, np.where(is_safe, 1.0, np.ldexp(1.0, (-np.frexp(size)[1]).clip(-1022, 1022)))


def refuse_unfit(names: Sequence[str], low: Doubles, high: Doubles) -> None:
    """For scaling='none', where the values must reach the kernel as they are."""
    for name, least, most in zip(names, low, high, strict=True):
        size = max(abs(least), abs(most))
        is_out_of_range = size > LARGEST_FEATURE or 0 < size < 1 / LARGEST_FEATURE
        if is_out_of_range or (least < most and np.float32(least) == np.float32(most)):
            raise DataError(
                f"Column {shown(name)} runs from {least:.17g} to {most:.17g}, which float32 cannot hold, "
                "and scaling='none' forbids moving it. Rescale the column, or leave scaling unset."
            )

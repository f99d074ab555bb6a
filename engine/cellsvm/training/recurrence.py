"""Tables with few distinct points, such as a handful of categories, whose new rows are never new points.

Folds leave a point out with all its rows, which there says little about later rows. Rows that repeat a
point with other targets are fresh draws, not copies. One among many hardly moves the fit, so the fitted
score is as good as a held-out one.
"""

from dataclasses import replace

import numpy as np

from cellsvm.core.arrays import Flags, Ints
from cellsvm.core.rows import Distinct

MANY_ROWS = 10
MIXED_SHARE = 0.1  # of the crowded points; where fewer have several targets, the repeats may be mere copies
MOST_DRAWS = 40_000


def _point_of(rows: Distinct) -> Ints:
    return np.cumsum(rows.point_starts()) - 1


def mostly_recur(rows: Distinct, times: int = MANY_ROWS) -> bool:
    """Whether most rows are at a point that has at least `times` rows."""
    sizes = np.bincount(_point_of(rows), rows.copies)
    return bool(2 * sizes[sizes >= times].sum() > sizes.sum())


def fresh_draws(rows: Distinct) -> Flags:
    """The rows at crowded points, if the table's repeats are evidently drawn anew."""
    point = _point_of(rows)
    is_crowded = np.bincount(point, rows.copies) >= MANY_ROWS
    mixed = np.count_nonzero(is_crowded & (np.bincount(point) > 1))
    is_drawn_anew = mixed >= max(MIXED_SHARE * is_crowded.sum(), 1)
    # With a group column, later rows come from other groups.
    is_fresh: Flags = is_drawn_anew & is_crowded[point] & (rows.group == rows.identity)
    return is_fresh


def one_by_one(rows: Distinct, is_fresh: Flags) -> tuple[Distinct, Ints]:
    """The rows with fresh draws no longer merged, in random order, and the position that each came from."""
    thinning = min(MOST_DRAWS / rows.copies[is_fresh].sum(), 1.0)
    times = np.where(is_fresh, np.ceil(rows.copies * thinning), 1).astype(np.int64)
    source = np.random.default_rng(0).permutation(np.repeat(np.arange(len(rows)), times))
    return replace(rows, weight=rows.weight / times, copies=-(-rows.copies // times))[source], source

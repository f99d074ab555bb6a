"""Tables with few distinct points, such as a handful of categories, whose new rows are never new points.

Folds leave a point out with all its rows, which there says little about later rows. Rows that repeat a
point with other targets are fresh draws, not copies. One among many hardly moves the fit, so the fitted
score is as good as a held-out one.
"""

from dataclasses import replace

import numpy as np

from cellsvm.core.arrays import Doubles, Flags, Ints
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


def evidence_weights(rows: Distinct) -> Doubles:
    """The rows' weights, adding up to their effective number (Kish). Mere copies count as one row."""
    shares = rows.weight / (rows.weight.sum() or 1)
    weights: Doubles = shares / (shares @ (shares / np.where(fresh_draws(rows), rows.copies, 1)) or 1)
    return weights


def recurring_shares(rows: Distinct) -> Doubles:
    """How far each row stands for later ones that repeat a training point. A repeat may be a mere copy."""
    point = _point_of(rows)
    sizes = np.bincount(point, rows.copies)
    is_sure = (sizes >= MANY_ROWS) & (2 * np.count_nonzero(sizes >= MANY_ROWS) > len(sizes))
    shares = np.where(is_sure[point] | fresh_draws(rows), 1, 0.5 * (sizes > 1)[point])
    return np.where(rows.group == rows.identity, shares, 0)


def without_one_copy(rows: Distinct, y: Doubles, held_out: Doubles, fitted: Doubles) -> Doubles:
    """A least-squares fit's scores without one copy of each row, from those with its point out and in."""
    point = _point_of(rows)
    weight = np.bincount(point, rows.weight)[point]
    missed = np.array([np.bincount(point, own * rows.weight)[point] for own in y]) / weight - held_out
    leverage = ((fitted - held_out) * missed).sum(axis=0) / np.maximum((missed**2).sum(axis=0), 1e-30)
    own = (leverage * rows.weight / rows.copies / weight).clip(0, 0.99)
    scores: Doubles = fitted - own / (1 - own) * (y - fitted)
    return scores


def one_by_one(rows: Distinct, is_fresh: Flags) -> tuple[Distinct, Ints]:
    """The rows with fresh draws no longer merged, in random order, and the position that each came from."""
    thinning = min(MOST_DRAWS / rows.copies[is_fresh].sum(), 1.0)
    times = np.where(is_fresh, np.ceil(rows.copies * thinning), 1).astype(np.int64)
    source = np.random.default_rng(0).permutation(np.repeat(np.arange(len(rows)), times))
    return replace(rows, weight=rows.weight / times, copies=-(-rows.copies // times))[source], source

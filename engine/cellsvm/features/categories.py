"""Choosing a category column's features, and fitting target means where there are too many categories."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from cellsvm.core.arrays import Doubles, Floats, Ints
from cellsvm.features.batches import Piece
from cellsvm.features.codes import Categories, FeatureKind
from cellsvm.features.encoder import MEAN_FOLDS, Encoder, mean_fold
from cellsvm.table.spelling import BOOLEANS

MAX_ONE_HOT = 32
ONE_HOT_BUDGET = 1024  # shared by all columns
MAX_MEANS = 8
MOST_BLENDED_CLASSES = 64  # the additive member fits each in turn; with more, target means stand in for it
_COMMONEST = 4
_FEWEST_CODES = 8
_CLASSES_JUDGED = 2  # the largest; each one is another chance of a false alarm
_SURE = 3.0  # standard errors
# The correlation of successive jumps is -0.5 where order means nothing, and positive on a curve.
_ZIGZAG = 0.2
_LARGEST_FOLDED_SHARE = 0.05
_SMOOTHING_WEIGHT = 10.0  # as if every category also had this many rows at the overall mean


def one_hot_bound(columns: int) -> int:
    return min(max(ONE_HOT_BUDGET // max(columns, 1), _COMMONEST + 1), MAX_ONE_HOT)


def code_categories(source: int, shares: dict[str, float], bound: int, means: int) -> tuple[Categories, str]:
    """The code and its description. `shares` is largest first; `means` is how many target means there are."""
    values = [key for key in shares if key]
    if len(values) <= 2:
        return _two_valued(source, values, "" in shares)
    if len(shares) <= bound:
        table = np.eye(len(shares) + 1, len(shares), dtype=np.float32)
        return Categories(source, _numbered(sorted(shares)), table, len(shares)), (
            f"One indicator for each of its {len(values)} categories{', and one for gaps' * ('' in shares)}."
        )
    common = list(shares)[: bound - 1]
    if sum(shares[key] for key in common) >= 1 - _LARGEST_FOLDED_SHARE:
        rows = dict.fromkeys(shares, bound - 1) | _numbered(sorted(common))
        return Categories(source, rows, np.eye(bound, dtype=np.float32), bound), (
            f"One indicator for each of its {len(common)} commonest categories, and one for the other "
            f"{len(shares) - len(common):,}."
        )
    frequency = np.log([*shares.values(), min(shares.values())])
    table = np.column_stack([np.eye(len(frequency), _COMMONEST), frequency]).astype(np.float32)
    unfitted = np.zeros((MEAN_FOLDS + 1, len(table), means), np.float32)
    return Categories(source, _numbered(shares), table, _COMMONEST, unfitted), (
        f"Its {len(values):,} categories are encoded by their frequency"
        f"{', their cross-fitted target means' * (means > 0)} and indicators for the {_COMMONEST} commonest."
    )


def code_with_novelty(source: int, shares: dict[str, float]) -> tuple[Categories, str]:
    table = np.eye(len(shares) + 1, dtype=np.float32)
    return Categories(source, _numbered(sorted(shares)), table, len(table)), (
        f"One indicator for each of its {len(shares)} values, and one for any other."
    )


def number_categories(source: int, counts: Mapping[str, int]) -> Categories:
    """`counts` has the rows of each category, and of the gaps."""
    recurring = (key for key, count in counts.items() if count > 1)
    rows = _numbered(sorted(recurring, key=lambda key: (-counts[key], key)))
    table = np.array([*range(len(rows)), -1], np.float32)[:, None]
    if (pair := tuple(sorted(filter(None, counts)))) in BOOLEANS:
        rows |= {
            key: rows[own] for each in BOOLEANS for key, own in zip(each, pair, strict=True) if own in rows
        }
    return Categories(source, rows, table, 0, role=FeatureKind.CATEGORY_NUMBER, by_value=True, warns=False)


def rank_categories(source: int, levels: list[str]) -> Categories:
    """For an ordered category. A gap or a stranger is put in the middle."""
    table = np.array([*range(len(levels)), (len(levels) - 1) / 2], np.float32)[:, None]
    return Categories(source, _numbered(levels), table, 0, role=FeatureKind.MEASURE, warns=False)


def may_be_codes(values: Doubles) -> bool:
    """Whether they are whole numbers that mostly recur, and more than a curve can pass through."""
    if (np.floor(values) < values).any():
        return False
    sizes = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    return bool(len(sizes) >= _FEWEST_CODES and 2 * np.count_nonzero(sizes == 1) <= sizes.sum())


def acts_as_codes(values: Doubles, targets: Doubles) -> bool:
    """Whether the target jumps up and down between neighbouring values, by more than chance.

    `targets` is [outputs, rows], standardised, with NaN where one may not be seen. A jump is the statistic
    of a permutation test on two neighbours' rows, so its square averages 1 by chance, however rare a class.
    """
    is_filled = ~np.isnan(values) & ~np.isnan(targets).any(axis=0)
    if not may_be_codes(values := values[is_filled]):
        return False
    _, member, sizes = np.unique(values, return_inverse=True, return_counts=True)
    both = sizes[1:] + sizes[:-1]
    for own in targets[:_CLASSES_JUDGED, is_filled]:
        sums, squares = np.bincount(member, own), np.bincount(member, own**2)
        variance = (squares[1:] + squares[:-1] - (sums[1:] + sums[:-1]) ** 2 / both) / (both - 1)
        is_telling = (variance > 1e-9) & (both > 2)
        steps = (np.diff(sums / sizes) * np.sqrt(sizes[1:] * sizes[:-1] / both))[is_telling]
        jumps = (steps / np.sqrt(variance[is_telling])).clip(-_SURE, _SURE)  # one cliff is no proof
        is_rough = (jumps**2 - 1).sum() > _SURE * (3 * len(jumps)) ** 0.5
        if is_rough and jumps[1:] @ jumps[:-1] < -_ZIGZAG * (jumps @ jumps):
            return True
    return False


def _numbered(keys: Iterable[str]) -> dict[str, int]:
    return {key: row for row, key in enumerate(keys)}


def _two_valued(source: int, values: list[str], has_gaps: bool) -> tuple[Categories, str]:
    if len(values) == 1:
        table = np.array([[1], [0]], np.float32)
        treatment = f"One indicator, for {values[0]!r} against a gap."
        return Categories(source, {values[0]: 0}, table, 1), treatment
    pair = tuple(sorted(values))
    # A column of yes and no also understands true and 1.
    spellings = BOOLEANS if pair in BOOLEANS else [pair]
    rows = {key: row for spelling in spellings for row, key in enumerate(spelling)}
    usual = rows[values[0]]
    table = np.array([[0, 0], [1, 0], [usual, 1], [usual, 0]], np.float32)[:, : 1 + has_gaps]
    return Categories(source, {**rows, "": 2}, table.copy(), 1 + has_gaps), (
        f"One indicator, for {pair[1]!r} against {pair[0]!r}{', and one for gaps' * has_gaps}."
    )


def classes_with_means(class_counts: Ints, most: int = MAX_MEANS) -> Ints:
    """The largest classes. Of all the classes one is left out, as the shares add up to 1."""
    return np.argsort(-class_counts, kind="stable")[: min(np.count_nonzero(class_counts) - 1, most)]


def with_target_means(encoder: Encoder, pieces: Iterable[Piece], classes: Ints | None) -> Encoder:
    """Fit the means of the target, or of each of `classes`, in the codes that have room for them."""
    sums = {
        at: (code, np.zeros((MEAN_FOLDS, len(code.table), code.means.shape[2] + 1)))
        for at, code in enumerate(encoder.codes)
        if isinstance(code, Categories) and code.means is not None and code.means.size
    }
    if not sums:
        return encoder
    for piece in pieces:
        group, raw = encoder.groups_in(piece.raw), encoder.input_values(piece.raw)
        folds = mean_fold(group)
        weight = piece.weight * ~encoder.reserve.holds(group) if encoder.reserve else piece.weight
        targets = piece.target if classes is None else piece.target[:, None] == classes
        amounts = np.column_stack([np.ones(len(folds)), targets]) * weight[:, None]
        for code, total in sums.values():
            np.add.at(total, (folds, code.look_up(raw)[0]), amounts)
    fitted = {at: replace(code, means=_smoothed_means(total)) for at, (code, total) in sums.items()}
    return replace(encoder, codes=[fitted.get(at, code) for at, code in enumerate(encoder.codes)])


def _smoothed_means(sums: Doubles) -> Floats:
    """From [folds, categories, weight and weighted targets] to each category's departure from the mean."""
    means = []
    for left_out in range(MEAN_FOLDS + 1):
        total = sums[np.arange(MEAN_FOLDS) != left_out].sum(axis=0)
        weight, targets = total[:, :1], total[:, 1:]
        overall = targets.sum(axis=0) / (weight.sum() or 1)
        means.append((targets - weight * overall) / (weight + _SMOOTHING_WEIGHT))
    departures = np.array(means)
    departures[:, -1] = 0  # an unseen category says nothing
    # A power of two keeps any unit of the target within float32, and is too coarse to carry a row's target.
    exponent = int(np.frexp(np.abs(departures).max())[1] / 32) * 32
    return np.asarray(np.ldexp(departures, -exponent), np.float32)

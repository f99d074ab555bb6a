"""How much the scores move when a column takes another row's value."""

from collections.abc import Callable

import numpy as np

from cellsvm.core.arrays import Doubles, Floats, Ints
from cellsvm.core.sparse_rows import SparseRows
from cellsvm.features.codes import FeatureKind
from cellsvm.features.encoder import Encoder
from cellsvm.features.vocabulary import Vocabulary

FEWEST_PROBES = 64
MOST_OPERATIONS = 5e8  # rows scored, times the vectors that each meets, times the features
FEWEST_COLUMNS = 64  # that are tried, however much that takes
VALUES_AT_ONCE = 1 << 20
MOST_SPARSE_VALUES, MOST_NAMED = 1 << 18, 100
FEWEST_SPARSE_PROBES = 4
NUDGE = 0.2  # towards another row, because a model is not typical at its own training rows

Score = Callable[[Floats], Doubles]  # from encoded rows to [outputs, rows]


def nudged(encoder: Encoder, probes: Floats) -> Floats:
    is_measure = (encoder.kinds == FeatureKind.MEASURE) & ~encoder.is_indicator
    return np.where(is_measure, probes + np.float32(NUDGE) * (np.roll(probes, 1, axis=0) - probes), probes)


def importances(encoder: Encoder, probes: Floats, score: Score, vectors_met: float) -> dict[str, float]:
    """Shares of the root mean square move, which add up to 1, largest first."""
    if encoder.vocabulary:
        return _by_removal(encoder.vocabulary, SparseRows.of(probes), score, vectors_met)
    columns, width = np.unique(encoder.sources), probes.shape[1]
    affordable = MOST_OPERATIONS / (max(vectors_met, 1) * max(width, 16))
    base = nudged(encoder, probes)[: max(int(affordable / len(columns)), FEWEST_PROBES)]
    donors = np.roll(probes, len(probes) // 2, axis=0)[: len(base)]
    moved, scores = np.zeros(columns.max() + 1), score(base)
    tried = columns
    if len(columns) > (most := max(int(affordable / len(base)), FEWEST_COLUMNS)):
        tried = _most_related(encoder.sources, probes, score(probes))[:most]
    step = max(VALUES_AT_ONCE // base.size, 1)
    for some in np.split(tried, range(step, len(tried), step)):
        changed = score(
            np.where((encoder.sources == some[:, None])[:, None], donors, base).reshape(-1, width)
        )
        moves = changed.reshape(len(scores), len(some), -1) - scores[:, None]
        moved[some] = np.linalg.norm(moves / (np.abs(scores).max() or 1), axis=(0, 2))
    order = columns[np.argsort(-moved[columns], kind="stable")]
    return {encoder.inputs[column].name: float(moved[column] / (moved.sum() or 1)) for column in order}


def _most_related(sources: Ints, probes: Floats, scores: Doubles) -> Ints:
    """The columns, by how closely one of their features follows the scores."""
    features, outputs = (own - own.mean(axis=0, dtype=np.float64) for own in (probes, scores.T))
    closeness = np.linalg.norm(outputs.T @ features, axis=0) / np.maximum(
        np.linalg.norm(features, axis=0), 1e-300
    )
    ranked = sources[np.argsort(-closeness, kind="stable")]
    return ranked[np.sort(np.unique(ranked, return_index=True)[1])]


def _by_removal(
    vocabulary: Vocabulary, probes: SparseRows, score: Score, vectors_met: float
) -> dict[str, float]:
    """Each of a probe's values is left out in turn. Probes that are too long for that are passed over."""
    room = min(MOST_SPARSE_VALUES, MOST_OPERATIONS / 5 / max(vectors_met, 1))
    probes = probes[probes.lengths**2 <= MOST_SPARSE_VALUES]
    probes = probes[: max(int(np.searchsorted(np.cumsum(probes.lengths**2), room)), FEWEST_SPARSE_PROBES)]
    if not len(probes.values):
        return {}
    copies = probes[probes.owners]
    lacking = copies.where(copies.columns != probes.columns[copies.owners])
    whole = score(vocabulary.shaped(probes))[:, probes.owners]
    features, owner = np.unique(probes.columns, return_inverse=True)
    moved = np.bincount(owner, np.abs(score(vocabulary.shaped(lacking)) - whole).sum(axis=0))
    order = np.argsort(-moved, kind="stable")[:MOST_NAMED]
    return {vocabulary.name(features[k]): float(moved[k] / (moved.sum() or 1)) for k in order}

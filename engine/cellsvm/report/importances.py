"""How much the scores move when a column takes another row's value."""

from collections.abc import Callable

import numpy as np

from cellsvm.core.arrays import Doubles, Floats
from cellsvm.core.sparse_rows import SparseRows
from cellsvm.features.encoder import Encoder
from cellsvm.features.vocabulary import Vocabulary

FEWEST_PROBES = 4
MOST_OPERATIONS = 1e8  # rows scored, times the vectors that each meets, times the features
MOST_SPARSE_VALUES, MOST_NAMED = 1 << 18, 100
NUDGE = 0.2  # towards another row, because a model is not typical at its own training rows


def importances(
    encoder: Encoder, probes: Floats, score: Callable[[Floats], Doubles], vectors_met: float
) -> dict[str, float]:
    """Shares that add up to 1, largest first. `score` maps encoded rows to [outputs, rows]."""
    if encoder.vocabulary:
        return _by_removal(encoder.vocabulary, SparseRows.of(probes), score, vectors_met)
    columns, width = np.unique(encoder.sources), probes.shape[1]
    count = max(int(MOST_OPERATIONS / (len(columns) * max(vectors_met, 1) * max(width, 16))), FEWEST_PROBES)
    base = np.where(
        encoder.is_indicator, probes, probes + np.float32(NUDGE) * (np.roll(probes, 1, axis=0) - probes)
    )[:count]
    donors = np.roll(probes, len(probes) // 2, axis=0)[:count]
    moved, scores = np.zeros(len(columns)), score(base)
    step = max((1 << 22) // base.size, 1)
    for start in range(0, len(columns), step):
        owns = encoder.sources == columns[start : start + step, None]
        changed = score(np.where(owns[:, None], donors, base).reshape(-1, width)).reshape(
            len(scores), len(owns), -1
        )
        moved[start : start + step] = np.abs(changed - scores[:, None]).sum(axis=(0, 2))
    order = np.argsort(-moved, kind="stable")
    return {encoder.inputs[columns[k]].name: float(moved[k] / (moved.sum() or 1)) for k in order}


def _by_removal(
    vocabulary: Vocabulary, probes: SparseRows, score: Callable[[Floats], Doubles], vectors_met: float
) -> dict[str, float]:
    """Each of a probe's values is left out in turn. Probes that are too long for that are passed over."""
    room = min(MOST_SPARSE_VALUES, MOST_OPERATIONS / max(vectors_met, 1))
    probes = probes[probes.lengths**2 <= MOST_SPARSE_VALUES]
    probes = probes[: max(int(np.searchsorted(np.cumsum(probes.lengths**2), room)), FEWEST_PROBES)]
    if not len(probes.values):
        return {}
    copies = probes[probes.owners]
    lacking = copies.where(copies.columns != probes.columns[copies.owners])
    whole = score(vocabulary.shaped(probes))[:, probes.owners]
    features, owner = np.unique(probes.columns, return_inverse=True)
    moved = np.bincount(owner, np.abs(score(vocabulary.shaped(lacking)) - whole).sum(axis=0))
    order = np.argsort(-moved, kind="stable")[:MOST_NAMED]
    return {vocabulary.name(features[k]): float(moved[k] / (moved.sum() or 1)) for k in order}

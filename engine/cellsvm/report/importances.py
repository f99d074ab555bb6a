"""How much the scores move when a column takes another row's value."""

from collections.abc import Callable

import numpy as np

from cellsvm.arrays import Doubles, Floats
from cellsvm.features.encoder import Encoder

FEWEST_PROBES = 4
MOST_OPERATIONS = 1e8  # rows scored, times the vectors that each meets, times the features
NUDGE = 0.2  # towards another row, because a model is not typical at its own training rows


def importances(
    encoder: Encoder, probes: Floats, score: Callable[[Floats], Doubles], vectors_met: float
) -> dict[str, float]:
    """Shares that add up to 1, largest first. `score` maps encoded rows to [outputs, rows]."""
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

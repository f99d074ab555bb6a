"""Where a quadratic loss starts at a new C: the best combination of its last few solutions.

Along C a solution is a rational function, which those few span closely, and their products with the
kernel are known, so no kernel value is read.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cellsvm.core.arrays import Doubles

REMEMBERED = 3
DAMPING = 1e-6  # keeps nearly equal solutions from cancelling, which would magnify their rounding


class Past(NamedTuple):
    b: Doubles  # [..., points]
    scores: Doubles  # K b


def remembering(history: Sequence[Past], latest: Past) -> list[Past]:
    return [latest, *history[: REMEMBERED - 1]]


def best_combination(history: Sequence[Past], y: Doubles, ridge: Doubles) -> Past:
    """Minimises b'(K + ridge)b/2 - y'b over the span of `history`, for each problem apart."""
    b, scores = (np.stack(arrays, axis=-2) for arrays in zip(*history, strict=True))
    curvature = b @ (scores + ridge[..., None, :] * b).swapaxes(-1, -2)
    diagonal = np.einsum("...ii->...i", curvature)
    diagonal += DAMPING * diagonal + 1e-300
    shares = np.linalg.solve(curvature, b @ y[..., None]).swapaxes(-1, -2)
    return Past((shares @ b)[..., 0, :], (shares @ scores)[..., 0, :])

"""The squared loss on a few explicit features X, exactly: (X'DX + 1/(2C)) w = X'Dy, with D the rows' weights.

The dual's own coefficients grow with C and all but cancel, which float32 could not store. So these are
the smallest that give the same w, and with it the same scores: b = DX (X'DX)^-1 w.
"""

import numpy as np
import scipy  # which loads scipy.sparse on first use

from cellsvm.core.arrays import Doubles, positions_by_key
from cellsvm.core.control import Control
from cellsvm.solvers.backend import Request, Solution
from cellsvm.solvers.cpu.linear.design import Design

VALUES_AT_ONCE = 1 << 18
NEGLIGIBLE = 1e-13  # of the largest eigenvalue

Spectrum = tuple[Doubles, Doubles, Doubles]  # of X'DX: values and vectors, and X'Dy along those


def solve_narrow_ridge(request: Request, design: Design, control: Control) -> Solution:
    (starts, features, values), folds, y = design.shared, request.folds, request.dual.y
    rows = scipy.sparse.csr_array(
        (values.astype(np.float64), features.astype(np.int64), starts), (y.shape[1], design.width)
    )
    spectra = request.previous.warm_start if request.previous else _spectra(request, rows, control)
    b, held_out, fitted = np.empty((len(y), *folds.trained.shape)), np.zeros(y.shape), np.zeros(y.shape)
    for fit, (sizes, directions, pulls) in enumerate(spectra):
        w = pulls / (sizes + 0.5 / request.C)
        scores, smallest = np.split((rows @ (directions @ np.vstack([w, w / sizes]).T)).T, 2)
        b[:, fit] = smallest * (request.dual.above[0] * folds.trained[fit])
        np.copyto(held_out, scores, where=folds.fold == fit)
        fitted += scores / len(spectra)
    return Solution(b, held_out, fitted, 0.0, True, spectra)


def _spectra(request: Request, rows: "scipy.sparse.csr_array", control: Control) -> list[Spectrum]:
    """For each fit. The rows of one fold are trained on by the same fits, so they are summed once."""
    y, folds, width = request.dual.y, request.folds, rows.shape[1]
    sums = np.zeros((len(folds.trained), width + len(y), width))
    for _, members in positions_by_key(folds.fold + 1):
        own = np.zeros(sums.shape[1:])
        for some in np.array_split(members, -(-len(members) * width // VALUES_AT_ONCE)):
            control.check()
            roots = np.sqrt(request.dual.above[0, some])
            block = rows[some].toarray() * roots[:, None]
            own[:width] += block.T @ block
            own[width:] += (y[:, some] * roots) @ block
        sums[folds.trained[:, members[0]]] += own
    spectra = []
    for own in sums:
        sizes, directions = np.linalg.eigh(own[:width])
        kept = sizes > NEGLIGIBLE * sizes[-1]
        spectra.append((sizes[kept], directions[:, kept], own[width:] @ directions[:, kept]))
    return spectra

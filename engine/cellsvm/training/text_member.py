"""The `text` member: the encoder's text scores in a straight sum, with one factor for each column."""

import numpy as np

from cellsvm.core.arrays import Doubles
from cellsvm.core.rows import Distinct
from cellsvm.features.encoder import Encoder
from cellsvm.problems.problem import Problem
from cellsvm.scorers.additive import Additive, Terms

REACH = 8.0  # of a text's score, in deviations of the target


def fit_text_member(encoder: Encoder, problem: Problem, rows: Distinct) -> Additive:
    """By least squares. The rows' text scores are cross-fitted, and so few factors flatter nothing."""
    spans = [span for _, span in encoder.text_scores]
    positions = np.array([1] if problem.classes == 2 else range(problem.classes or 1))
    directions = [code.directions(positions) for code, _ in encoder.text_scores]
    parts = np.array([rows.features[:, span] @ own for span, own in zip(spans, directions, strict=True)])
    y, weight = problem.least_squares().targets(rows.target).T, rows.weight / rows.weight.sum()
    means, root = weight @ parts, np.sqrt(weight)[:, None]
    design = ((parts - means[:, None]) * root).reshape(len(parts), -1).T
    factors = np.linalg.lstsq(design, ((y - weight @ y) * root).ravel())[0]

    slopes: Doubles = np.vstack([factor * own for factor, own in zip(factors, directions, strict=True)])
    values = slopes[:, None] * np.array([-REACH, REACH, REACH])[:, None]
    values[0] += weight @ y - factors @ means
    features, none = (
        np.concatenate([np.arange(span.start, span.stop) for span in spans]),
        np.zeros(0, np.int64),
    )
    knots, starts = (
        np.tile(np.array([-REACH, REACH], np.float32), len(features)),
        2 * np.arange(len(features) + 1),
    )
    terms = Terms(features, np.diff(starts), knots, starts, none.reshape(0, 2), none, starts[:1].copy())
    return Additive(terms, values.reshape(-1, len(positions)).astype(np.float32))

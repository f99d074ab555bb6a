from itertools import combinations

import numpy as np
import pytest

from cellsvm.problems.calibration import KNOTS, Link
from cellsvm.problems.problem import Problem

RANDOM = np.random.default_rng(0)


def test_the_link_is_the_broken_line_through_zero_with_its_slopes():
    link = Link(KNOTS, RANDOM.uniform(0.1, 5, len(KNOTS) + 1), RANDOM.normal(size=3))
    corners, scores = np.array([-50, *KNOTS, 50]), RANDOM.normal(0, 2, (3, 200))
    heights = np.cumsum([0, *np.diff(corners) * link.slopes])
    logits = np.interp(scores, corners, heights) - np.interp(0, corners, heights) + link.shifts[:, None]
    assert link.logits(scores) == pytest.approx(logits)
    assert link.probabilities(scores) == pytest.approx(np.exp(logits) / np.exp(logits).sum(axis=0))
    assert Link(KNOTS, link.slopes, np.zeros(3)).logits(link.shifted(scores)) == pytest.approx(logits)


def test_with_pairs_a_class_scores_its_worst_margin():
    scores, margins = RANDOM.normal(size=(10, 7)), np.full((5, 5, 7), np.inf)
    for own, (first, second) in zip(scores, combinations(range(5), 2), strict=True):
        margins[first, second], margins[second, first] = -own, own
    assert np.array_equal(Problem("hinge", 5, pairs=True).class_scores(scores), margins.min(axis=1))

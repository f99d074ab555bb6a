"""What turns scores into answers."""

import math
from typing import TYPE_CHECKING

import numpy as np

from cellsvm.core.checks import distinct_positions, finite, positions, require, shaped
from cellsvm.outputs.classes import ClassOutputs
from cellsvm.outputs.clusters import ClusterOutputs
from cellsvm.outputs.novelty import NoveltyOutputs
from cellsvm.outputs.numbers import NumberOutputs
from cellsvm.outputs.thresholds import NormalScores
from cellsvm.outputs.votes import VoteOutputs
from cellsvm.scorers.clusters import Clusters
from cellsvm_schema.config import WITH_CLASSES

if TYPE_CHECKING:
    from cellsvm.model import Model

LARGEST_LABEL = 2**63


def check_outputs(model: "Model", scores: int) -> None:
    outputs, classes, scenario = model.outputs, model.classes, model.scenario
    require(
        (scenario in WITH_CLASSES)
        == (classes is not None)
        == isinstance(outputs, ClassOutputs | VoteOutputs),
        "scenario",
    )
    require((scenario == "one_class") == isinstance(outputs, NoveltyOutputs), "scenario")
    is_clustering = scenario == "clustering"
    require(
        is_clustering == isinstance(outputs, ClusterOutputs) == isinstance(model.expansion, Clusters),
        "scenario",
    )
    levels = outputs.problem.levels if isinstance(outputs, NumberOutputs) else ()
    require(list(levels) == (model.levels or []), "levels")
    if isinstance(outputs, ClassOutputs | VoteOutputs) and classes is not None:
        require(len(set(classes)) == len(classes) >= 2 and len(set(map(type, classes))) == 1, "classes")
        require(all(isinstance(label, str) or abs(label) < LARGEST_LABEL for label in classes), "classes")
        require(model.given_labels is None or len(model.given_labels) == len(classes), "classes")
        if isinstance(outputs, VoteOutputs):
            _check_votes(outputs, len(classes), scores)
        else:
            _check_classes(outputs, len(classes), scores)
    elif isinstance(outputs, NumberOutputs):
        _check_numbers(outputs, scores)
    elif isinstance(outputs, NoveltyOutputs):
        require(scores == 1 and math.isfinite(outputs.offset), "threshold")
        _check_normal_scores(outputs.held_out)
        _check_normal_scores(outputs.reserved)
        finite("held-out rows", outputs.weight, len(outputs.held_out.scores))


def _check_classes(outputs: ClassOutputs, classes: int, scores: int) -> None:
    problem, held = outputs.problem, outputs.held_out
    require(
        problem.classes == classes and problem.outputs == scores and 0 <= outputs.point < scores, "outputs"
    )
    require(problem.pairs or not outputs.eliminates, "outputs")
    positions("held-out rows", held.truth, classes)
    shaped("held-out rows", held.scores, scores if classes == 2 else classes, len(held.truth))
    finite("held-out rows", held.weight, len(held.truth))
    shaped("held-out rows", held.copies, len(held.truth))
    if link := outputs.link:
        finite("calibration", link.knots, None)
        finite("calibration", link.slopes, len(link.knots) + 1)
        finite("calibration", link.shifts, classes)
        require((link.slopes > 0).all() and (np.diff(link.knots) > 0).all(), "calibration")
    if threshold := outputs.threshold:
        require(classes == 2 and threshold.positive in (0, 1) and math.isfinite(threshold.value), "threshold")
    if outputs.costs is not None:
        finite("costs", outputs.costs, classes, classes)
    _check_normal_scores(outputs.reserved)


def _check_votes(outputs: VoteOutputs, classes: int, scores: int) -> None:
    distinct_positions("classes", outputs.order, classes)
    require(len(outputs.order) == classes and outputs.pairs == scores, "outputs")
    if outputs.sigmoids is not None:
        finite("calibration", outputs.sigmoids, 2, scores)


def _check_numbers(outputs: NumberOutputs, scores: int) -> None:
    problem, scale = outputs.problem, outputs.problem.scale
    require(not problem.classes and not problem.odds and problem.outputs == scores, "outputs")
    numbers = [outputs.stretch, outputs.floor, outputs.ceiling, scale.centre, scale.half_range, scale.pole]
    require(
        all(number is None or math.isfinite(number) for number in [*numbers, scale.side]), "target's scale"
    )
    if outputs.shifts is not None:
        finite("levels", outputs.shifts, scores)
    if misses := outputs.misses:
        shaped("intervals", misses.values, None)
        finite("intervals", misses.shares, len(misses.values))


def _check_normal_scores(normal: NormalScores | None) -> None:
    if normal:
        finite("held-out rows", normal.scores, None)
        shaped("held-out rows", normal.copies, len(normal.scores))
        require((normal.copies > 0).all(), "held-out rows")

"""Compiles the numba code, or loads it from the cache, by running it on a small table."""

import numpy as np

from cellsvm.cells.tree import grow_tree
from cellsvm.core.arrays import Floats
from cellsvm.core.kernel import Kernel
from cellsvm.core.pool import Pool
from cellsvm.features.codes import TextScores
from cellsvm.features.numbers import Numbers
from cellsvm.features.plain_rows import PlainRows
from cellsvm.features.region import fit_region
from cellsvm.features.scaling import Space
from cellsvm.model import Model
from cellsvm.problems.calibration import KNOTS, Link
from cellsvm.problems.problem import Problem
from cellsvm.scorers.additive import Additive, Terms
from cellsvm.scorers.feature_lines import FeatureLines
from cellsvm.solvers.cpu.backend import CpuBackend
from cellsvm.solvers.cpu.sources import MIRRORING_FEATURES
from cellsvm.table import as_table, read_table
from cellsvm.training import train
from cellsvm.training.product import SUBSET
from cellsvm.warmup.sparse import warm_up_sparse
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles

JOBS: list[dict[str, object]] = [
    {"feature_weights": "learned", "cell_size": 60},
    {"folds": 2, "cells": "overlap"},
    {"scenario": "feature_line"},
    {"scenario": "clustering"},
]


def warm_up(training: bool) -> None:
    """Without `training`, only what prediction needs."""
    read_table(b"a,b\n1,2\n")  # loads its libraries now, and not in a job or a request
    rng = np.random.default_rng(0)
    points = rng.standard_normal((120, 2), np.float32)
    table = as_table(np.column_stack([points, points.sum(axis=1) > 0]))
    _warm_up_encoding_and_outputs(points)
    warm_up_sparse(training)
    axes, pair = np.arange(2), np.arange(2)[None]
    terms = Terms(axes, axes + 1, points[0, :0], np.zeros(3, np.int64), pair, axes, axes * 2)
    Additive(terms, np.ones((terms.starts[-1], 1), np.float32)).scores(points, CpuBackend(Pool(1)), Pool(1))
    if not training:
        space = Space(points[:2], points[:1], points[0], points[:2])
        grow_tree(points, 2, 0, rng).for_scoring(points)
        backend = CpuBackend(Pool(1))
        backend.evaluate(
            points, backend.load(points), Kernel("gaussian"), np.ones((1, len(points)), np.float32)
        )
        FeatureLines(space, points, np.arange(120), np.array([0, 60, 120]), "rnfls").scores(
            points[:1], backend, Pool(1)
        )
        return
    for options in JOBS:
        roles = Roles(ignore=["c3"]) if options.get("scenario") == "clustering" else Roles(target="c3")
        model = train(table, roles, Config.model_validate({**options, "n_jobs": 1}))
        Model.from_bytes(model.to_bytes()).predict(points)
    more = as_table(rng.standard_normal((1000, 2)))  # enough to be solved in neighbourhoods
    train(more[: SUBSET + 1], Roles(target="c2"), Config(kernel="product", n_jobs=1))
    once = Config(scenario="expectile", levels=[0.9], gamma=1, C=1, folds=1, n_jobs=1)
    train(more, Roles(target="c2"), once)
    wide = as_table(rng.standard_normal((8, MIRRORING_FEATURES + 2)))
    train(wide, Roles(target="c1"), once)


def _warm_up_encoding_and_outputs(points: Floats) -> None:
    ones, first = np.ones(1), np.zeros(1, np.int64)
    PlainRows(["x"], Numbers([0], ones, ones, ones, first), [], 2).encode([[1.0]])
    fit_region(points, first, points[:2, :1], ones > 0).far_rows(points)
    TextScores(0, True, first, points[0], points[:1], None).scores([""], points[:1])
    scores = Problem("hinge", 3, pairs=True).class_scores(np.ones((3, 1)))
    Link(KNOTS, np.ones(len(KNOTS) + 1), np.zeros(3)).logits(scores)

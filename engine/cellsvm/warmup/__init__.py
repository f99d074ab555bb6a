"""Compiles the numba code, or loads it from the cache, by running it on a small table."""

from collections.abc import Callable
from functools import partial

import numpy as np

from cellsvm.cells.tree import TreeRouter, grow_tree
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
from cellsvm.scorers.blend import soft_logits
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
    {"kernel": "laplace", "cell_size": 60},
    {"folds": 2, "cells": "overlap"},
    {"scenario": "feature_line"},
    {"scenario": "clustering"},
]
POINTS = np.random.default_rng(0).standard_normal((120, 2), np.float32)


def warm_up_default(training: bool) -> None:
    """What the default model needs on a table of numbers and categories that fits in one cell."""
    for step in _default_steps(training):
        step()


def warm_up(training: bool) -> None:
    """Everything, or without `training` all that prediction needs."""
    for step in reversed(_default_steps(training)):  # so as to meet a process that is running them
        step()
    tree = _cut()
    tree.for_scoring(POINTS)
    tree.cell_of(POINTS)
    first, pool = np.zeros(1, np.int64), Pool(1)
    TextScores(0, True, first, POINTS[0], POINTS[:1], None).scores([""], POINTS[:1])
    Problem("hinge", 3, pairs=True).class_scores(np.ones((3, 1)))
    for options in JOBS if training else ():
        _train(options)
    warm_up_sparse(training)
    lines = FeatureLines(_space(), POINTS, np.arange(120), np.array([0, 60, 120]), "rnfls")
    lines.scores(POINTS[:1], CpuBackend(pool), pool)
    if training:
        rng = np.random.default_rng(0)
        once = Config(scenario="expectile", levels=[0.9], gamma=1, C=1, folds=1, n_jobs=1)
        for shape in ((1000, 2), (8, MIRRORING_FEATURES + 2)):  # solved in neighbourhoods; filled by symmetry
            train(as_table(rng.standard_normal(shape)), Roles(target="c1"), once)
        by_gradients = Config(gamma=1, C=1, fold_kind="random", folds=2, n_jobs=1)
        train(as_table(rng.standard_normal((1000, 2))), Roles(target="c1"), by_gradients)


def _default_steps(training: bool) -> list[Callable[[], object]]:
    """The first steps and the last compile different code, so two processes can work from both ends."""
    radial = partial(_train, {"kernel": "laplace", "feature_weights": "learned"})
    return [_cut, _train_mixed, _predict_default, _train_product, radial] if training else [_predict_default]


def _cut() -> TreeRouter:
    """Even in one cell, cuts choose the rows that a space is learned from."""
    return grow_tree(POINTS, 2, 0, np.random.default_rng(0), Pool(1))


def _train(options: dict[str, object]) -> None:
    table = as_table(np.column_stack([POINTS, POINTS.sum(axis=1) > 0]))
    roles = Roles(ignore=["c3"]) if options.get("scenario") == "clustering" else Roles(target="c3")
    model = train(table, roles, Config.model_validate({**options, "n_jobs": 1}))
    Model.from_bytes(model.to_bytes()).predict(POINTS)


def _train_mixed() -> None:
    """Its class depends on a pair of categories."""
    rows = (f"{x},{y},{'ab'[k % 2]},{'pqr'[k % 3]},{k % 6 in (0, 1, 5)}\n" for k, (x, y) in enumerate(POINTS))
    train(read_table("".join(["x,y,a,b,c\n", *rows]).encode()), Roles(target="c"), Config(n_jobs=1))


def _train_product() -> None:
    table = as_table(np.random.default_rng(0).standard_normal((SUBSET + 1, 2)))
    train(table, Roles(target="c2"), Config(kernel="product", n_jobs=1))


def _predict_default() -> None:
    ones, first, axes, pool = np.ones(1), np.zeros(1, np.int64), np.arange(2), Pool(1)
    backend = CpuBackend(pool)
    read_table(b"a,b\n1,2\n")  # loads its libraries now, and not in a job or a request
    PlainRows(["x"], Numbers([0], ones, ones, ones, first), [], 2).encode([[1.0]])
    fit_region(POINTS, first, POINTS[:2, :1], ones > 0).far_rows(POINTS)
    Link(KNOTS, np.ones(len(KNOTS) + 1), np.zeros(3)).logits(np.ones((3, 1)))
    backend.evaluate(POINTS, backend.load(POINTS), Kernel("gaussian"), np.ones((1, len(POINTS)), np.float32))
    terms = Terms(axes, axes + 1, POINTS[0, :0], np.zeros(3, np.int64), axes[None], axes, axes * 2)
    Additive(terms, np.ones((terms.starts[-1], 1), np.float32)).scores(POINTS, backend, pool)
    _space().place(POINTS)
    soft_logits(np.ones((1, 1)), 1.0)


def _space() -> Space:
    return Space(POINTS[:2], POINTS[:1], POINTS[0], POINTS[:2])

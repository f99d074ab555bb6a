"""What turns points into scores: kernel expansions and their routers, feature lines and clusters."""

import math
from itertools import chain

import numpy as np

from cellsvm.cells.centres import CentreRouter
from cellsvm.cells.routers import Router
from cellsvm.cells.tree import TreeRouter
from cellsvm.core.arrays import Ints
from cellsvm.core.checks import distinct_positions, finite, require, rows_of, shaped
from cellsvm.core.kernel import Kernel
from cellsvm.core.sparse_rows import SKETCH_WIDTH
from cellsvm.scorers.clusters import Clusters
from cellsvm.scorers.expansion import Expansion, Support
from cellsvm.scorers.feature_lines import MOST_ROWS, FeatureLines
from cellsvm.scorers.flat_machine import MOST_OUTPUTS, FlatMachine
from cellsvm_schema.config import MAX_DEGREE


def check_scorer(
    scorer: Expansion | FlatMachine | FeatureLines | Clusters,
    features: int,
    is_sparse: bool,
    is_callable: bool,
) -> int:
    """Returns the number of scores that it gives a row."""
    if isinstance(scorer, Expansion):
        return _check_expansion(scorer, features, is_sparse, is_callable)
    if isinstance(scorer, FlatMachine):
        return _check_flat_machine(scorer, features)
    require(not is_sparse, "vectors")
    finite("vectors", scorer.vectors, None, features)
    shaped("vectors", scorer.numbers, count := len(scorer.vectors))
    shaped("groups of vectors", scorer.starts, None)
    if isinstance(scorer, Clusters):
        require(_rises_from_zero(np.append(scorer.starts, count), step=1), "clusters")
        return len(scorer.starts)
    classes = len(scorer.starts) - 1
    require(classes >= 2 and _rises_from_zero(scorer.starts, step=0), "feature lines")
    require(0 < count == scorer.starts[-1] <= MOST_ROWS, "feature lines")
    return 1 if classes == 2 else classes


def _rises_from_zero(bounds: Ints, step: int) -> bool:
    return len(bounds) > 1 and bounds[0] == bounds.min() == 0 and bool((np.diff(bounds) >= step).all())


def _check_flat_machine(machine: FlatMachine, features: int) -> int:
    finite("intercepts", machine.intercept, None)
    require(0 < machine.outputs <= MOST_OUTPUTS, "intercepts")
    rows_of("vectors", machine.vectors, features, is_sparse=True)
    rows_of("coefficients", machine.coefficients, machine.outputs, is_sparse=True)
    require(len(machine.coefficients) == len(machine.vectors), "coefficients")
    if machine.numbers is not None:
        shaped("vectors", machine.numbers, len(machine.vectors))
    require(machine.kernel.name != "callable", "kernel")
    _check_kernel(machine.kernel)
    return machine.outputs


def _check_kernel(kernel: Kernel) -> None:
    require(math.isfinite(kernel.gamma) and (kernel.gamma >= 0 or not kernel.is_radial), "kernel")
    require(math.isfinite(kernel.coef0) and 0 <= kernel.degree <= MAX_DEGREE, "kernel")


def _check_expansion(expansion: Expansion, features: int, is_sparse: bool, is_callable: bool) -> int:
    finite("intercepts", expansion.intercepts, len(expansion.cells), None)
    require(expansion.intercepts.size, "intercepts")
    _check_router(expansion.router, SKETCH_WIDTH if is_sparse else features)
    require(expansion.router.count == len(expansion.cells), "router")
    for support in filter(None, chain([expansion.shared], expansion.cells)):
        _check_support(support, features, is_sparse, expansion.outputs)
        require(all((term.kernel.name == "callable") == is_callable for term in support.terms), "kernel")
    require(expansion.vectors_in_cells == sum(cell.vectors_met for cell in expansion.cells), "cells")
    return expansion.outputs


def _check_support(support: Support, features: int, is_sparse: bool, outputs: int) -> None:
    rows_of("vectors", support.vectors, features, is_sparse)
    shaped("vectors", support.numbers, len(support.vectors))
    for term in support.terms:
        distinct_positions("terms", term.rows, len(support.vectors))
        distinct_positions("terms", term.outputs, outputs)
        finite("coefficients", term.coefficients, len(term.outputs), len(term.rows))
        require(term.coefficients.size, "coefficients")
        _check_kernel(term.kernel)


def _check_router(router: Router, features: int) -> None:
    if isinstance(router, CentreRouter):
        finite("router", router.centres, None, features)
        finite("router", router.squared_radii, len(router.centres))
    elif isinstance(router, TreeRouter):
        finite("router", router.directions, None, features)
        finite("router", router.thresholds, splits := len(router.directions))
        shaped("router", router.reaches, splits, 2)
        shaped("router", router.children, splits, 2)
        # Each cell and each split but the first is one split's child, and every path leads down.
        children = np.sort(router.children, axis=None)
        require(not splits or np.array_equal(children, np.r_[-splits - 1 : 0, 1:splits]), "router")
        require(((router.children < 0) | (router.children > np.arange(splits)[:, None])).all(), "router")

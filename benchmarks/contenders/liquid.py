"""liquidSVM, as a black box: it is AGPL, and only its public calls are used."""

import sys
import sysconfig
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks import scoring
from benchmarks.data import Array, Split
from benchmarks.grids import FOLDS, Grid
from benchmarks.preparation import NORMAL, unit_box
from benchmarks.records import Trial

# Its last release looks for two things that Python no longer has.
sysconfig.get_config_vars()["SO"] = ".so"
sys.modules["pkg_resources"] = ModuleType("pkg_resources")
liquidSVM = import_module("liquidSVM")

AT_THE_LIMIT = 2  # nplSVM answers for five multiples of the false-alarm limit, and the third is 1
REAL_VALUED_VOTE = [1, 1]
TASK, WIDTH, LAMBDA = 0, 3, 5  # of `errTrain`, which has a row for each solve


def predictor(split: Split, grid: Callable[[Split], Grid] | None = None, **options: Any) -> Trial:
    if split.is_regression:
        mean, spread = split.y.mean(), split.y.std()
        return _trial(
            partial(liquidSVM.lsSVM, **options),
            split,
            (split.y - mean) / spread,
            lambda outputs: scoring.prediction_error(split, outputs[:, 0] * spread + mean),
            grid,
        )
    labels, codes = np.unique(split.y, return_inverse=True)
    return _trial(
        partial(liquidSVM.mcSVM, **options),
        split,
        codes,
        lambda outputs: scoring.prediction_error(split, labels[outputs[:, 0].astype(int)]),
        grid,
    )


def quantiles(split: Split, grid: Callable[[Split], Grid] | None = None) -> Trial:
    return _trial(liquidSVM.qtSVM, split, split.y, partial(scoring.pinball_loss, split), grid)


def expectiles(split: Split, grid: Callable[[Split], Grid] | None = None) -> Trial:
    return _trial(liquidSVM.exSVM, split, split.y, partial(scoring.expectile_loss, split), grid)


def neyman_pearson(split: Split) -> Trial:
    return _trial(
        partial(liquidSVM.nplSVM, nplClass=NORMAL, constraint=scoring.FALSE_ALARM_RATE),
        split,
        split.y,
        lambda outputs: scoring.neyman_pearson_loss(split, outputs[:, AT_THE_LIMIT]),
    )


def roc(split: Split) -> Trial:
    """Its nine classifiers' hard votes would trace a coarse curve, so rows are ranked by their mean score."""
    return _trial(
        liquidSVM.rocSVM,
        split,
        split.y,
        lambda outputs: scoring.ranking_loss(split, outputs.mean(axis=1)),
        v=REAL_VALUED_VOTE,
    )


def _trial(
    learn: Callable[..., Any],
    split: Split,
    targets: Array,
    judge: Callable[[Array], scoring.Score],
    grid: Callable[[Split], Grid] | None = None,
    **test_options: Any,
) -> Trial:
    scaled, targets = unit_box(split), targets.astype(float)
    options = _same_work_options(grid(split)) if grid else {}

    def score(model: Any) -> scoring.Score:
        if options:
            _require_whole_grid(np.asarray(model.errTrain), options["gammas"], len(options["c_values"]))
        # `predict` fails on two classes, and `test` wants labels: it gets stand-ins, not the true ones.
        stand_ins = np.resize(np.unique(targets), len(split.y_test))
        outputs, _ = model.test(scaled.X_test, stand_ins, **test_options)
        return judge(np.asarray(outputs))

    return Trial(lambda: learn(scaled.X, targets, threads=1, **options), score)


def _same_work_options(grid: Grid) -> dict[str, Any]:
    """Left to itself, it would give each pair of classes another grid. Its `gammas` are widths."""
    return {"gammas": [gamma**-0.5 for gamma in grid["gamma"]], "c_values": grid["C"], "folds": FOLDS}


def _require_whole_grid(solves: Array, widths: list[float], costs: int) -> None:
    first_task = solves[solves[:, TASK] == solves[0, TASK]]
    used = np.unique(first_task[:, WIDTH])
    has_widths = len(used) == len(widths) and np.allclose(used, sorted(widths), rtol=1e-3)
    if not has_widths or len(np.unique(first_task[:, LAMBDA])) != costs:
        raise AssertionError("liquidSVM did not search the grid that it was given.")

"""The suites that measure speed on fixed work, as tables of cases."""

from collections.abc import Callable
from typing import Any

from benchmarks import preparation as prepare
from benchmarks.data import Split
from benchmarks.grids import FOLDS, Grid, libsvm_grid, liquid_grid
from benchmarks.records import Case, Contender
from cellsvm.core.resources import usable_cores

Sets = dict[str, int]  # the most training rows of each

BINARY = (prepare.commonest_against_rest,)
REGRESSION = (prepare.unit_range_target,)
PLAIN = {"kernel": "gaussian", "scaling": "none", "feature_weights": "none", "cells": "none", "folds": FOLDS}
WHOLE_GRID = {**PLAIN, "search": "grid", "tol": 0.001, "grid": liquid_grid}
HINGE_GRID = {**WHOLE_GRID, "loss": "hinge"}
HINGE_RACE = {**PLAIN, "loss": "hinge", "search": "race"}

# Summaries give the core sets a mean of their own. The added ones guard against tuning to them.
CORE_BINARY = ["covtype-5k", "bank-marketing", "cod-rna", "thyroid-ann", "magic"]
ADDED_BINARY = ["ijcnn1", "spambase", "satimage"]
CORE_CLASSES = {"optdigits": 4000, "satimage": 4435}
RESERVED_CLASSES = {"pendigits": 7494, "letter": 16_000}
ADDED_CLASSES = {"thyroid-ann": 1000, "mnist-10k": 500, "glass": 1000}
ADDED_REGRESSION = ["power-plant", "kin8nm", "wine-quality-white"]
ONE_FIT = ["cod-rna", "ijcnn1", "bank-marketing", "covtype", "mnist-10k"]
EVERYDAY = ["dropout", "bank-churn", "coupons", "job-change", "card-default", "food-delivery", "wages"]
PREDICTION = ["cod-rna", "covtype", "mnist-10k"]  # 8, 54 and 784 features

GEMM = Contender("GEMM", "rates:gemm", warm_up_rows=0)
OUR_PREDICTION = Contender("cellsvm-predict", "ours:prediction")
KERNEL_STEPS = (*BINARY, prepare.unit_box, prepare.single_precision)


def speed_suites() -> dict[str, list[Case]]:
    return {
        "same-work": _hinge(
            "hinge, n=4000", 4000, liquid_grid, Contender("cellsvm-race", "ours:predictor", HINGE_RACE)
        ),
        "same-work-small": _hinge("hinge, n=1000", 1000, liquid_grid),
        "same-work-libsvm": _hinge("hinge, LIBSVM's grid", 4000, libsvm_grid),
        "same-work-classes": _classes(),
        "same-work-regression": _regression(),
        "one-fit": _one_fit(),
        "prediction": _prediction(),
        "threads": _threads(),
        "limits": _limits(),
        "start": _start(),
    }


def _rivals(
    entry: str, ours: dict[str, Any], grid: Callable[[Split], Grid] = liquid_grid, **peer: Any
) -> tuple[Contender, ...]:
    return (
        Contender("cellsvm-grid", f"ours:{entry}", {**WHOLE_GRID, **ours, "grid": grid}),
        Contender("liquidSVM", f"liquid:{entry}", {**peer, "grid": grid}),
    )


def _same_work(
    work: str,
    contenders: tuple[Contender, ...],
    steps: tuple[Callable[[Split], Split], ...],
    core: Sets,
    added: Sets,
) -> list[Case]:
    return [
        Case(work, name, contenders, rows, (*steps, prepare.unit_box), is_core=name in core)
        for name, rows in (core | added).items()
    ]


def _hinge(work: str, rows: int, grid: Callable[[Split], Grid], *others: Contender) -> list[Case]:
    contenders = (*_rivals("predictor", {"loss": "hinge"}, grid), *others)
    return _same_work(
        work, contenders, BINARY, dict.fromkeys(CORE_BINARY, rows), dict.fromkeys(ADDED_BINARY, rows)
    )


def _classes() -> list[Case]:
    pairs = _rivals("predictor", {"loss": "hinge", "multiclass": "ava"}, mcType="AvA_hinge")
    against_all = _rivals("predictor", {"loss": "squared", "multiclass": "ova"}, mcType="OvA_ls")
    halved = dict.fromkeys(CORE_CLASSES, 2000)  # the peer takes a minute on each at full size
    return [
        *_same_work("all pairs, hinge", pairs, (), CORE_CLASSES | RESERVED_CLASSES, ADDED_CLASSES),
        *_same_work("one against all, squared", against_all, (), halved, ADDED_CLASSES),
    ]


def _regression() -> list[Case]:
    core, added = {"california-housing": 4000, "abalone": 4000}, dict.fromkeys(ADDED_REGRESSION, 1000)
    cases = _same_work("least squares", _rivals("predictor", {"loss": "squared"}), REGRESSION, core, added)
    core, added = {"california-housing": 2000}, dict.fromkeys(ADDED_REGRESSION, 500)
    for entry in ("quantiles", "expectiles"):
        cases += _same_work(entry, _rivals(entry, {}), REGRESSION, core, added)
    return cases


def _one_fit() -> list[Case]:
    tight = Contender("cellsvm-tight", "ours:one_fit", {"tol": 1e-5})
    contenders = (Contender("cellsvm", "ours:one_fit"), tight, Contender("intelex", "intel:one_fit"))
    steps = (prepare.unit_box, prepare.single_precision)
    return [Case("one fit", name, contenders, 20_000, steps) for name in ONE_FIT]


def _prediction() -> list[Case]:
    contenders = (OUR_PREDICTION, Contender("intelex", "intel:prediction"), GEMM)
    return [Case("batch prediction", name, contenders, 8000, KERNEL_STEPS) for name in PREDICTION]


def _threads() -> list[Case]:
    def by_threads(options: dict[str, Any]) -> tuple[Contender, ...]:
        return tuple(
            Contender(f"threads-{count}", "ours:threaded", {**options, "n_jobs": count})
            for count in sorted({1, 2, usable_cores()})
        )

    scaled = (*BINARY, prepare.unit_box)
    return [
        Case("one cell, hinge grid", "covtype", by_threads(HINGE_GRID), 8000, scaled),
        Case("one cell, hinge race", "covtype", by_threads(HINGE_RACE), 8000, scaled),
        Case("one cell, defaults", "covtype", by_threads({"cells": "none"}), 8000),
        Case("many cells, defaults", "covtype", by_threads({})),
        *(Case("everyday tables, defaults", name, by_threads({}), 40_000) for name in EVERYDAY),
    ]


def _limits() -> list[Case]:
    reads = (
        Contender(f"read-{size}MB", "rates:read", {"megabytes": size}, warm_up_rows=0) for size in (64, 1024)
    )
    fill = Contender("cellsvm-fill", "rates:matrix_fill")
    solver = Contender("cellsvm-solver", "rates:solver", HINGE_GRID)
    stages = {"cod-rna": (GEMM, *reads, solver), "covtype": (solver,), "mnist-10k": ()}
    return [
        Case("limits", name, (*stages[name], fill, OUR_PREDICTION), 4000, KERNEL_STEPS) for name in PREDICTION
    ]


def _start() -> list[Case]:
    contenders = (
        Contender("warm-cache", "startup:new_process", {"is_warm": True}, 0, repeat_under_seconds=5),
        Contender("empty-cache", "startup:new_process", {"is_warm": False}, 0),
    )
    return [Case("new process", "iris", contenders, split="whole")]

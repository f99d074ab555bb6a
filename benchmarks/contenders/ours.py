"""cellsvm's estimators, on one thread and with default options, unless a suite names others."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any
from zlib import crc32

import numpy as np

import cellsvm
from benchmarks import scoring
from benchmarks.data import Split
from benchmarks.gaps import audit_gaps
from benchmarks.grids import Grid, one_class_grid, one_point
from benchmarks.preparation import NORMAL, NOVEL
from benchmarks.records import Trial
from benchmarks.scoring import Score
from benchmarks.serial import audit_serial_share
from cellsvm.core.resources import usable_cores

COVERAGE = 0.9


def predictor(split: Split, **options: Any) -> Trial:
    estimator = cellsvm.Regressor if split.is_regression else cellsvm.Classifier
    return _trial(estimator, split, "predict", scoring.prediction_error, **options)


def by_task_loss(split: Split) -> Trial:
    return Trial(predictor(split).fit, lambda model: scoring.task_loss(split, model))


def one_fit(split: Split, **options: Any) -> Trial:
    options |= {"loss": "hinge", "kernel": "gaussian", "scaling": "none", "cells": "none", "folds": 1}
    return predictor(split, **one_point(split), **options)


def prediction(split: Split) -> Trial:
    model = one_fit(split).fit()
    vectors = round(model.model_.scorer.vectors_met)
    return Trial(
        lambda: model.predict(split.X_test), lambda labels: scoring.batch_error(split, labels, vectors)
    )


def threaded(split: Split, n_jobs: int, **options: Any) -> Trial:
    """The checksum covers every bit of the test rows' scores."""
    if n_jobs > usable_cores():
        raise RuntimeError(f"{n_jobs} threads need as many cores, but this process may use {usable_cores()}.")
    trial = predictor(split, n_jobs=n_jobs, **options)

    def score(model: Any) -> Score:
        scores = (model.predict if split.is_regression else model.decision_function)(split.X_test)
        return replace(trial.score(model), details={"checksum": crc32(scores.tobytes())})

    return Trial(trial.fit, score, lambda: audit_serial_share(trial.fit) if n_jobs == 1 else {})


def self_assessment(split: Split) -> Trial:
    """The test error, beside what the model claims about itself."""
    trial = predictor(split)

    def score(model: Any) -> Score:
        tested, claimed = trial.score(model), model.report_.validation
        if claimed.metric != tested.metric:
            raise AssertionError(f"The report gives {claimed.metric}, but the test measures {tested.metric}.")
        details = {"estimate": claimed.estimate, "low": claimed.low, "high": claimed.high}
        return replace(tested, details={**details, "coverage": _coverage(model, split)})

    return Trial(trial.fit, score)


def quantiles(split: Split, **options: Any) -> Trial:
    return _trial(cellsvm.QuantileRegressor, split, "predict", scoring.pinball_loss, **options)


def expectiles(split: Split, **options: Any) -> Trial:
    return _trial(cellsvm.ExpectileRegressor, split, "predict", scoring.expectile_loss, **options)


def neyman_pearson(split: Split) -> Trial:
    return _trial(cellsvm.NeymanPearsonClassifier, split, "predict", scoring.neyman_pearson_loss)


def roc(split: Split) -> Trial:
    return _trial(cellsvm.RocClassifier, split, "decision_function", scoring.ranking_loss)


def probabilities(split: Split) -> Trial:
    return _trial(cellsvm.Classifier, split, "predict_proba", scoring.log_loss)


def one_class(split: Split, **options: Any) -> Trial:
    return Trial(
        lambda: cellsvm.OneClass(n_jobs=1, **one_class_grid(split), **options).fit(split.X),
        lambda model: scoring.ranking_loss(split, -model.decision_function(split.X_test)),
    )


def one_class_everywhere(split: Split, **options: Any) -> Trial:
    """`OneClass` can only race. So after the race, each grid point gets a fit of its own, with its folds."""
    race, grid = one_class(split, **options), one_class_grid(split)

    def fit() -> Any:
        for gamma, C in product(grid["gamma"], grid["C"]):
            cellsvm.OneClass(n_jobs=1, gamma=gamma, C=C, **options).fit(split.X)
        return race.fit()

    return Trial(fit, race.score)


def guarantee(split: Split, sample_rows: int, resamples: int) -> Trial:
    """Samples are drawn with replacement from the training rows, so a rate on those rows is the true rate."""
    normal_rows = split.training_rows(np.flatnonzero(split.y == NORMAL)).X

    def fit(seed: int = 0) -> Any:
        sample = split.training_rows(np.random.default_rng(seed).integers(len(split.y), size=sample_rows))
        return _fit(cellsvm.NeymanPearsonClassifier, sample, random_state=seed)()

    def score(_: Any) -> Score:
        rates = np.array([np.mean(fit(seed).predict(normal_rows) == NOVEL) for seed in range(resamples)])
        details = {"resamples": resamples, "sample_rows": sample_rows, "false_alarms": float(rates.mean())}
        return Score("violations", float(np.mean(rates > scoring.FALSE_ALARM_RATE)), details=details)

    return Trial(fit, score)


def feature_lines(split: Split, rule: str) -> Trial:
    return Trial(
        lambda: cellsvm.FeatureLineClassifier(rule=rule, n_jobs=1).leave_one_out(split.X, split.y),
        lambda labels: Score("errors", int(np.sum(labels != split.y))),
    )


def _fit(estimator: type, split: Split, n_jobs: int = 1, **options: Any) -> Callable[[], Any]:
    return lambda: estimator(n_jobs=n_jobs, **options).fit(split.X, split.y)


def _trial(
    estimator: type,
    split: Split,
    output: str,
    judge: Callable[..., Score],
    grid: Callable[[Split], Grid] | None = None,
    **options: Any,
) -> Trial:
    candidates = grid(split) if grid else {}
    fit = _fit(estimator, split, **candidates, **options)
    trial = Trial(fit, lambda model: judge(split, getattr(model, output)(split.X_test)))
    if not candidates or options.get("search") != "grid":
        return trial
    points = len(candidates["gamma"]) * len(candidates["C"])

    def score(model: Any) -> Score:
        _require_whole_grid(model.cv_results_, points)
        return trial.score(model)

    return Trial(fit, score, lambda: audit_gaps(fit, points))


def _coverage(model: Any, split: Split) -> float:
    if split.is_regression:
        low, high = model.predict_interval(split.X_test, coverage=COVERAGE).T
        return float(np.mean((low <= split.y_test) & (split.y_test <= high)))
    sets = model.predict_set(split.X_test, coverage=COVERAGE)
    return float((sets & scoring.is_true_class(split)).any(axis=1).mean())


def _require_whole_grid(results: dict[str, list[Any]], points: int) -> None:
    candidates = zip(results["gamma"], results["C"], results["converged"], strict=True)
    solved = len({(gamma, C) for gamma, C, converged in candidates if converged})
    if solved != points:
        raise AssertionError(
            f"Solved only {solved} of {points} grid points; the largest gap is {max(results['gap']):.3g}."
        )

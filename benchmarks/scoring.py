"""Test losses. Each is written once, and judges every contender alike."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.data import Array, Split
from benchmarks.preparation import NORMAL, NOVEL

LEVELS = (0.05, 0.1, 0.5, 0.9, 0.95)
FALSE_ALARM_RATE = 0.05
BLOCKS = 100
SMALLEST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Score:
    metric: str
    error: float
    blocks: list[float] = field(default_factory=list)
    """The error on fixed blocks of test rows: small to store, and enough for a paired standard error."""
    details: dict[str, float] = field(default_factory=dict)


def standard_error(blocks: Array | list[float]) -> float:
    return float(np.std(blocks, ddof=1) / np.sqrt(len(blocks))) if len(blocks) > 1 else float("nan")


def prediction_error(split: Split, predictions: Array) -> Score:
    if not split.is_regression:
        return _mean_loss("error", predictions != split.y_test)
    squares = (predictions - split.y_test) ** 2
    rmse = np.sqrt(squares.mean())
    # The square root's tangent at the mean: these rows average to the RMSE and carry its variance.
    return _mean_loss("rmse", rmse / 2 + squares / (2 * rmse))


def task_loss(split: Split, model: Any) -> Score:
    """TabArena's: the RMSE for numbers, 1 - AUC for two classes, and the log loss for more."""
    if split.is_regression:
        return prediction_error(split, model.predict(split.X_test))
    probabilities = model.predict_proba(split.X_test)
    if probabilities.shape[1] > 2:
        return log_loss(split, probabilities)
    return Score("1 - AUC", 1 - float(roc_auc_score(is_true_class(split)[:, 1], probabilities[:, 1])))


def batch_error(split: Split, predictions: Array, vectors: int) -> Score:
    """The error of a timed prediction, with its work."""
    work = kernel_work(len(predictions) * vectors, split.X.shape[1])
    return replace(prediction_error(split, predictions), details={"vectors": vectors, **work})


def kernel_work(pairs: int, features: int) -> dict[str, float]:
    """Two flops for each feature and pair, which is what a GEMM would spend."""
    return {"features": features, "pairs": pairs, "flops": 2 * features * pairs}


def work_done(**counts: float) -> Score:
    """For a run that predicts nothing."""
    return Score("", 0.0, details=counts)


def pinball_loss(split: Split, predictions: Array) -> Score:
    return _asymmetric_loss("pinball", split.y_test[:, None] - predictions, power=1)


def expectile_loss(split: Split, predictions: Array) -> Score:
    return _asymmetric_loss("expectile", split.y_test[:, None] - predictions, power=2)


def log_loss(split: Split, probabilities: Array) -> Score:
    """The columns of `probabilities` follow the sorted training labels."""
    of_truth = (probabilities * is_true_class(split)).sum(axis=1, dtype=float)
    return _mean_loss("log loss", -np.log(np.maximum(of_truth, SMALLEST_PROBABILITY)))


def neyman_pearson_loss(split: Split, predictions: Array) -> Score:
    """The miss rate, plus the false-alarm rate's excess over its limit as a share of that limit."""
    false_alarms = float(np.mean(predictions[split.y_test == NORMAL] == NOVEL))
    misses = float(np.mean(predictions[split.y_test == NOVEL] == NORMAL))
    loss = misses + max(false_alarms / FALSE_ALARM_RATE - 1, 0)
    return Score("miss + excess", loss, details={"false_alarms": false_alarms, "misses": misses})


def ranking_loss(split: Split, novelty: Array) -> Score:
    return Score("1 - AUC", 1 - float(roc_auc_score(split.y_test == NOVEL, novelty)))


def is_true_class(split: Split) -> Array:
    """Booleans of shape [test rows, sorted training labels]."""
    return split.y_test[:, None] == np.unique(split.y)


def _asymmetric_loss(metric: str, residuals: Array, power: int) -> Score:
    weights = np.abs(np.array(LEVELS) - (residuals < 0))
    return _mean_loss(metric, (weights * np.abs(residuals) ** power).mean(axis=1))


def _mean_loss(metric: str, losses: Array) -> Score:
    blocks = np.array_split(losses, min(BLOCKS, len(losses)))
    return Score(metric, float(losses.mean()), [float(f"{block.mean():.5g}") for block in blocks])

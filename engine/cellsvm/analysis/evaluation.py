"""`evaluate`: the metrics that suit a model's scenario, on a table of the user's."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from cellsvm.analysis.decisions import cost_matrix, positive_class
from cellsvm.core.arrays import Doubles, Ints
from cellsvm.errors import DataError
from cellsvm.model import Model
from cellsvm.outputs.numbers import NumberOutputs
from cellsvm.outputs.prediction import EXTRAS, Prediction
from cellsvm.problems.metrics import (
    alarm_rate,
    average_precision,
    headline,
    headline_losses,
    headline_of,
    label_losses,
    log_losses,
    row_losses,
)
from cellsvm.problems.problem import Problem
from cellsvm.table import as_table
from cellsvm.table.names import listed
from cellsvm.table.spelling import shown
from cellsvm_schema.analysis import Costs, Evaluation
from cellsvm_schema.config import Metric

Metrics = dict[str, float | None]
NEED_COVERAGE = {"intervals", "sets"}
OF_LABELS: tuple[Metric, ...] = ("error", "balanced_error", "f1")
MOST_UNSEEN_NAMED = 100


@dataclass(frozen=True)
class Trial:
    """A model's answers to labelled rows, and what they are judged by."""

    model: Model
    answers: Prediction
    target: Doubles  # NaN where a row has none
    unseen: list[str]  # the labels that training lacked
    positive: int | None  # of two classes
    costs: Doubles | None
    warnings: list[str]

    @classmethod
    def of(
        cls,
        model: Model,
        table: pa.Table,
        coverage: float = 0.9,
        threads: int | None = None,
        costs: Costs | None = None,
    ) -> Self:
        if not len(table):
            raise DataError("There are no rows to evaluate on. Send at least one.")
        if costs is not None and not model.classes:
            raise DataError(f"costs need classes, and a {model.scenario} model has none. Remove them.")
        labels, (target, unseen) = model.encoder.outcomes.labels, model.encoder.targets(table)
        if np.isnan(target).all():
            raise DataError(
                f"None of the {len(table):,} rows has a value in {shown(model.target)}. Fill it in."
            )
        matrix = (
            cost_matrix(costs, labels)
            if costs is not None and labels
            else getattr(model.outputs, "costs", None)
        )
        warnings = []
        try:
            answers = model.predict(table, model.outputs.extras, coverage, threads)
        except DataError as refusal:  # if it is about anything but the coverage, it comes again
            answers = model.predict(table, model.outputs.extras - NEED_COVERAGE, coverage, threads)
            warnings.append(str(refusal))
        positive = positive_class(model) if len(model.classes or ()) == 2 else None
        return cls(model, answers, target, unseen, positive, matrix, warnings)

    @property
    def known(self) -> Ints:
        return np.flatnonzero(~np.isnan(self.target))

    def findings(self, rows: Ints) -> dict[str, Any]:
        judge = _classes if self.model.classes else _numbers
        with np.errstate(over="ignore", invalid="ignore"):
            return judge(self, _only(self.answers, rows), self.target[rows])


def evaluate(
    model: Model, data: Any, coverage: float = 0.9, threads: int | None = None, costs: Costs | None = None
) -> Evaluation:
    """`data` is whatever `predict` takes, with the target column where the model has one."""
    table = as_table(data)
    if model.target is None and len(table) and costs is None:
        return _unlabelled(model, model.predict(table, ["scores"], coverage, threads))
    trial = Trial.of(model, table, coverage, threads, costs)
    target, unseen, known, warnings = trial.target, trial.unseen, trial.known, trial.warnings
    findings = trial.findings(known)
    if model.classes and unseen:
        counts = np.bincount(target[known].astype(np.int64))[len(model.classes) :]
        order = np.argsort(-counts, kind="stable")
        findings["unseen_classes"] = {unseen[at]: int(counts[at]) for at in order[:MOST_UNSEEN_NAMED]}
        warnings.append(
            f"Training lacked the class of {counts.sum():,} of the rows, so they count as errors: "
            f"{listed([unseen[at] for at in order])}."
        )
    return Evaluation(
        scenario=model.scenario,
        rows=len(known),
        rows_without_target=len(table) - len(known),
        coverage=coverage if model.outputs.extras & NEED_COVERAGE else None,
        warnings=warnings,
        **findings,
    )


def _only(answers: Prediction, rows: Ints) -> Prediction:
    columns = {name: getattr(answers, name) for name in ("predictions", *EXTRAS)}
    return replace(answers, **{name: values[rows] for name, values in columns.items() if values is not None})


def _defined(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _classes(trial: Trial, answers: Prediction, target: Doubles) -> dict[str, Any]:
    model, positive = trial.model, trial.positive
    assert model.classes
    count, truth, guess = len(model.classes), target.astype(np.int64), answers.predictions
    metrics: Metrics = {
        name: float(label_losses(name, truth, guess, np.ones(len(truth)), positive).mean())
        for name in OF_LABELS
    }
    has_f1 = positive is None or positive in truth or positive in guess
    metrics["f1"] = 1 - (metrics["f1"] or 0) if has_f1 else None

    # A class that training lacked has no score, probability or cost, and is in no set.
    rows, sets, seen = len(truth), answers.sets, np.flatnonzero(truth < count)
    answers, truth, guess, weight = _only(answers, seen), truth[seen], guess[seen], np.ones(len(seen))
    # Saturated probabilities tie, but with more than two classes only they compare between rows.
    ranks = answers.scores if count == 2 or answers.probabilities is None else answers.probabilities
    metrics["auc"] = metrics["average_precision"] = None
    if ranks is not None and len(np.unique(truth)) > 1:
        losses = row_losses("auc", Problem("squared", count), target[seen], ranks.T[count == 2 :], weight)
        metrics["auc"] = 1 - float(losses.mean())
        sought = np.unique(truth).tolist() if positive is None else [positive]
        metrics["average_precision"] = float(
            np.mean([average_precision(truth == k, ranks[:, k]) for k in sought])
        )
    if answers.probabilities is not None:
        metrics["log_loss"] = float(log_losses(answers.probabilities.T, truth).mean())
        metrics["set_coverage"] = None if sets is None else float(sets[seen, truth].sum() / rows)
        metrics["set_size"] = None if sets is None else float(sets.sum(axis=1).mean())
    if positive is not None:
        metrics["false_alarm_rate"] = alarm_rate(guess == positive, weight * (truth != positive))
        metrics["detection_rate"] = alarm_rate(guess == positive, weight * (truth == positive))
    if trial.costs is not None:
        metrics["cost"] = _defined(trial.costs[truth, guess].mean())
    return {
        "metrics": metrics,
        "classes": model.classes,
        "positive_class": None if positive is None else model.classes[positive],
        "confusion_matrix": np.bincount(truth * count + guess, minlength=count**2)
        .reshape(count, -1)
        .tolist(),
    }


def _numbers(trial: Trial, answers: Prediction, target: Doubles) -> dict[str, Any]:
    model = trial.model
    assert isinstance(model.outputs, NumberOutputs)
    problem, predictions = model.outputs.problem, answers.predictions
    mean_loss = headline_losses(problem, predictions, target).mean()
    metrics: Metrics = {headline_of(problem): _defined(headline(problem, mean_loss))}
    if not problem.levels:
        metrics["mae"] = _defined(np.abs(predictions - target).mean())
        metrics["r2"] = _defined(1 - mean_loss / target.var()) if np.ptp(target) else None
    if "intervals" in model.outputs.extras:
        metrics["interval_coverage"] = metrics["interval_width"] = None
    if answers.intervals is not None:
        low, high = answers.intervals.T
        metrics["interval_coverage"] = float(((low <= target) & (target <= high)).mean())
        metrics["interval_width"] = _defined((high - low).mean())
    if not problem.levels:
        return {"metrics": metrics}
    losses = [
        _defined(headline_losses(replace(problem, levels=(level,)), own[:, None], target).mean())
        for level, own in zip(problem.levels, predictions.T, strict=True)
    ]
    below = (target[:, None] <= predictions).mean(axis=0).tolist()
    return {"metrics": metrics, "levels": model.levels, "level_metrics": {"loss": losses, "coverage": below}}


def _unlabelled(model: Model, answers: Prediction) -> Evaluation:
    assert answers.scores is not None
    labels, scores = answers.predictions, answers.scores
    if model.scenario == "one_class":
        metrics: Metrics = {"novel_share": float((labels < 0).mean()), "mean_score": _defined(scores.mean())}
        return Evaluation(scenario=model.scenario, rows=len(labels), metrics=metrics)
    sizes = np.bincount(labels, minlength=scores.shape[1])
    metrics = {
        "largest_share": sizes.max() / len(labels),
        "mean_distance": _defined(np.abs(scores).min(axis=1).mean()),
    }
    return Evaluation(
        scenario=model.scenario, rows=len(labels), metrics=metrics, cluster_sizes=sizes.tolist()
    )

"""`evaluate`: the metrics that suit a model's scenario, on a table of the user's."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cellsvm.analysis.selection import cost_matrix, positive_class
from cellsvm.core.arrays import Doubles, Ints
from cellsvm.errors import DataError
from cellsvm.model import Model
from cellsvm.outputs.numbers import NumberOutputs
from cellsvm.outputs.prediction import Prediction
from cellsvm.problems.metrics import (
    alarm_rates,
    headline,
    headline_losses,
    headline_of,
    label_losses,
    log_losses,
    ranking_metrics,
)
from cellsvm.table import as_table
from cellsvm.table.names import listed
from cellsvm.table.spelling import shown
from cellsvm_schema.analysis import Costs, Evaluation
from cellsvm_schema.config import Metric

Columns = dict[str, NDArray[Any]]  # a few values for each row
Metrics = dict[str, float | None]
NEED_COVERAGE = {"intervals", "sets"}
OF_LABELS: tuple[Metric, ...] = ("error", "balanced_error", "f1")
OF_RANKS = ("auc", "average_precision")
MOST_UNSEEN_NAMED = 100
MOST_RANKS = 2**22  # rows times classes


@dataclass(frozen=True)
class Trial:
    """A model's answers to labelled rows, and what they are judged by."""

    model: Model
    answers: Columns
    ranks: Doubles  # [rows, classes], of the rows that have a `rank_row`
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
        own_costs = getattr(model.outputs, "costs", None)
        matrix = cost_matrix(costs, labels) if costs is not None and labels else own_costs
        warnings, extras = [], model.outputs.extras
        try:
            model.predict([], extras, coverage)
        except DataError as refusal:  # if it is about anything but the coverage, it comes again
            extras -= NEED_COVERAGE
            warnings.append(str(refusal))
        answers, ranks = _gathered(model, model.predict_in_pieces(table, extras, coverage, threads), target)
        if 0 < len(ranks) < len(table):
            warnings.append(f"auc and average_precision are those of {len(ranks):,} rows, drawn at random.")
        positive = positive_class(model) if len(model.classes or ()) == 2 else None
        return cls(model, answers, ranks, target, unseen, positive, matrix, warnings)

    @property
    def known(self) -> Ints:
        return np.flatnonzero(~np.isnan(self.target))

    def findings(self, rows: Ints) -> dict[str, Any]:
        judge = _classes if self.model.classes else _numbers
        with np.errstate(over="ignore", invalid="ignore"):
            return judge(self, _only(self.answers, rows), self.target[rows])

    def metric(self, name: str, rows: Ints) -> float | None:
        """One of the findings' metrics, without the work of the others."""
        if name in OF_LABELS:
            return _of_labels(
                name, self.target[rows].astype(np.int64), self.answers["predictions"][rows], self.positive
            )
        needed = {"predictions", "rank_row" if name in OF_RANKS else name} & self.answers.keys()
        lean = replace(self, answers={column: self.answers[column] for column in needed})
        return cast("Metrics", lean.findings(rows)["metrics"]).get(name)


def evaluate(
    model: Model, data: Any, coverage: float = 0.9, threads: int | None = None, costs: Costs | None = None
) -> Evaluation:
    """`data` is whatever `predict` takes, with the target column where the model has one."""
    table = as_table(data)
    if model.target is None and len(table) and costs is None:
        return _unlabelled(model, model.predict_in_pieces(table, ["scores"], coverage, threads))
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


def _gathered(model: Model, pieces: Iterable[Prediction], target: Doubles) -> tuple[Columns, Doubles]:
    """What the metrics need. Of the values for each class, only a bounded number is kept."""
    count, done = len(model.classes or ()), 0
    found: dict[str, list[NDArray[Any]]] = defaultdict(list)
    is_ranked = np.random.default_rng(0).random(len(target)) < MOST_RANKS / max(len(target) * count, 1)
    for piece in pieces:
        span = slice(done, done := done + len(piece.predictions))
        found["predictions"].append(piece.predictions)
        if piece.intervals is not None:
            found["intervals"].append(piece.intervals)
        if not count:
            continue
        truth = np.where(target[span] < count, target[span], 0).astype(np.int64)
        if piece.probabilities is not None:
            found["log_loss"].append(log_losses(piece.probabilities.T, truth))
        if piece.sets is not None:
            found["is_in_set"].append(piece.sets[np.arange(len(truth)), truth])
            found["set_size"].append(piece.sets.sum(axis=1, dtype=np.int32))
        # Saturated probabilities tie, but with more than two classes only they compare between rows.
        own = piece.scores if count == 2 or piece.probabilities is None else piece.probabilities
        if own is not None:
            found["ranks"].append(own[is_ranked[span]])
    columns = {name: np.concatenate(found.pop(name)) for name in list(found)}
    if (ranks := columns.pop("ranks", None)) is None:
        return columns, np.zeros((0, count))
    return columns | {"rank_row": np.where(is_ranked, is_ranked.cumsum(dtype=np.int32) - 1, -1)}, ranks


def _only(answers: Columns, rows: Ints) -> Columns:
    return {name: values[rows] for name, values in answers.items()}


def _defined(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _of_labels(name: Metric, truth: Ints, guess: Ints, positive: int | None) -> float | None:
    loss = float(label_losses(name, truth, guess, np.ones(len(truth)), positive).mean())
    if name != "f1":
        return loss
    return 1 - loss if positive is None or positive in truth or positive in guess else None


def _classes(trial: Trial, answers: Columns, target: Doubles) -> dict[str, Any]:
    model, positive = trial.model, trial.positive
    assert model.classes
    count, truth, guess = len(model.classes), target.astype(np.int64), answers["predictions"]
    metrics: Metrics = {name: _of_labels(name, truth, guess, positive) for name in OF_LABELS}

    # A class that training lacked has no score, probability or cost, and is in no set.
    sizes, seen = answers.get("set_size"), np.flatnonzero(truth < count)
    answers, truth, guess = _only(answers, seen), truth[seen], guess[seen]
    places = answers.get("rank_row", np.full(len(seen), -1))
    metrics |= ranking_metrics(truth[places >= 0], trial.ranks[places[places >= 0]].T, positive)
    if "log_loss" in answers:
        metrics["log_loss"] = float(answers["log_loss"].mean())
        metrics["set_coverage"] = None if sizes is None else float(answers["is_in_set"].sum() / len(sizes))
        metrics["set_size"] = None if sizes is None else float(sizes.mean())
    if positive is not None:
        metrics |= alarm_rates(guess == positive, truth == positive, np.ones(len(seen)))
    if trial.costs is not None:
        metrics["cost"] = _defined(trial.costs[truth, guess].mean())
    confusion = np.bincount(truth * count + guess, minlength=count**2).reshape(count, -1)
    return {
        "metrics": metrics,
        "classes": model.classes,
        "positive_class": None if positive is None else model.classes[positive],
        "confusion_matrix": confusion.tolist(),
    }


def _numbers(trial: Trial, answers: Columns, target: Doubles) -> dict[str, Any]:
    model = trial.model
    assert isinstance(model.outputs, NumberOutputs)
    problem, predictions = model.outputs.problem, answers["predictions"]
    mean_loss = headline_losses(problem, predictions, target).mean()
    metrics: Metrics = {headline_of(problem): _defined(headline(problem, mean_loss))}
    if not problem.levels:
        metrics["mae"] = _defined(np.abs(predictions - target).mean())
        metrics["r2"] = _defined(1 - mean_loss / target.var()) if np.ptp(target) else None
    if "intervals" in model.outputs.extras:
        metrics["interval_coverage"] = metrics["interval_width"] = None
    if "intervals" in answers:
        low, high = answers["intervals"].T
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


def _unlabelled(model: Model, pieces: Iterable[Prediction]) -> Evaluation:
    found = []
    for piece in pieces:
        assert piece.scores is not None
        nearest = piece.scores if model.scenario == "one_class" else np.abs(piece.scores).min(axis=1)
        found.append((piece.predictions, nearest))
    labels, scores = map(np.concatenate, zip(*found, strict=True))
    if model.scenario == "one_class":
        metrics: Metrics = {"novel_share": float((labels < 0).mean()), "mean_score": _defined(scores.mean())}
        return Evaluation(scenario=model.scenario, rows=len(labels), metrics=metrics)
    sizes = np.bincount(labels, minlength=model.scorer.outputs)
    metrics = {"largest_share": sizes.max() / len(labels), "mean_distance": _defined(scores.mean())}
    return Evaluation(
        scenario=model.scenario, rows=len(labels), metrics=metrics, cluster_sizes=sizes.tolist()
    )

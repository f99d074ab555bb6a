"""`compare`: two models on the same labelled rows, and whether their difference is more than chance.

The interval is a paired jackknife's, which suits means and ranks alike: the difference is computed again
with each block of rows left out (Kott, 2001).
"""

from dataclasses import replace
from typing import Any, cast, get_args

import numpy as np
import pyarrow as pa
from scipy.special import stdtrit

from cellsvm.analysis.evaluation import Trial
from cellsvm.core.arrays import Ints
from cellsvm.errors import DataError
from cellsvm.model import Model
from cellsvm.table import as_table
from cellsvm.table.columns import texts_in
from cellsvm.table.names import Names, listed, name_key
from cellsvm.table.spelling import category_of, shown
from cellsvm_schema.config import TWO_CLASS
from cellsvm_schema.lifecycle import ComparedMetric, CompareOptions, Comparison, Difference

FEWEST_BLOCKS, MOST_BLOCKS = 10, 50
JUDGED_ROWS = 2_000_000  # over all blocks; a longer table gets fewer blocks
HIGHER_IS_BETTER = ("f1", "auc", "average_precision")
OVER_ALL_CLASSES = ("error", "balanced_error")  # the others pass over the rows of a class that a model lacks


def compare(
    model: Model, other: Model, data: Any, options: CompareOptions | None = None, threads: int | None = None
) -> Comparison:
    """The verdict is on `model`. `data` is whatever `evaluate` takes."""
    options, table = options or CompareOptions(), as_table(data)
    _refuse_unlike(model, other)
    ours = Trial.of(model, table, costs=options.costs, threads=threads)
    theirs, order = Trial.of(other, table, threads=threads), _order_of_classes(model, other)
    if order is not None:  # both are held to the same positive class and costs
        theirs = replace(
            theirs,
            positive=None if ours.positive is None else order.index(ours.positive),
            costs=None if ours.costs is None else ours.costs[np.ix_(order, order)],
        )
    metric = options.metric or ("cost" if ours.costs is not None else _suited_metric(model))
    if metric not in OVER_ALL_CLASSES and model.classes and order is None:
        raise DataError(f"The models have different classes, so compare them by {listed(OVER_ALL_CLASSES)}.")
    rows = np.intersect1d(ours.known, theirs.known)
    metrics, other_metrics = (trial.findings(rows)["metrics"] for trial in (ours, theirs))
    if metrics.get(metric) is None or other_metrics.get(metric) is None:
        names = get_args(ComparedMetric)
        usable = [name for name in names if None not in (metrics.get(name), other_metrics.get(name))]
        raise DataError(
            f"These models have no {metric!r} on these rows. Choose among {listed(usable)}"
            f"{', or give costs' * (metric == 'cost')}."
        )

    def difference(kept: Ints) -> float:
        first, second = (trial.metric(metric, kept) for trial in (ours, theirs))
        if first is None or second is None:
            raise DataError(f"A class has too few rows here for an interval on {metric!r}. Send more rows.")
        return float(first - second)

    blocks, estimate = _blocks(model, table, rows), metrics[metric] - other_metrics[metric]
    count = blocks.max() + 1
    spread = np.std([difference(rows[blocks != block]) for block in range(count)]) * np.sqrt(count - 1)
    low, high = estimate + np.array([-1, 1]) * stdtrit(count - 1, 0.975) * spread
    is_better = (estimate > 0) == (metric in HIGHER_IS_BETTER)
    return Comparison(
        rows=len(rows),
        metric=metric,
        metrics=metrics,
        other_metrics=other_metrics,
        difference=Difference(estimate=estimate, low=low, high=high),
        verdict="unclear" if low <= 0 <= high else "better" if is_better else "worse",
    )


def _refuse_unlike(model: Model, other: Model) -> None:
    def task(each: Model) -> str:
        if each.target is None:
            raise DataError(f"A {each.scenario} model has no target, so no rows can show which is better.")
        return (
            "classes" if each.classes else f"{each.scenario}s at {each.levels}" if each.levels else "numbers"
        )

    if task(model) != task(other) or name_key(model.target or "") != name_key(other.target or ""):
        raise DataError(
            f"One model predicts {task(model)} of {shown(model.target)}, and the other {task(other)} of "
            f"{shown(other.target)}. Only models that answer the same question can be compared."
        )


def _order_of_classes(model: Model, other: Model) -> list[int] | None:
    """Where each of the other's classes is among the model's. None unless they are the same classes."""
    labels, classes = model.encoder.outcomes.labels, other.classes or []
    places = [labels.position(str(label)) for label in classes] if labels else []
    is_same = labels and len(classes) == len(labels.classes) and set(places) == set(range(len(classes)))
    return cast("list[int]", places) if is_same else None


def _suited_metric(model: Model) -> ComparedMetric:
    """What the model was trained for."""
    config = model.origin.config if model.origin else {}
    if (asked := {"mse": "rmse"}.get(name := str(config.get("metric")), name)) in get_args(ComparedMetric):
        return cast("ComparedMetric", asked)
    if model.classes:
        is_balanced = config.get("class_weight") == "balanced"
        return "auc" if model.scenario in TWO_CLASS else "balanced_error" if is_balanced else "error"
    return "pinball" if model.scenario == "quantile" else "expectile" if model.levels else "rmse"


def _blocks(model: Model, table: pa.Table, rows: Ints) -> Ints:
    """Each row's block. Rows of one group are not independent, so they share one."""
    units, encoder = rows, model.encoder
    at = None if encoder.group is None else Names(table.column_names).find(encoder.layout[encoder.group])
    if at is not None:
        texts = texts_in(table[at])
        categories = np.array(list(map(category_of, texts.distinct)), object)
        keys, groups = np.unique(categories, return_inverse=True)
        own = groups[texts.codes[rows]]
        units = np.where(keys[own] == "", len(keys) + rows, own)
    distinct, units = np.unique(units, return_inverse=True)
    if len(distinct) < FEWEST_BLOCKS:
        raise DataError(
            f"A comparison needs {FEWEST_BLOCKS} labelled rows, or groups of rows, and there are "
            f"{len(distinct)}. Send more."
        )
    count = min(max(JUDGED_ROWS // len(rows), FEWEST_BLOCKS), MOST_BLOCKS)
    return np.random.default_rng(0).permutation(len(distinct))[units] % count

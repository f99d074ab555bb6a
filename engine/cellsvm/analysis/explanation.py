"""`explain`: each column's contribution to a row's score, and the training rows behind it."""

from typing import Any

import numpy as np

from cellsvm.analysis.influence import influential_rows
from cellsvm.analysis.shapley import Game, coalitions_per_background_row
from cellsvm.arrays import Doubles, Floats
from cellsvm.clustering.clusters import Clusters
from cellsvm.errors import DataError, LimitError
from cellsvm.features.classes import class_position
from cellsvm.features.outcomes import Labels
from cellsvm.model import Model
from cellsvm.outputs.prediction import Prediction
from cellsvm_schema.analysis import ExplainOptions, Explanation, RowExplanation

# Work is counted as rows scored, times the vectors that each meets, times the features and outputs.
WORK_PER_ROW = 4e9  # beyond it, fewer background rows are used
MOST_WORK = 3e11  # in one call
MOST_ROWS = 1000
FEWEST_BACKGROUND_ROWS = 4


def explain(
    model: Model, data: Any, options: ExplainOptions | None = None, threads: int | None = None
) -> Explanation:
    """`data` is whatever `predict` takes. Rows are explained one by one, so none depends on another."""
    options = options or ExplainOptions()
    labels = _labels(model)
    asked, rows = _asked_column(model, labels, options), model.encoder.features(data)
    sources, owner = np.unique(model.encoder.sources, return_inverse=True)
    game = Game(_affordable_background(model, len(sources), len(rows)), owner, options.random_state)
    names = [model.inputs[source].name for source in sources]

    def score(features: Floats) -> Doubles:
        return _columns(_answer(model, model.scores(features, threads)))

    background_scores = score(game.background)

    def explain_row(row: Floats) -> RowExplanation:
        machine = model.scores(row[None], threads)
        answer = _answer(model, machine)
        prediction = answer.predictions.tolist()[0]
        column = prediction if asked is None else asked
        own, bases = _columns(answer)[0, column], background_scores[:, column]
        shares = game.contributions(row, lambda mixed: score(mixed)[:, column], own, bases)
        count = options.influential_rows
        return RowExplanation(
            prediction=labels.classes[prediction] if labels else prediction,
            label=labels.classes[column] if labels else None,
            score=own,
            base=bases.mean(),
            contributions={names[k]: shares[k] for k in np.argsort(-np.abs(shares), kind="stable")},
            influential_rows=influential_rows(model, row, machine[:, 0], column, count) if count else [],
        )

    return Explanation(
        explanations=[explain_row(row) for row in rows],
        level=model.levels[asked] if model.levels and asked is not None else None,
        exact=game.is_exact,
        background_rows=len(game.background),
    )


def _answer(model: Model, machine_scores: Doubles) -> Prediction:
    return model.outputs.predict(machine_scores, ["scores"], 0.9)


def _columns(answer: Prediction) -> Doubles:
    """[rows, classes or levels or 1] of the scores that `predict` reports."""
    assert answer.scores is not None
    return answer.scores.reshape(len(answer.scores), -1)


def _labels(model: Model) -> Labels | None:
    if isinstance(model.expansion, Clusters):
        return Labels(list(range(len(model.expansion.starts))), are_numbers=True)
    return model.encoder.outcomes.labels


def _asked_column(model: Model, labels: Labels | None, options: ExplainOptions) -> int | None:
    """None for each row's predicted class."""
    levels = model.levels or []
    if options.level is not None and options.level not in levels:
        offer = f"Use one of {levels}" if levels else f"A {model.scenario} model has none, so remove it"
        raise DataError(f"level={options.level:g} is not a level of the model. {offer}.")
    if labels:
        return None if options.label is None else class_position(labels, options.label, "label")
    if options.label is not None:
        raise DataError(f"label={options.label!r}, but a {model.scenario} model has no classes. Remove it.")
    return int(np.abs(np.array(levels) - (options.level or 0.5)).argmin()) if levels else 0


def _affordable_background(model: Model, columns: int, rows: int) -> Floats:
    """How many are used depends on the model alone. Refuses more rows than one call may explain."""
    per_vector = max(len(model.encoder.sources), 16) + len(model.classes or model.levels or ())
    per_score = max(model.expansion.vectors_met, 1) * per_vector
    per_background_row = per_score * coalitions_per_background_row(columns)
    background = model.background[: max(int(WORK_PER_ROW / per_background_row), FEWEST_BACKGROUND_ROWS)]
    most = min(int(MOST_WORK / (per_background_row * len(background))), MOST_ROWS)
    if not most:
        raise LimitError(
            f"With {columns:,} columns, and {model.expansion.vectors_met:,.0f} vectors or lines to meet for "
            "each score, this model is too large to explain. Use the importances in its report, or train "
            "with a smaller cell_size or fewer columns."
        )
    if rows > most:
        raise LimitError(
            f"There are {rows:,} rows, but this model explains at most {most:,} in one call. Send fewer at a "
            "time: a row's explanation does not depend on the others."
        )
    return background

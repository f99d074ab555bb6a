"""`explain`: each column's contribution to a row's score, and the training rows behind it.

In a kernel expansion a row's pull is its coefficient times its kernel value. Feature lines and
clusterings score by distance, so they name the nearest rows of the class or cluster. Linear and
imported models keep no training rows, and name none.
"""

from itertools import combinations
from typing import Any

import numpy as np

from cellsvm.analysis.shapley import (
    COALITIONS,
    MOST_EXACT_COLUMNS,
    Game,
    Score,
    orders_within,
    scores_per_row,
)
from cellsvm.core.arrays import Doubles, Floats, Ints
from cellsvm.core.sparse_rows import Features, SparseRows
from cellsvm.errors import DataError, LimitError
from cellsvm.features.classes import class_position
from cellsvm.features.outcomes import Labels
from cellsvm.features.vocabulary import Vocabulary
from cellsvm.model import Model
from cellsvm.model.pieces import row_count
from cellsvm.outputs.classes import ClassOutputs
from cellsvm.outputs.kinds import Outputs
from cellsvm.outputs.numbers import NumberOutputs
from cellsvm.outputs.prediction import Extra, Prediction
from cellsvm_schema.analysis import MOST_EXPLAINED_ROWS as MOST_ROWS
from cellsvm_schema.analysis import ExplainOptions, Explanation, Influence, RowExplanation

# Work is counted as rows scored, times the vectors that each meets, times the features and outputs.
WORK_PER_ROW = 2e7  # beyond it, fewer orders of the columns are walked
EARLIER_WORK_PER_ROW = 4e9  # for a model of format 1, which has no histograms, so that it stays exact
MOST_WORK = 3e11  # in one call
MOST_WORDS = 10
SPARSE_VALUE_WORK = 500  # to put one value of a sparse row in place


def explain(
    model: Model,
    data: Any,
    options: ExplainOptions | None = None,
    threads: int | None = None,
    output: Extra = "scores",
) -> Explanation:
    """`data` is whatever `predict` takes, and `output` is shared out. No row's shares depend on another."""
    options = options or ExplainOptions()
    if not model.encoder.vocabulary:  # too many rows are refused before they are encoded
        _affordable_orders(model, row_count(data))
    labels = _labels(model)
    asked, rows = _asked_column(model, labels, options), model.encoder.features(data)

    def score(features: Features) -> Doubles:
        return _columns(model.outputs.predict(model.scores(features, threads), [output], 0.9))

    vocabulary, machine = model.encoder.vocabulary, model.scores(rows, threads)
    players = (
        _NonZeros(model, vocabulary, rows, score, options.random_state)
        if vocabulary
        else _Columns(model, score, model.explanation_biases[output])
    )
    answer, base = model.outputs.predict(machine, [output], 0.9), players.bases.mean(axis=0)
    predictions = answer.predictions.tolist()
    columns = answer.predictions if asked is None else np.full(len(rows), asked)
    scores = _columns(answer)[np.arange(len(rows)), columns]
    contributions = players.shares(rows, columns, scores)
    scored = [code for code, _ in model.encoder.text_scores]
    texts = {code.source: model.encoder.texts_of(data, code.source) for code in scored}

    def explain_row(at: int) -> RowExplanation:
        prediction, column, count = predictions[at], int(columns[at]), options.influential_rows
        names, shares = contributions[at]
        order = np.argsort(-np.abs(shares), kind="stable").tolist()
        return RowExplanation(
            prediction=labels.classes[prediction] if labels else prediction,
            label=labels.classes[column] if labels else None,
            score=scores[at],
            base=base[column],
            contributions=dict(zip(map(names.__getitem__, order), shares[order].tolist(), strict=True)),
            words={
                model.inputs[code.source].name: code.words_in(
                    texts[code.source][at], column if labels else 0, MOST_WORDS
                )
                for code in scored
            },
            influential_rows=influential_rows(model, rows[at : at + 1], machine[:, at], column, count),
        )

    return Explanation(
        explanations=[explain_row(at) for at in range(len(rows))],
        level=model.levels[asked] if model.levels and asked is not None else None,
        exact=players.is_exact,
        background_rows=len(players.bases),
    )


class _Columns:
    """A table's columns, each set against the background rows' values."""

    def __init__(self, model: Model, score: Score, biases: dict[int, Doubles]) -> None:
        sources, owner = np.unique(model.encoder.sources, return_inverse=True)
        self._game = Game(model.background, owner, score, _affordable_orders(model, 0), biases=biases)
        self._names = [model.inputs[source].name for source in sources]
        self.bases, self.is_exact = self._game.bases, not self._game.orders

    def shares(self, rows: Floats, asked: Ints, own: Doubles) -> list[tuple[list[str], Doubles]]:
        return [(self._names, shares) for shares in self._game.contributions(rows, asked, own)]


class _NonZeros:
    """A sparse row's own features, each set against its absence."""

    def __init__(self, model: Model, vocabulary: Vocabulary, rows: Features, score: Score, seed: int) -> None:
        lengths = SparseRows.of(rows).lengths
        per_value = SPARSE_VALUE_WORK + model.scorer.vectors_met
        work = per_value * sum(
            length * scores_per_row(orders_within(COALITIONS, length, 1), length, 1)
            for length in lengths.tolist()
            if length
        )
        if len(rows) > MOST_ROWS or work > MOST_WORK:
            raise LimitError(
                f"There are {len(rows):,} rows with up to {lengths.max():,} features each, more than "
                f"one call explains. Send fewer, {MOST_ROWS:,} at most, or use the report's importances."
            )
        self._vocabulary, self._score, self._seed = vocabulary, score, seed
        self.bases = score(vocabulary.shaped(SparseRows.empty(vocabulary.width)))
        self.is_exact = bool((lengths <= MOST_EXACT_COLUMNS).all())

    def shares(self, rows: Features, asked: Ints, own: Doubles) -> list[tuple[list[str], Doubles]]:
        return [self._of(rows[at : at + 1], asked[at, None], own[at, None]) for at in range(len(rows))]

    def _of(self, row: Features, asked: Ints, own: Doubles) -> tuple[list[str], Doubles]:
        row, vocabulary = SparseRows.of(row), self._vocabulary
        if not (count := len(row.columns)):
            return [], np.zeros(0)

        def score_present(is_present: Floats) -> Doubles:
            kept = SparseRows.of(is_present)
            mixed = SparseRows(kept.starts, row.columns[kept.columns], row.values[kept.columns], row.width)
            return self._score(vocabulary.shaped(mixed))

        absent, orders = np.zeros((1, count), np.float32), orders_within(COALITIONS, count, 1)
        game = Game(absent, np.arange(count), score_present, orders, self._seed)
        (shares,) = game.contributions(np.ones_like(absent), asked, own)
        return list(map(vocabulary.name, row.columns.tolist())), shares


def _columns(answer: Prediction) -> Doubles:
    """[rows, classes or levels or 1] of the scores or the probabilities that `predict` reports."""
    values = answer.probabilities if answer.scores is None else answer.scores
    assert values is not None
    return values if values.ndim == 2 else values[:, None]


def _labels(model: Model) -> Labels | None:
    if model.scenario == "clustering":
        return Labels(list(range(model.scorer.outputs)), are_numbers=True)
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


def _affordable_orders(model: Model, rows: int) -> int:
    """They depend on the model alone. Refuses more rows than one call may explain."""
    columns, background = len(np.unique(model.encoder.sources)), len(model.background)
    per_vector = max(len(model.encoder.sources), 16) + len(model.classes or model.levels or ())
    per_score = max(model.scorer.vectors_met, 1) * per_vector
    work = WORK_PER_ROW if model.encoder.histograms else EARLIER_WORK_PER_ROW
    orders = orders_within(work / per_score, columns, background)
    most = min(int(MOST_WORK / (per_score * scores_per_row(orders, columns, background))), MOST_ROWS)
    if not most:
        raise LimitError(
            f"With {columns:,} columns, and {model.scorer.vectors_met:,.0f} vectors or lines to meet for "
            "each score, this model is too large to explain. Use the importances in its report, or train "
            "with a smaller cell_size or fewer columns."
        )
    if rows > most:
        raise LimitError(
            f"There are {rows:,} rows, but this model explains at most {most:,} in one call. Send fewer at a "
            "time: a row's explanation does not depend on the others."
        )
    return orders


def influential_rows(
    model: Model, row: Features, scores: Doubles, column: int, count: int
) -> list[Influence]:
    """`row` is encoded, `scores` are the machine's for it, and `column` is the explained one."""
    if not count:
        return []
    if len(nearest := model.scorer.nearest(row, column)):
        return [Influence(row=number + 1) for number in nearest[:count]]
    output, sign = _deciding_output(model.outputs, scores, column)
    numbers, pulls = model.scorer.pulls(row, output)
    numbers, owner = np.unique(numbers, return_inverse=True)
    pulls = np.asarray(np.bincount(owner, pulls, len(numbers)), np.float64)
    sizes = np.abs(pulls)
    strongest = np.argpartition(-sizes, count)[:count] if count < len(sizes) else np.arange(len(sizes))
    total = sizes.sum()
    return [
        Influence(row=numbers[k] + 1, share=sign * pulls[k] / total)
        for k in strongest[np.lexsort((strongest, -sizes[strongest]))]
        if sizes[k]
    ]


def _deciding_output(outputs: Outputs, scores: Doubles, column: int) -> tuple[int, int]:
    """The machine's output that the explained score follows, and 1 or -1 for whether it rises with it."""
    if isinstance(outputs, NumberOutputs):
        return int(np.argsort(scores, kind="stable")[column]), 1
    if not isinstance(outputs, ClassOutputs):
        return 0, 1
    if outputs.problem.classes == 2:
        return outputs.point, 1 if column else -1
    if not outputs.problem.pairs:
        return column, 1
    pairs = enumerate(combinations(range(outputs.problem.classes), 2))
    own = [(output, 1 if column == pair[1] else -1) for output, pair in pairs if column in pair]
    return min(own, key=lambda contest: contest[1] * scores[contest[0]])

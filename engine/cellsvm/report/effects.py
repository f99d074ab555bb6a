"""What each column does to the answers.

Its importance is how much the scores move when it takes the value of another row. Its effect is how the mean
answer moves with it (partial dependence: Friedman, 2001).
"""

import time
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from itertools import islice

import numpy as np

from cellsvm.core.arrays import Doubles, Floats, Ints
from cellsvm.core.sparse_rows import SparseRows
from cellsvm.features.codes import Amounts, Categories, Dates, FeatureKind
from cellsvm.features.encoder import Encoder
from cellsvm.features.vocabulary import Vocabulary
from cellsvm.outputs.classes import ClassOutputs
from cellsvm.outputs.kinds import Outputs
from cellsvm.outputs.numbers import NumberOutputs
from cellsvm_schema.pictures import Effect

FEWEST_PROBES = 64
MOST_OPERATIONS = 5e8  # rows scored, times the vectors that each meets, times the features
FEWEST_COLUMNS = 64  # that are tried, however much that takes
VALUES_AT_ONCE = 1 << 20
MOST_SPARSE_VALUES, MOST_NAMED = 1 << 18, 100
FEWEST_SPARSE_PROBES = 4
NUDGE = 0.2  # towards another row, because a model is not typical at its own training rows

COLUMNS, VALUES, ROWS = 6, 11, 32  # of the effects that are drawn
LEAST_SHARE = 0.01
EPOCH = datetime(1970, 1, 1)

Score = Callable[[Floats], Doubles]  # from encoded rows to [outputs, rows]
Grid = tuple[list[float] | list[str], Floats]  # a column's values, and its features for each


def nudged(encoder: Encoder, probes: Floats) -> Floats:
    is_measure = (encoder.kinds == FeatureKind.MEASURE) & ~encoder.is_indicator
    return np.where(is_measure, probes + np.float32(NUDGE) * (np.roll(probes, 1, axis=0) - probes), probes)


def importances(
    encoder: Encoder, probes: Floats, score: Score, vectors_met: float, deadline: float
) -> dict[str, float]:
    """Shares of the root mean square move, which add up to 1, largest first. Untried columns have none."""
    if encoder.vocabulary:
        return _by_removal(encoder.vocabulary, SparseRows.of(probes), score, vectors_met)
    columns, width = np.unique(encoder.sources), probes.shape[1]
    affordable = MOST_OPERATIONS / (max(vectors_met, 1) * max(width, 16))
    base = nudged(encoder, probes)[: max(int(affordable / len(columns)), FEWEST_PROBES)]
    donors = np.roll(probes, len(probes) // 2, axis=0)[: len(base)]
    moved, scores = np.zeros(columns.max() + 1), score(base)
    tried = columns
    if len(columns) > (most := max(int(affordable / len(base)), FEWEST_COLUMNS)):
        tried = _most_related(encoder.sources, probes, score(probes))[:most]
    step = max(VALUES_AT_ONCE // base.size, 1)
    for some in np.split(tried, range(step, len(tried), step)):
        swapped = np.where((encoder.sources == some[:, None])[:, None], donors, base)
        changed = score(swapped.reshape(-1, width))
        moves = changed.reshape(len(scores), len(some), -1) - scores[:, None]
        moved[some] = np.linalg.norm(moves / (np.abs(scores).max() or 1), axis=(0, 2))
        if time.time() > deadline and len(tried) < len(columns):
            break
    order = columns[np.argsort(-moved[columns], kind="stable")]
    return {encoder.inputs[column].name: float(moved[column] / (moved.sum() or 1)) for column in order}


def _most_related(sources: Ints, probes: Floats, scores: Doubles) -> Ints:
    """The columns, by how closely one of their features follows the scores."""
    features, outputs = (own - own.mean(axis=0, dtype=np.float64) for own in (probes, scores.T))
    sizes = np.maximum(np.linalg.norm(features, axis=0), 1e-300)
    closeness = np.linalg.norm(outputs.T @ features, axis=0) / sizes
    ranked = sources[np.argsort(-closeness, kind="stable")]
    return ranked[np.sort(np.unique(ranked, return_index=True)[1])]


def _by_removal(
    vocabulary: Vocabulary, probes: SparseRows, score: Score, vectors_met: float
) -> dict[str, float]:
    """Each of a probe's values is left out in turn. Probes that are too long for that are passed over."""
    room = min(MOST_SPARSE_VALUES, MOST_OPERATIONS / 5 / max(vectors_met, 1))
    probes = probes[probes.lengths**2 <= MOST_SPARSE_VALUES]
    probes = probes[: max(int(np.searchsorted(np.cumsum(probes.lengths**2), room)), FEWEST_SPARSE_PROBES)]
    if not len(probes.values):
        return {}
    copies = probes[probes.owners]
    lacking = copies.where(copies.columns != probes.columns[copies.owners])
    whole = score(vocabulary.shaped(probes))[:, probes.owners]
    features, owner = np.unique(probes.columns, return_inverse=True)
    moved = np.bincount(owner, np.abs(score(vocabulary.shaped(lacking)) - whole).sum(axis=0))
    order = np.argsort(-moved, kind="stable")[:MOST_NAMED]
    return {vocabulary.name(features[k]): float(moved[k] / (moved.sum() or 1)) for k in order}


def effects(
    encoder: Encoder, probes: Floats, shares: dict[str, float], score: Score, outputs: Outputs
) -> list[Effect]:
    if not isinstance(outputs, ClassOutputs | NumberOutputs):
        return []
    base, names = nudged(encoder, probes)[:ROWS], [column.name for column in encoder.inputs]

    def drawn() -> Iterator[Effect]:
        for name in (name for name, share in shares.items() if share >= LEAST_SHARE):
            values, features = _grid(encoder, source := names.index(name), probes)
            if len(values) < 2:
                continue
            rows = np.tile(base, (len(values), 1, 1))
            rows[:, :, encoder.sources == source] = features[:, None]
            answers = _answers(outputs, score(rows.reshape(-1, base.shape[1])))
            means = answers.reshape(len(values), len(base), -1).mean(axis=1)
            shown, label = means.shape[1] // 2, None
            if isinstance(outputs, ClassOutputs) and encoder.classes:
                shown = outputs.positive if len(encoder.classes) == 2 else int(np.ptp(means, axis=0).argmax())
                label = encoder.classes[shown]
            if np.isfinite(means).all():
                yield Effect(column=name, values=values, answers=means[:, shown].tolist(), label=label)

    return list(islice(drawn(), COLUMNS)) if isinstance(outputs, NumberOutputs) or outputs.link else []


def _answers(outputs: ClassOutputs | NumberOutputs, scores: Doubles) -> Doubles:
    answer = outputs.predict(scores, ["probabilities"], 0.9)
    return answer.predictions if answer.probabilities is None else answer.probabilities


def _grid(encoder: Encoder, source: int, probes: Floats) -> Grid:
    """Common categories, or the values of some probes that are spread over the column's range."""
    codes, numbers = [code for code in encoder.codes if code.source == source], encoder.numbers
    is_own = encoder.sources == source
    own = probes[:, is_own][~probes[:, is_own & (encoder.kinds == FeatureKind.GAP_FLAG)].any(axis=1)]
    firsts, rows = np.unique(own[:, 0], return_index=True)
    spread = np.quantile(own[:, 0], np.linspace(0.02, 0.98, VALUES), method="nearest") if len(own) else firsts
    own = own[rows if len(rows) <= VALUES else rows[np.isin(firsts, spread)]]
    first = np.array([float(str(value)) for value in own[:, 0]])  # the shortest that float32 rounds to it
    if source in numbers.sources:
        at = numbers.sources.index(source)
        return (first / numbers.factor[at] + numbers.shift[at]).tolist(), own
    match codes[0]:
        case Amounts(median=median, factor=factor):
            return (first / factor + median).tolist(), own
        case Dates(origin=origin) if (np.abs(first + origin / 86400) < 500_000).all():
            days = [EPOCH + timedelta(days, round(origin)) for days in first]
            return [day.isoformat(" ", "minutes").removesuffix(" 00:00") for day in days], own
    categories = [code for code in codes if isinstance(code, Categories)]
    if len(categories) < len(codes):
        return [], own
    spellings = {row: name for name, row in reversed(categories[-1].rows.items()) if name}
    names = [spellings[row] for row in sorted(spellings)[:VALUES]]
    features = np.hstack([code.features[[code.find(name)[0] for name in names]] for code in categories])
    return list(map(categories[0].as_written, names)), features

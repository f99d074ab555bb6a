"""How the mean answer moves with each of the main columns (partial dependence: Friedman, 2001)."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice

import numpy as np

from cellsvm.core.arrays import Doubles, Floats
from cellsvm.features.codes import Amounts, Categories, Dates, FeatureKind
from cellsvm.features.encoder import Encoder
from cellsvm.outputs.classes import ClassOutputs
from cellsvm.outputs.kinds import Outputs
from cellsvm.outputs.numbers import NumberOutputs
from cellsvm.report.importances import Score, nudged
from cellsvm_schema.pictures import Effect

COLUMNS, VALUES, ROWS = 6, 11, 32
LEAST_SHARE = 0.01
EPOCH = datetime(1970, 1, 1)
Grid = tuple[list[float] | list[str], Floats]  # a column's values, and its features for each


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
    first = np.array(
        [float(str(value)) for value in own[:, 0]]
    )  # the shortest number that float32 rounds to it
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

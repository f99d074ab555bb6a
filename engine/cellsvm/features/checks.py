"""Whether an encoder that was read from a file is one that training could have made."""

import math

import numpy as np

from cellsvm.core.checks import finite, positions, require, shaped
from cellsvm.features.amounts import MOST_FORMS
from cellsvm.features.codes import Amounts, Categories, Code, Dates, FeatureKind, TextScores
from cellsvm.features.encoder import MEAN_FOLDS, Encoder
from cellsvm.features.vocabulary import Vocabulary
from cellsvm.table.dates import DAY


def check_encoder(encoder: Encoder) -> int:
    """Returns the number of features."""
    numbers, names = encoder.numbers, [column.name for column in encoder.inputs]
    require(len(set(names)) == len(names) and set(names) <= set(encoder.layout), "inputs")
    roles = encoder.outcomes.target, encoder.outcomes.weight, encoder.group
    require(all(role is None or 0 <= role < len(encoder.layout) for role in roles), "column roles")
    if encoder.vocabulary:
        return _check_vocabulary(encoder, encoder.vocabulary)
    read = [*numbers.sources, *(code.source for code in encoder.codes)]
    require(sorted(set(read)) == [at for at, column in enumerate(encoder.inputs) if column.used], "inputs")
    for values in (numbers.fill, numbers.shift, numbers.factor):
        finite("numeric columns", values, len(numbers.sources))
    positions("numeric columns", numbers.flagged, len(numbers.sources))
    features = numbers.width + sum(map(_check_code, encoder.codes))
    require(features > 0, "features")
    positions("features", encoder.sources, len(names), features)
    shaped("features", encoder.is_indicator, features)
    require((encoder.kinds[: encoder.spatial_width] != FeatureKind.CATEGORY_NUMBER).all(), "features")
    if region := encoder.region:
        positions("region", region.watched, features)
        finite("region", region.bounds, 3, len(region.watched))
        finite("region", region.landmarks, None, len(region.watched))
    return features


def _check_vocabulary(encoder: Encoder, vocabulary: Vocabulary) -> int:
    shaped("vocabulary", columns := vocabulary.columns, None)
    require((columns[1:] > columns[:-1]).all() and vocabulary.first_index in (0, 1, None), "vocabulary")
    require(len(encoder.inputs) == 1 and not encoder.region, "inputs")
    positions("features", encoder.sources, 1, vocabulary.width)
    return vocabulary.width


def _check_code(code: Code) -> int:
    if isinstance(code, Categories):
        finite("categories", code.table, None, None)
        require(
            len(code.table) and all(0 <= row < len(code.table) for row in code.rows.values()), "categories"
        )
        if code.means is not None:
            finite("categories", code.means, MEAN_FOLDS + 1, len(code.table), None)
    elif isinstance(code, Dates):
        require(math.isfinite(code.origin) and all(period >= 1 for period in code.periods), "dates")
        require(code.unit is None or 0 < code.unit <= DAY, "dates")
    elif isinstance(code, TextScores):
        shaped("text", code.keys, None)
        finite("text", code.rarity, len(code.keys) + 1)
        finite("text", code.weights, len(code.keys), 1 if code.classes is None else len(code.classes))
        require(all(len(own) == code.weights.shape[1] for own in code.categories.values()), "text")
        require(np.isfinite(list(code.categories.values())).all(), "text")
        require(code.fold_weights is None and (code.classes is None or code.classes.ndim == 1), "text")
    elif isinstance(code, Amounts):
        require(code.forms and all(0 <= at <= MOST_FORMS for at in code.forms.values()), "amounts")
        require(math.isfinite(code.median) and math.isfinite(code.factor), "amounts")
    return len(code.is_indicator)

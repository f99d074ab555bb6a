"""Steps that turn a raw split into what a contender or a task needs. All are fitted on training rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, OrdinalEncoder, StandardScaler

from benchmarks.data import Split, by_frequency

NORMAL, NOVEL = -1, 1
MOST_INDICATORS = 64  # of one column; its rarer categories share the last


def commonest_against_rest(split: Split) -> Split:
    commonest = by_frequency(split.y)[0]
    y, y_test = (np.where(labels == commonest, NORMAL, NOVEL) for labels in (split.y, split.y_test))
    return replace(split, y=y, y_test=y_test)


def normal_rows_only(split: Split) -> Split:
    return split.training_rows(np.flatnonzero(split.y == NORMAL))


def standard_target(split: Split) -> Split:
    mean, spread = split.y.mean(), split.y.std()
    return replace(split, y=(split.y - mean) / spread, y_test=(split.y_test - mean) / spread)


def unit_range_target(split: Split) -> Split:
    """From -1 to 1, where a cost means the same to cellsvm and to liquidSVM."""
    centre, half_range = (split.y.max() + split.y.min()) / 2, np.ptp(split.y) / 2
    return replace(split, y=(split.y - centre) / half_range, y_test=(split.y_test - centre) / half_range)


def single_precision(split: Split) -> Split:
    return replace(split, X=split.X.astype(np.float32), X_test=split.X_test.astype(np.float32))


def unit_box(split: Split) -> Split:
    """Text coded as integers, then every column scaled to [0, 1]."""
    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-1)
    return _encoded(split, MinMaxScaler(), make_pipeline(codes, MinMaxScaler()))


def unit_box_with_indicators(split: Split) -> Split:
    """Numbers scaled to [0, 1], followed by text one-hot."""
    indicators = OneHotEncoder(handle_unknown="ignore", sparse_output=False, max_categories=MOST_INDICATORS)
    return _encoded(split, MinMaxScaler(), indicators)


def has_text(split: Split) -> bool:
    return not pd.DataFrame(split.X).select_dtypes(exclude="number").empty


def standard_features(split: Split) -> Split:
    """Numbers standardised, followed by text one-hot."""
    return _encoded(split, StandardScaler(), OneHotEncoder(handle_unknown="ignore", sparse_output=False))


def _encoded(split: Split, numbers: TransformerMixin, text: TransformerMixin) -> Split:
    filling = SimpleImputer(strategy="median", keep_empty_features=True)
    encoder = make_column_transformer(
        (make_pipeline(filling, numbers), make_column_selector(dtype_include="number")),
        (text, make_column_selector(dtype_exclude="number")),
    )
    train, test = (pd.DataFrame(X).rename(columns=str) for X in (split.X, split.X_test))
    X, X_test = encoder.fit_transform(train), encoder.transform(test)
    return replace(split, X=np.ascontiguousarray(X), X_test=np.ascontiguousarray(X_test))

"""xRFM with its defaults, and the preprocessing that its README recommends."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.model_selection import train_test_split
from xrfm import xRFM

from benchmarks.data import Split
from benchmarks.preparation import standard_features, standard_target
from benchmarks.records import Trial
from benchmarks.scoring import Score, prediction_error

VALIDATION_SHARE = 0.2


def predictor(split: Split) -> Trial:
    scaled = standard_features(split)
    labels, codes = np.unique(split.y, return_inverse=True)
    targets = standard_target(split).y.astype(np.float32) if split.is_regression else codes
    parts = train_test_split(scaled.X.astype(np.float32), targets, test_size=VALIDATION_SHARE, random_state=0)
    X, X_validation, y, y_validation = map(torch.as_tensor, parts)
    categories = _categorical_info(split.X)

    def fit() -> xRFM:
        model = xRFM(device="cpu", categorical_info=categories, n_threads=1, random_state=0, verbose=False)
        model.fit(X, y, X_validation, y_validation)
        return model

    def score(model: xRFM) -> Score:
        outputs = np.ravel(model.predict(torch.as_tensor(scaled.X_test, dtype=torch.float32)))
        predictions = outputs * split.y.std() + split.y.mean() if split.is_regression else labels[outputs]
        return prediction_error(split, predictions)

    return Trial(fit, score)


def _categorical_info(frame: pd.DataFrame) -> dict[str, Any] | None:
    sizes = frame.select_dtypes(exclude="number").nunique(dropna=False).tolist()
    if not sizes:
        return None
    widths = [frame.shape[1] - len(sizes), *sizes]
    numbers, *categories = torch.arange(sum(widths)).split(widths)
    return {
        "numerical_indices": numbers,
        "categorical_indices": categories,
        "categorical_vectors": [torch.eye(size) for size in sizes],
    }

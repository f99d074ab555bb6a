"""Predictions as the library gives them. None of this needs scikit-learn."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cellsvm.model import Model
from cellsvm.outputs.prediction import Prediction


def labels_of(model: Model) -> NDArray[Any]:
    """As `y` gave them, in the model's order, which follows their spelling."""
    return np.array(model.given_labels or model.classes)


def as_array(model: Model, answer: Prediction) -> NDArray[Any]:
    values = labels_of(model)[answer.predictions] if model.classes else answer.predictions
    return values[:, 0] if values.shape[1:] == (1,) else values

"""scikit-learn estimators, one for each scenario."""

from pathlib import Path

from cellsvm.estimators.base import ESTIMATOR_FOR, Estimator
from cellsvm.estimators.classifiers import (
    Classifier,
    FeatureLineClassifier,
    NeymanPearsonClassifier,
    RocClassifier,
)
from cellsvm.estimators.regressors import ExpectileRegressor, QuantileRegressor, Regressor
from cellsvm.estimators.unsupervised import Clustering, OneClass
from cellsvm.kernel import KernelFunction
from cellsvm.model import Model

__all__ = [
    "Classifier",
    "Clustering",
    "ExpectileRegressor",
    "FeatureLineClassifier",
    "NeymanPearsonClassifier",
    "OneClass",
    "QuantileRegressor",
    "Regressor",
    "RocClassifier",
    "load",
]


def load(path: str | Path, kernel: KernelFunction | None = None) -> Estimator:
    """The fitted estimator in a model file. A callable kernel is not stored, so pass it again."""
    model = Model.from_bytes(Path(path).read_bytes(), kernel)
    estimator = ESTIMATOR_FOR[model.scenario]()
    if model.levels:
        estimator.set_params(levels=tuple(model.levels))
    if model.report.summary.kernel == "callable":
        estimator.set_params(kernel=kernel)
    estimator.model_ = model
    return estimator

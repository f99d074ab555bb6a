"""scikit-learn estimators, one for each scenario."""

from pathlib import Path

from cellsvm.estimators.base import ESTIMATOR_FOR, Estimator
from cellsvm.estimators.classifiers import Classifier as Classifier
from cellsvm.estimators.classifiers import FeatureLineClassifier as FeatureLineClassifier
from cellsvm.estimators.classifiers import NeymanPearsonClassifier as NeymanPearsonClassifier
from cellsvm.estimators.classifiers import RocClassifier as RocClassifier
from cellsvm.estimators.regressors import ExpectileRegressor as ExpectileRegressor
from cellsvm.estimators.regressors import QuantileRegressor as QuantileRegressor
from cellsvm.estimators.regressors import Regressor as Regressor
from cellsvm.estimators.unsupervised import Clustering as Clustering
from cellsvm.estimators.unsupervised import OneClass as OneClass
from cellsvm.importing import open_model
from cellsvm.kernel import KernelFunction


def load(path: str | Path, kernel: KernelFunction | None = None) -> Estimator:
    """The fitted estimator in a model file of ours, LIBSVM's or SVMlight's. Pass a callable kernel again."""
    model = open_model(Path(path), kernel)
    estimator = ESTIMATOR_FOR[model.scenario]()
    if model.levels:
        estimator.set_params(levels=tuple(model.levels))
    if model.report.summary.kernel == "callable":
        estimator.set_params(kernel=kernel)
    estimator.model_ = model
    return estimator

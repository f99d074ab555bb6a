"""The estimators that answer with labels, which come back as `y` gave them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from cellsvm.core.arrays import Doubles, Flags
from cellsvm.errors import DataError
from cellsvm.estimators.base import Estimator
from cellsvm.estimators.options import config_of, threads_of
from cellsvm.outputs.prediction import Extra
from cellsvm.outputs.votes import VoteOutputs
from cellsvm.training import census_of, feature_lines
from cellsvm_schema.config import TWO_CLASS


class _Labelling(ClassifierMixin, Estimator):  # type: ignore[misc]
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._scenario not in TWO_CLASS
        return tags

    @property
    def classes_(self) -> NDArray[Any]:
        return np.sort(self._labels)

    def decision_function(self, X: Any) -> Doubles:
        """[rows, classes]; with two classes [rows], above zero for `classes_[1]`."""
        scores = self._by_class(X, "scores")
        return scores[:, 1] if scores.shape[1] == 2 else scores

    def pairwise_decision_function(self, X: Any) -> Doubles:
        """[rows, pairs]: an imported model's decision values, with its file's order and signs."""
        model = self._model
        if not isinstance(model.outputs, VoteOutputs):
            raise DataError("Only an imported model keeps its pairs' decision values. Use decision_function.")
        return model.scores(model.encoder.features(X), threads_of(self.n_jobs)).T

    def _by_class(self, X: Any, name: Extra, coverage: float = 0.9) -> NDArray[Any]:
        return self._extra(X, name, coverage).take(self._labels.argsort(), axis=1)


def _is_calibrated(estimator: Estimator) -> bool:
    model = vars(estimator).get("model_")
    if estimator.folds == 1 if model is None else "probabilities" not in model.outputs.extras:
        raise AttributeError(
            "No rows were held out to calibrate on. Fit with 2 or more folds, or LIBSVM's -b 1."
        )
    return True


class _Calibrated(_Labelling):
    @available_if(_is_calibrated)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Doubles:
        """[rows, classes], in the order of `classes_`."""
        return self._by_class(X, "probabilities")

    def predict_set(self, X: Any, coverage: float = 0.9) -> Flags:
        """[rows, classes]: sets that hold the true class for about `coverage` of new rows."""
        return self._by_class(X, "sets", coverage)


class Classifier(_Calibrated, scenario="classification"):
    """A cross-validated kernel classifier for two or more classes."""


class NeymanPearsonClassifier(_Calibrated, scenario="neyman_pearson"):
    """The best detection rate whose false alarms stay under `false_alarm_rate`, with `confidence`."""


class RocClassifier(_Calibrated, scenario="roc"):
    """Classifiers over a range of class weights. `report_.operating_points` has the rates that they trace."""


class FeatureLineClassifier(_Labelling, scenario="feature_line"):
    """The class of the nearest row, feature line or rectified feature line segment."""

    def leave_one_out(self, X: Any, y: Any) -> NDArray[Any]:
        """Each row's label when it alone is held out. It leaves the estimator as it is."""
        given, config = self._gather(X, y), config_of(self, self._scenario)
        positions = feature_lines.leave_one_out(given.table, given.roles, config)
        classes = census_of(lambda: [given.table], given.roles, config).outcomes.labels
        assert classes
        labels: NDArray[Any] = np.array(given.labels_of(classes))[positions]
        return labels

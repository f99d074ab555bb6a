"""The estimators that answer with numbers."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from cellsvm.core.arrays import Doubles
from cellsvm.estimators.base import Estimator
from cellsvm.outputs.numbers import NumberOutputs
from cellsvm.problems.metrics import headline_losses


class _Measuring(RegressorMixin, Estimator):  # type: ignore[misc]
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Doubles:
        """[rows, 2]: intervals that hold the target for about `coverage` of new rows."""
        return self._extra(X, "intervals", coverage)


class Regressor(_Measuring, scenario="regression"):
    """Cross-validated kernel regression, by least squares or with an insensitive tube."""


class _AtLevels(_Measuring):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # `score` is never above zero
        return tags

    @property
    def levels_(self) -> Doubles:
        return np.array(self._model.levels)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Minus the mean loss over the levels, so that higher is better."""
        outputs, target = self._model.outputs, np.asarray(y, float).ravel()
        assert isinstance(outputs, NumberOutputs)
        losses = headline_losses(outputs.problem, self._answer(X).predictions, target)
        return -float(np.average(losses, weights=sample_weight))


class QuantileRegressor(_AtLevels, scenario="quantile"):
    """Conditional quantiles at several levels."""


class ExpectileRegressor(_AtLevels, scenario="expectile"):
    """Conditional expectiles at several levels."""

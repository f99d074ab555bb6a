"""The estimators that answer with numbers."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from cellsvm.core.arrays import Doubles
from cellsvm.estimators.base import Estimator


class _Measuring(RegressorMixin, Estimator):  # type: ignore[misc]
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Doubles:
        """[rows, 2]: intervals that hold the target for about `coverage` of new rows."""
        return self._extra(X, "intervals", coverage)


class Regressor(_Measuring, scenario="regression"):
    """Cross-validated kernel regression, by least squares or with an insensitive tube."""


class _AtLevels(_Measuring):
    _power: int  # of the miss, in the loss

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # `score` is never above zero
        return tags

    @property
    def levels_(self) -> Doubles:
        return np.array(self._model.levels)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Minus the mean loss over the levels, so that higher is better."""
        miss = np.asarray(y, float).reshape(-1, 1) - self._answer(X).predictions
        loss = np.abs(self.levels_ - (miss < 0)) * np.abs(miss) ** self._power
        return -float(np.average(loss.mean(axis=1), weights=sample_weight))


class QuantileRegressor(_AtLevels, scenario="quantile"):
    """Conditional quantiles at several levels."""

    _power = 1


class ExpectileRegressor(_AtLevels, scenario="expectile"):
    """Conditional expectiles at several levels."""

    _power = 2

"""scikit-learn's kernel machines, tuned by GridSearchCV."""

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.svm import SVC, SVR, OneClassSVM

from benchmarks import scoring
from benchmarks.data import Array, Split
from benchmarks.grids import FOLDS, epsilon_grid, one_class_grid
from benchmarks.preparation import standard_features
from benchmarks.records import Trial


def epsilon_regression(split: Split, epsilon: float) -> Trial:
    search = GridSearchCV(
        SVR(epsilon=epsilon), epsilon_grid(split), cv=KFold(FOLDS), scoring="neg_mean_squared_error"
    )
    return Trial(
        lambda: search.fit(split.X, split.y),
        lambda model: scoring.prediction_error(split, model.predict(split.X_test)),
    )


def one_class(split: Split) -> Trial:
    grid = one_class_grid(split)
    nus = [1 / (C * len(split.y)) for C in grid.pop("C")]
    search = GridSearchCV(OneClassSVM(), {**grid, "nu": nus}, cv=KFold(FOLDS), scoring=_auc_against_shuffled)
    return Trial(
        lambda: search.fit(split.X),
        lambda model: scoring.ranking_loss(split, -model.decision_function(split.X_test)),
    )


def probabilities(split: Split) -> Trial:
    scaled = standard_features(split)
    grid = {"gamma": np.geomspace(0.01, 10, 5) / scaled.X.shape[1], "C": np.geomspace(0.1, 1000, 5)}

    def fit() -> CalibratedClassifierCV:
        best = GridSearchCV(SVC(), grid, cv=FOLDS, refit=False).fit(scaled.X, split.y).best_params_
        return CalibratedClassifierCV(SVC(**best), cv=FOLDS).fit(scaled.X, split.y)

    return Trial(fit, lambda model: scoring.log_loss(split, model.predict_proba(scaled.X_test)))


def _auc_against_shuffled(model: OneClassSVM, X: Array, y: None = None) -> float:
    """No novel rows are known in training, so rows with each column shuffled stand in for them."""
    shuffled = np.random.default_rng(0).permuted(X, axis=0)
    scores = model.decision_function(np.vstack([shuffled, X]))
    return float(roc_auc_score(np.repeat([0, 1], len(X)), scores))

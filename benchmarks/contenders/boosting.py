"""LightGBM and CatBoost on one thread, with text columns as their native categories."""

from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor, early_stopping
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from benchmarks.data import Array, Split
from benchmarks.records import Trial
from benchmarks.scoring import prediction_error

FOLDS, PATIENCE = 5, 50


class FiveFolds:
    """LightGBM as a careful user runs it: the mean of five fits, each stopped early on its own fold."""

    def __init__(self, split: Split) -> None:
        X, y, self.fits = split.X.set_axis(range(split.X.shape[1]), axis=1), split.y, []
        estimator, folds = (
            (LGBMRegressor, KFold) if split.is_regression else (LGBMClassifier, StratifiedKFold)
        )
        options = {"n_estimators": 3000, "learning_rate": 0.05, "colsample_bytree": 0.7, "verbose": -1}
        for fold, (seen, held) in enumerate(folds(FOLDS, shuffle=True, random_state=0).split(X, y)):
            model, stop = (
                estimator(**options, n_jobs=1, random_state=fold),
                early_stopping(PATIENCE, verbose=False),
            )
            self.fits.append(
                model.fit(X.iloc[seen], y[seen], eval_set=[(X.iloc[held], y[held])], callbacks=[stop])
            )
        self.classes_ = np.unique(y)

    def predict(self, X: pd.DataFrame, method: str = "predict") -> Array:
        X = X.set_axis(range(X.shape[1]), axis=1)  # LightGBM refuses some characters in names
        return np.mean([getattr(fit, method)(X) for fit in self.fits], axis=0)

    def predict_proba(self, X: pd.DataFrame) -> Array:
        return self.predict(X, "predict_proba")


def catboost(split: Split) -> Any:
    """With its defaults. It takes categories as strings, gaps included."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    categories = list(split.X.select_dtypes("category"))
    as_strings = FunctionTransformer(
        lambda X: X.assign(**{name: X[name].astype(object).map(str) for name in categories})
    )
    estimator = CatBoostRegressor if split.is_regression else CatBoostClassifier
    model = estimator(cat_features=categories, thread_count=1, verbose=False, allow_writing_files=False)
    return make_pipeline(as_strings, model).fit(split.X, split.y)


def predictor(split: Split) -> Trial:
    """LightGBM with its defaults."""
    as_categories = dict.fromkeys(split.X.select_dtypes(exclude="number"), "category")
    X, X_test = split.X.astype(as_categories), split.X_test.astype(as_categories)
    estimator = LGBMRegressor if split.is_regression else LGBMClassifier
    return Trial(
        lambda: estimator(n_jobs=1, random_state=0, verbose=-1).fit(X, split.y),
        lambda model: prediction_error(split, model.predict(X_test)),
    )

"""LightGBM with its defaults, and text columns as its native categories."""

from lightgbm import LGBMClassifier, LGBMRegressor

from benchmarks.data import Split
from benchmarks.records import Trial
from benchmarks.scoring import prediction_error


def predictor(split: Split) -> Trial:
    as_categories = dict.fromkeys(split.X.select_dtypes(exclude="number"), "category")
    X, X_test = split.X.astype(as_categories), split.X_test.astype(as_categories)
    estimator = LGBMRegressor if split.is_regression else LGBMClassifier
    return Trial(
        lambda: estimator(n_jobs=1, random_state=0, verbose=-1).fit(X, split.y),
        lambda model: prediction_error(split, model.predict(X_test)),
    )

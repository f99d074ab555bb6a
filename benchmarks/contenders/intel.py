"""scikit-learn-intelex's SVC, on one thread."""

from sklearnex.svm import SVC

from benchmarks import scoring
from benchmarks.data import Split
from benchmarks.grids import one_point
from benchmarks.records import Trial

CACHE_MB = 2000  # holds the whole kernel matrix of 20,000 rows


def one_fit(split: Split) -> Trial:
    def fit() -> SVC:
        model = SVC(**one_point(split), cache_size=CACHE_MB, n_jobs=1).fit(split.X, split.y)
        if not hasattr(model, "_onedal_estimator"):
            raise AssertionError("scikit-learn-intelex fell back to scikit-learn's own solver.")
        return model

    return Trial(fit, lambda model: scoring.prediction_error(split, model.predict(split.X_test)))


def prediction(split: Split) -> Trial:
    model = one_fit(split).fit()
    return Trial(
        lambda: model.predict(split.X_test),
        lambda labels: scoring.batch_error(split, labels, len(model.support_)),
    )

"""Kernel machines that tune themselves. The estimators, and scikit-learn with them, load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cellsvm.core.compiling import ensure_cache_folder

if TYPE_CHECKING:
    from cellsvm.estimators import (
        Classifier,
        Clustering,
        ExpectileRegressor,
        FeatureLineClassifier,
        NeymanPearsonClassifier,
        OneClass,
        QuantileRegressor,
        Regressor,
        RocClassifier,
        load,
    )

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

ensure_cache_folder()


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("cellsvm.estimators"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]

"""Opening a model file as an estimator."""

from pathlib import Path

from cellsvm.core.kernel import KernelFunction
from cellsvm.estimators.base import ESTIMATOR_FOR, Estimator
from cellsvm.model.importing import open_model


def load(path: str | Path, kernel: KernelFunction | None = None) -> Estimator:
    """The fitted estimator in a model file of ours, LIBSVM's or SVMlight's. Pass a callable kernel again."""
    model = open_model(Path(path), kernel)
    estimator = ESTIMATOR_FOR[model.scenario]()
    estimator.model_ = model
    if model.levels:
        estimator.set_params(levels=tuple(model.levels))
    return estimator.set_params(kernel=kernel) if model.scorer.needs_function else estimator

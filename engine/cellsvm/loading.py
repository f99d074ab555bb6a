"""Opening a model file as an estimator."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from numpy.typing import NDArray

from cellsvm.answering import as_array
from cellsvm.core.kernel import KernelFunction
from cellsvm.model import Model
from cellsvm.model.importing import open_model

if TYPE_CHECKING:
    from cellsvm.estimators.base import Estimator


def load(path: str | Path, kernel: KernelFunction | None = None) -> "Estimator":
    """The fitted estimator in a model file of ours, LIBSVM's or SVMlight's. Pass a callable kernel again."""
    loaded = _Loaded(open_model(Path(path), kernel), kernel)
    return _become_estimator(loaded) if "sklearn" in sys.modules else cast("Estimator", loaded)


class _Loaded:
    """Predicts, and on any other use turns into its estimator: scikit-learn is a third of a short run."""

    model_: Model

    def __init__(self, model: Model, kernel: KernelFunction | None) -> None:
        _state(self)["model_"] = model
        if model.levels:
            _state(self)["levels"] = tuple(model.levels)
        if model.report.summary.kernel == "callable":
            _state(self)["kernel"] = kernel

    def predict(self, X: Any) -> NDArray[Any]:
        return as_array(self.model_, self.model_.predict(X, device="auto", seeks_far=False))

    def __getattribute__(self, name: str) -> Any:
        if name in ("predict", "model_"):
            return object.__getattribute__(self, name)
        if name == "__class__":  # `isinstance` distrusts a class that changes while it asks
            return _class_for(self.model_)
        return getattr(_become_estimator(self), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_become_estimator(self), name, value)

    def __repr__(self) -> str:
        return repr(_become_estimator(self))


def _state(loaded: object) -> dict[str, Any]:
    return cast("dict[str, Any]", object.__getattribute__(loaded, "__dict__"))


def _class_for(model: Model) -> "type[Estimator]":
    from cellsvm.estimators.base import ESTIMATOR_FOR

    return ESTIMATOR_FOR[model.scenario]


def _become_estimator(loaded: object) -> "Estimator":
    state = _state(loaded)
    kind = _class_for(state["model_"])
    state.update(vars(kind()) | state)
    object.__setattr__(loaded, "__class__", kind)
    return cast("Estimator", loaded)

"""What every estimator does: train on `fit`'s arguments, answer from the model, and show its report."""

from collections.abc import Collection
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from cellsvm import analysis
from cellsvm.core.kernel import KernelFunction
from cellsvm.errors import DataError
from cellsvm.estimators.arguments import Arguments, gather, has_names, typed, with_target
from cellsvm.estimators.options import Checked, checked, config_of, constructor_for, described, threads_of
from cellsvm.features.row_warnings import RowWarning
from cellsvm.model import Model
from cellsvm.model.importing import open_model
from cellsvm.outputs.prediction import Extra, Prediction
from cellsvm.training import train
from cellsvm_schema.analysis import Costs, EvaluateOptions, Evaluation, ExplainOptions, Explanation, Selection
from cellsvm_schema.config import UNSUPERVISED, WITH_CLASSES, Scenario
from cellsvm_schema.lifecycle import CompareOptions, Comparison, Drift, Origin, TrainingData
from cellsvm_schema.report import Candidate, Report
from cellsvm_schema.warning import warn_of

ESTIMATOR_FOR: dict[Scenario, type["Estimator"]] = {}


class Estimator(BaseEstimator):  # type: ignore[misc]
    """All that `fit` learns is in `model_`; the other fitted attributes are views of it."""

    _scenario: ClassVar[Scenario]
    model_: Model

    def __init_subclass__(cls, scenario: Scenario | None = None, **rest: Any) -> None:
        if scenario:
            ESTIMATOR_FOR[scenario], cls._scenario = cls, scenario
            cls.__module__ = "cellsvm"  # which a pickle names
            cls.__init__ = constructor_for(scenario)  # type: ignore[method-assign]
            cls.__doc__ = f"{cls.__doc__}\n\n{described(scenario)}"
        super().__init_subclass__(**rest)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = None,
        types: Any = None,
    ) -> Self:
        """Rows that share a value of `groups` stay in one fold. With `time`, validation is on later rows.

        Either may be a column's name. `types` says what columns hold, as the reading option does.
        """
        config = config_of(self, self._scenario)
        given = self._gather(typed(X, types), y, sample_weight=sample_weight, groups=groups, time=time)
        model = train(given.table, given.roles, config)
        model = replace(model, origin=Origin.of([TrainingData(rows=len(given.table))], given.roles, config))
        if model.encoder.vocabulary and hasattr(X, "tocsr"):
            vocabulary = replace(model.encoder.vocabulary, matrix_width=X.shape[1])
            model = replace(model, encoder=replace(model.encoder, vocabulary=vocabulary))
        classes = model.encoder.outcomes.labels
        self.model_ = replace(model, given_labels=given.labels_of(classes)) if classes else model
        warn_of(model.report.warnings)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Labels or numbers. With several levels, [rows, levels], never crossing."""
        values = self._answer(X).predictions
        values = self._labels[values] if self._model.classes else values
        return values[:, 0] if values.shape[1:] == (1,) else values

    def warnings_for(self, X: Any) -> list[RowWarning]:
        """The rows that hold an unseen category, or lie far from the training data, by kind and column."""
        return self._model.encode(X)[1]

    def evaluate(
        self, X: Any, y: Any = None, coverage: float = 0.9, costs: Costs | None = None
    ) -> Evaluation:
        """The metrics that suit the scenario. Without `y`, the target must be a column of X."""
        costs = self._checked(EvaluateOptions, {"costs": costs}).costs
        return analysis.evaluate(self._model, self._labelled(X, y), coverage, threads_of(self.n_jobs), costs)

    def compare(self, other: "Estimator", X: Any, y: Any = None, **options: Any) -> Comparison:
        """Whether this is better than `other`, on rows as for `evaluate`. Takes `metric` and `costs`."""
        wanted = self._checked(CompareOptions, options)
        return analysis.compare(
            self._model, other._model, self._labelled(X, y), wanted, threads_of(self.n_jobs)
        )

    def drift(self, X: Any) -> Drift:
        """How far each column of X, and the predictions for it, are from those of the training rows."""
        return analysis.drift(self._model, X, threads_of(self.n_jobs))

    def select(self, **options: Any) -> Self:
        """A new estimator that decides by another `threshold`, `probability`, `costs`, `operating_point`, or
        `false_alarm_rate` and `confidence`. Nothing is trained. A matrix of costs follows `classes_`."""
        selection = self._checked(Selection, options)
        selected = copy(self)
        selected.model_ = analysis.select(self._model, selection)
        selected.set_params(**selection.model_dump(include=set(self.get_params()), exclude_none=True))
        return selected

    def explain(self, X: Any, **options: Any) -> Explanation:
        """Each column's part in each row's score. The options are those of `ExplainOptions`."""
        return analysis.explain(self._model, X, checked(ExplainOptions, options), threads_of(self.n_jobs))

    def save(self, path: str | Path) -> None:
        """Writes the model file, which `load` and the service open."""
        self._model.save(path)

    @property
    def report_(self) -> Report:
        return self._model.report

    @property
    def origin_(self) -> Origin | None:
        return self._model.origin

    @property
    def best_params_(self) -> dict[str, Any]:
        """Where cells differ, the commonest choice."""
        return self.report_.summary.model_dump(include={"kernel", "loss", "gamma", "C"})

    @property
    def cv_results_(self) -> dict[str, list[Any]]:
        """A row for each candidate that was solved."""
        return {name: [getattr(row, name) for row in self.report_.search] for name in Candidate.model_fields}

    @property
    def n_features_in_(self) -> int:
        if vocabulary := self._model.encoder.vocabulary:
            return vocabulary.matrix_width or int(vocabulary.columns.max(initial=-1)) + 1
        return len(self._model.inputs)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        if not has_names(self._model):
            raise AttributeError("There is no feature_names_in_, because X had no column names.")
        return np.array([column.name for column in self._model.inputs], object)

    @property
    def _model(self) -> Model:
        if "model_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.model_

    @property
    def _labels(self) -> NDArray[Any]:
        """As `y` gave them, in the model's order, which follows their spelling."""
        return np.array(self._model.given_labels or self._model.classes)

    def _checked(self, kind: type[Checked], options: dict[str, Any]) -> Checked:
        """A matrix of `costs` follows `classes_`, which is not always the model's order."""
        costs, count = np.array(options.get("costs"), object), len(self._model.classes or ())
        if count and costs.shape == (count, count):
            rank = np.argsort(np.argsort(self._labels))
            options = options | {"costs": costs[np.ix_(rank, rank)]}
        return checked(kind, options)

    def _labelled(self, X: Any, y: Any) -> Any:
        return with_target(X, y, self._model) if y is not None and self._model.target else X

    def _gather(self, X: Any, y: Any, **others: Any) -> Arguments:
        if self._scenario in UNSUPERVISED:
            y = None
        elif y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return gather(X, {"y": y, **others}, self._scenario in WITH_CLASSES)

    def _answer(self, X: Any, extras: Collection[Extra] = (), coverage: float = 0.9) -> Prediction:
        model = self._model
        is_misshapen = isinstance(X, np.ndarray) and X.ndim == 2 and X.shape[1] != len(model.inputs)
        if is_misshapen and not model.encoder.vocabulary:
            raise DataError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting {len(model.inputs)} "
                "features as input. Give the columns that it was fitted on."
            )
        return model.predict(
            X, extras, coverage, threads_of(self.n_jobs), device=self.device, seeks_far=False
        )

    def _extra(self, X: Any, name: Extra, coverage: float = 0.9) -> NDArray[Any]:
        values: NDArray[Any] = getattr(self._answer(X, [name], coverage), name)
        return values


def load(path: str | Path, kernel: KernelFunction | None = None) -> Estimator:
    """The fitted estimator in a model file of ours, LIBSVM's or SVMlight's. Pass a callable kernel again."""
    model = open_model(Path(path), kernel)
    estimator = ESTIMATOR_FOR[model.scenario]()
    estimator.model_ = model
    if model.levels:
        estimator.set_params(levels=tuple(model.levels))
    return estimator.set_params(kernel=kernel) if model.scorer.needs_function else estimator

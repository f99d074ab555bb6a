"""The estimators that need no target."""

from typing import Any, Self

from sklearn.base import ClusterMixin, OutlierMixin

from cellsvm.core.arrays import Doubles
from cellsvm.estimators.base import Estimator
from cellsvm.outputs.unsupervised import NoveltyOutputs


class OneClass(OutlierMixin, Estimator, scenario="one_class"):  # type: ignore[misc]
    """Novelty detection: `predict` gives +1 for a normal row and -1 for a novel one."""

    @property
    def offset_(self) -> float:
        outputs = self._model.outputs
        assert isinstance(outputs, NoveltyOutputs)
        return outputs.offset

    def decision_function(self, X: Any) -> Doubles:
        """Below zero for a novel row."""
        return self._extra(X, "scores")

    def score_samples(self, X: Any) -> Doubles:
        """Higher for a more usual row: `decision_function` plus `offset_`."""
        return self.decision_function(X) + self.offset_


class Clustering(ClusterMixin, Estimator, scenario="clustering"):  # type: ignore[misc]
    """Support vector clustering. `labels_` has the training rows' clusters; `predict` assigns new ones."""

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = None,
        types: Any = None,
    ) -> Self:
        self.labels_ = super().fit(X, y, sample_weight, groups, time, types).predict(X)
        return self

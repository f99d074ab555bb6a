"""scikit-learn estimators, one for each scenario."""

from cellsvm.estimators.base import load as load
from cellsvm.estimators.classifiers import Classifier as Classifier
from cellsvm.estimators.classifiers import FeatureLineClassifier as FeatureLineClassifier
from cellsvm.estimators.classifiers import NeymanPearsonClassifier as NeymanPearsonClassifier
from cellsvm.estimators.classifiers import RocClassifier as RocClassifier
from cellsvm.estimators.regressors import ExpectileRegressor as ExpectileRegressor
from cellsvm.estimators.regressors import QuantileRegressor as QuantileRegressor
from cellsvm.estimators.regressors import Regressor as Regressor
from cellsvm.estimators.unsupervised import Clustering as Clustering
from cellsvm.estimators.unsupervised import OneClass as OneClass

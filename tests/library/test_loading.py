import numpy as np
import pytest
from sklearn.datasets import load_iris

from cellsvm import Classifier, QuantileRegressor, load


@pytest.mark.parametrize("estimator", [Classifier(), QuantileRegressor(levels=(0.5,))], ids=repr)
def test_a_loaded_model_is_an_estimator_of_the_class_that_saved_it(estimator, tmp_path):
    X, y = load_iris(return_X_y=True)
    estimator.fit(X, 5 * y).save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert type(loaded) is type(estimator) and loaded.get_params() == estimator.get_params()
    np.testing.assert_array_equal(loaded.predict(X), estimator.predict(X))

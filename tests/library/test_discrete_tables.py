"""Many rows on a few distinct points, where a point that is left out cannot be told from the others."""

import numpy as np
import pytest
from scipy.stats import norm

from cellsvm import Classifier, QuantileRegressor, Regressor

pytestmark = pytest.mark.parametrize(("values", "columns"), [(2, 1), (6, 1), (2, 4)])


def parity(values, columns):
    X = np.random.default_rng(0).integers(values, size=(1000, columns))
    return X, X.sum(axis=1) % 2


def test_a_rule_without_noise_is_learned(values, columns):
    X, y = parity(values, columns)
    assert Classifier().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("loss", ["auto", "hinge"])
def test_probabilities_match_the_noise(values, columns, loss):
    X, y = parity(values, columns)
    model = Classifier(loss=loss).fit(X, y ^ (np.arange(1000) % 10 == 0))
    assert (model.predict(X) == y).all()
    assert model.predict_proba(X)[range(1000), y].mean() == pytest.approx(0.9, abs=0.03)
    assert model.report_.validation.estimate < 0.2


def test_intervals_and_quantiles_match_the_noise(values, columns):
    X, y = parity(values, columns)
    noisy, truth = (
        y + np.random.default_rng(1).normal(0, 0.2, 1000),
        y[:, None] + norm.ppf([0.05, 0.95], 0, 0.2),
    )
    assert np.abs(Regressor().fit(X, noisy).predict_interval(X) - truth).mean() < 0.05
    assert np.abs(QuantileRegressor(levels=(0.05, 0.95)).fit(X, noisy).predict(X) - truth).mean() < 0.08

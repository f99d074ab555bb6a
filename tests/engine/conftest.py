import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist


class Witness:
    """The formulas of the docs in plain float64, sharing no code with the engine."""

    @staticmethod
    def kernel(name, gamma, left, right):
        reach = cdist(np.float64(left), np.float64(right))
        if name == "gaussian":
            return np.exp(-gamma * reach**2)
        return np.exp(-gamma * reach) * (1 + gamma * reach * (name == "matern"))

    @staticmethod
    def limits(loss, y, c, level=0.5):
        """lo, hi, and the ridges below and above zero."""
        zero, far = np.zeros_like(c), np.full_like(c, np.inf)
        return {
            "hinge": lambda: (np.minimum(y * c, 0), np.maximum(y * c, 0), zero, zero),
            "pinball": lambda: ((level - 1) * c, level * c, zero, zero),
            "epsilon": lambda: (-c, c, zero, zero),
            "squared": lambda: (-far, far, 1 / (2 * c), 1 / (2 * c)),
            "expectile": lambda: (-far, far, 1 / (2 * (1 - level) * c), 1 / (2 * level * c)),
            "one_class": lambda: (zero, c, zero, zero),
        }[loss]()

    @classmethod
    def solve(cls, loss, K, y, c, level=0.5, epsilon=0.0):
        """The dual's minimiser, with b split into its positive and negative parts."""
        lo, hi, below, above = cls.limits(loss, y, c, level)

        def objective(parts):
            up, down = np.split(parts, 2)
            slope = K @ (up - down) - y
            value = (
                (up - down) @ (slope - y) / 2 + epsilon * parts.sum() + (above @ up**2 + below @ down**2) / 2
            )
            return value, np.concatenate([slope + above * up, below * down - slope]) + epsilon

        bounds = [(0, limit) for limit in (*hi, *-lo)]
        options = {"maxiter": 50_000, "maxfun": 100_000, "ftol": 1e-15, "gtol": 1e-10}
        found = minimize(objective, np.zeros(2 * len(y)), jac=True, bounds=bounds, options=options)
        return np.subtract(*np.split(found.x, 2))


@pytest.fixture(scope="session")
def witness():
    return Witness


@pytest.fixture(scope="session")
def wavy():
    """Makes rows, and a smooth noisy target that depends on their first two features."""

    def make(rows, features=3, seed=0, noise=0.2):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(rows, features)).astype(np.float32)
        return X, np.sin(2 * X[:, 0]) + 0.7 * X[:, 1] + noise * rng.normal(size=rows)

    return make

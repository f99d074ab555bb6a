from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest


def draw_waves(rows, seed):
    """A smooth function of two columns out of three, with noise of deviation 0.3."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (rows, 3))
    y = np.sin(2 * X[:, 0]) + X[:, 1] ** 2 / 2 + 0.3 * rng.normal(size=rows)
    return SimpleNamespace(X=X, y=y, two=(y > 1) * 1, three=np.digitize(y, [0, 1.2]))


@pytest.fixture(scope="session")
def waves():
    return draw_waves


@pytest.fixture(scope="session")
def train():
    return draw_waves(360, 0)


@pytest.fixture(scope="session")
def fresh():
    return draw_waves(2000, 1)


@pytest.fixture
def shop():
    """Text, numbers and gaps. Red, large items sell."""
    rng = np.random.default_rng(0)
    colour, size = rng.choice(["red", "green", "blue"], 200), rng.normal(size=200)
    X = pd.DataFrame({"colour": colour, "size": size, "age": rng.uniform(1, 9, 200)})
    X.loc[::7, "age"] = np.nan
    return X, pd.Series(np.where((colour == "red") & (size > -0.5), "yes", "no"), name="sold")


@pytest.fixture(autouse=True)
def numerical_warnings_are_errors():
    with np.errstate(all="raise", under="ignore"):
        yield

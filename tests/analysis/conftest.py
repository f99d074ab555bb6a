from functools import cache

import numpy as np
import pandas as pd
import pytest

from cellsvm.model import Model
from cellsvm.table import as_table
from cellsvm.training import train
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles

TARGETS = ("fraud", "grade", "price")
RECIPES = {
    "binary": ("fraud", {}),
    "multiclass": ("grade", {}),
    "dag": ("grade", {"multiclass": "dag"}),
    "unvalidated": ("fraud", {"folds": 1, "gamma": 0.3, "C": 1.0}),
    "regression": ("price", {}),
    "cells": ("price", {"cells": "tree", "cell_size": 150}),
    "votes": ("fraud", {"cells": "random", "cell_size": 200}),
    "quantile": ("price", {"scenario": "quantile", "levels": (0.1, 0.5, 0.9)}),
    "expectile": ("price", {"scenario": "expectile", "levels": (0.2, 0.8)}),
    "roc": ("fraud", {"scenario": "roc"}),
    "neyman_pearson": ("fraud", {"scenario": "neyman_pearson"}),
    "one_class": (None, {"scenario": "one_class"}),
    "guaranteed": (None, {"scenario": "one_class", "confidence": 0.9}),
    "clustering": (None, {"scenario": "clustering"}),
    "nearest": ("grade", {"scenario": "feature_line", "rule": "nearest"}),
    "lines": ("fraud", {"scenario": "feature_line"}),
}


def draw(rows, seed):
    """`size` matters most and `noise` not at all. The rarer class of `fraud` sorts first."""
    rng = np.random.default_rng(seed)
    size, age, noise = rng.normal(size=(3, rows))
    colour = rng.choice(["red", "green", "blue"], rows)
    signal = 2 * size + np.sin(age) + (colour == "red") + rng.normal(0, 0.7, rows)
    return pd.DataFrame(
        {
            "size": size,
            "age": age,
            "colour": colour,
            "noise": noise,
            "fraud": np.where(signal > 1.5, "fraud", "honest"),
            "grade": np.array(["a", "b", "c"])[np.digitize(signal, [-0.7, 1.3])],
            "price": 100 + 10 * signal,
        }
    )


def fit_frame(frame, target, ignore=(), **options):
    """Through the model's file, so that every test also shows that the file holds all that it needs."""
    model = train(as_table(frame), Roles(target=target, ignore=ignore), Config(**options))
    return Model.from_bytes(model.to_bytes())


@pytest.fixture(scope="session")
def fit():
    return fit_frame


@pytest.fixture(scope="session")
def seen():
    return draw(600, 0)


@pytest.fixture(scope="session")
def fresh():
    return draw(3000, 1)


@pytest.fixture(scope="session")
def trained(seen):
    @cache
    def by_name(name):
        target, options = RECIPES[name]
        return fit_frame(seen, target, [other for other in TARGETS if other != target], **options)

    return by_name


@pytest.fixture(params=RECIPES)
def any_model(request, trained):
    return trained(request.param)

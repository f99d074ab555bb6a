import subprocess
import sys

import numpy as np
from sklearn.datasets import load_iris

from cellsvm import Classifier, QuantileRegressor

SCRIPT = """
import copy, sys, numpy
from cellsvm import load

given = numpy.load("given.npz")
for name in ("labels", "levels"):
    assert numpy.array_equal(load(name).predict(given["X"]), given[name])
assert not sys.modules.keys() & {"sklearn", "pandas", "scipy.sparse", "scipy.stats"}

models = [load("labels") for _ in range(4)]
levels = load("levels")
from cellsvm import Classifier

assert isinstance(models[0], Classifier) and repr(models[1]) == "Classifier()"
assert copy.deepcopy(models[2]).score(given["X"], given["labels"]) == 1
models[3].n_jobs = 1
assert models[3].get_params() == Classifier(n_jobs=1).get_params()
assert repr(levels) == "QuantileRegressor(levels=(0.5,))"
"""


def test_a_loaded_model_predicts_without_scikit_learn_and_is_still_an_estimator(tmp_path):
    X, y = load_iris(return_X_y=True)
    models = {"labels": Classifier().fit(X, 5 * y), "levels": QuantileRegressor(levels=0.5).fit(X, y)}
    for name, model in models.items():
        model.save(tmp_path / name)
    np.savez(tmp_path / "given.npz", X=X, **{name: model.predict(X) for name, model in models.items()})
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, check=True)

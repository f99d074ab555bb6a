import subprocess
import sys

SCRIPT = """
import numpy as np
from numba.core import event
from cellsvm.model import Model
from cellsvm.table import as_table
from cellsvm.training import train
from cellsvm.warmup import warm_up
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles

warm_up(training=True)
X = np.random.default_rng(0).normal(size=(1300, 14))
classes, numbers = (as_table(np.column_stack([X, y])) for y in (X[:, :3].argmax(axis=1), X[:, 0] ** 2))
jobs = [
    (classes, {}),
    (classes, {"loss": "hinge", "multiclass": "dag"}),
    (classes, {"cells": "random", "cell_size": 300, "polish": True, "loss": "hinge"}),
    (classes, {"kernel": "polynomial", "multiclass": "ava"}),
    (numbers, {"kernel": "linear"}),
    (numbers, {"search": "grid", "grid_size": 2, "refit": "full"}),
    (numbers, {"scenario": "quantile", "cell_size": 300, "fold_kind": "time"}),
    (numbers, {"scenario": "expectile", "cells": "voronoi"}),
    (numbers, {"scenario": "expectile", "cells": "none", "gamma": 0.1, "C": [1, 10]}),
]
# The lock is taken to compile a signature, and also to load one from the cache.
with event.install_recorder("numba:compiler_lock") as recorder:
    for table, options in jobs:
        Model.from_bytes(train(table, Roles(target="c15"), Config(**options)).to_bytes()).predict(X[:3])
print(len(recorder.buffer))
"""


def test_after_warming_up_no_job_waits_for_numba():
    finished = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    assert finished.stdout.strip() == "0"

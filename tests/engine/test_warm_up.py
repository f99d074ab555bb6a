import os
import subprocess
import sys

START = """
import sys
from pathlib import Path
from unittest.mock import patch
import numpy as np
from numba.core.dispatcher import Dispatcher
from cellsvm.model import Model
from cellsvm.table import as_table, read_table
from cellsvm.training import train
from cellsvm.warmup import warm_up, warm_up_default
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles

file = Path(sys.argv[1])
rng = np.random.default_rng(0)
a, b, words = rng.integers(6, size=(3, 900))
x, z = rng.normal(size=(2, 900))
y = (a % 2 == b % 2) + x * z + x + words % 2 + rng.normal(size=900) / 3


def mixed(target, has_text=False):
    gaps = np.where(z > 1, "", z.astype(str))
    notes = [f"a {'good' if k % 2 else 'poor'} note, number {n}" * has_text for n, k in enumerate(words)]
    lines = ('a{},b{},{},{},"{}",{}\\n'.format(*row) for row in zip(a, b, x, gaps, notes, target))
    return read_table("".join(["a,b,x,z,note,y\\n", *lines]).encode())


def require_no_wait(work):
    with patch.object(Dispatcher, "compile", autospec=True, side_effect=Dispatcher.compile) as compiling:
        work()  # `compile` also loads from the cache
    assert not compiling.called, compiling.call_args_list


def predict(model):
    model.predict(mixed(y, has_text=True)[:3], model.outputs.extras)
"""
TRAINING = """
def fit_defaults():
    targets = y > 1, y, np.digitize(y, [0, 2])
    models = [train(mixed(target), Roles(target="y"), Config()) for target in targets]
    assert {member.name for member in models[0].report.members} == {"additive", "product", "radial"}
    assert len(models[0].scorer.members[0].scorer.terms.pairs)
    file.write_bytes(models[0].to_bytes())


def fit_others():
    for table, options in jobs:
        Model.from_bytes(train(table, Roles(target="c15"), Config(**options)).to_bytes()).predict(X[:3])
    for options in ({}, {"cell_size": 200}):
        predict(model := train(mixed(y > 1, has_text=True), Roles(target="y"), Config(**options)))
    file.with_suffix(".text").write_bytes(model.to_bytes())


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
warm_up_default(training=True)
require_no_wait(fit_defaults)
warm_up(training=True)
require_no_wait(fit_others)
"""
SERVING = """
warm_up_default(training=False)
require_no_wait(lambda: predict(Model.from_bytes(file.read_bytes())))
warm_up(training=False)
require_no_wait(lambda: predict(Model.from_bytes(file.with_suffix(".text").read_bytes())))
"""
RIVAL = """
import numpy as np
from cellsvm.cells.tree import _cut_at
from cellsvm_worker.compiling import _compile_in_turn

_compile_in_turn()
print(flush=True)
input()
_cut_at(np.arange(3.0), 1.0)
print(sum(_cut_at.stats.cache_misses.values()))
"""


def test_after_warming_up_no_job_or_request_waits_for_numba(tmp_path):
    for script in (TRAINING, SERVING):
        subprocess.run([sys.executable, "-c", START + script, tmp_path / "model"], check=True)


def test_of_two_processes_that_need_a_function_at_once_only_one_compiles_it(tmp_path):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    rivals = [subprocess.Popen([sys.executable, "-c", RIVAL], env=environment, **options) for _ in range(2)]
    for rival in rivals:
        rival.stdout.readline()
    for rival in rivals:
        rival.stdin.write("\n")
    assert sorted(int(rival.communicate()[0]) for rival in rivals) == [0, 1]

"""The longest stretch of each kind of job in which a cancel would go unnoticed.

    python -m benchmarks.cancelling [CASE ...]

It counts one thread's processor time between two looks at the flag, and stops each case after a while.
"""

import sys
import threading
import time
from contextlib import suppress

import numpy as np
import pyarrow as pa

from cellsvm.core.control import Control
from cellsvm.errors import Cancelled
from cellsvm.training import train
from cellsvm.warmup import warm_up
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles

CASE_SECONDS = 8
HINGE = {"loss": "hinge", "kernel": "gaussian"}
CASES = {  # rows, columns and options
    "default": (8000, 30, {}),
    "survey": (49_000, 1000, {}),
    "grid": (8000, 30, HINGE | {"search": "grid", "grid_size": 30, "folds": 50}),
    "squared-grid": (8000, 30, {"search": "grid", "loss": "squared", "kernel": "gaussian"}),
    "one-cell": (20_000, 30, HINGE | {"cells": "none", "C": 1, "gamma": 0.03}),
    "linear": (49_000, 100, {"kernel": "linear"}),
    "clustering": (49_000, 10, {"scenario": "clustering"}),
    "feature-lines": (5000, 30, {"scenario": "feature_line"}),
    "prediction": (500_000, 30, HINGE | {"C": 1, "gamma": 0.03}),
}


class Stopwatch(threading.Event):
    def __init__(self):
        super().__init__()
        self.started = self.last = time.process_time()
        self.place, self.longest = "the start", (0.0, "")

    def is_set(self):
        now, place = time.process_time(), sys._getframe(3).f_code.co_qualname
        self.longest = max(self.longest, (now - self.last, f"from {self.place} to {place}"))
        self.last, self.place = now, place
        return now > self.started + CASE_SECONDS


def table_of(rows, columns, has_target):
    random = np.random.default_rng(0)
    values = random.normal(size=(columns, rows))
    table = {f"x{at}": column for at, column in enumerate(values)}
    table["word"] = np.char.add("w", random.integers(20, size=rows).astype(str))
    labels = np.where(values[0] * values[1] + random.normal(size=rows) > 0, "a", "b")
    return pa.table(table | ({"y": labels} if has_target else {}))


def main():
    warm_up(True)
    for name in sys.argv[1:] or CASES:
        rows, columns, options = CASES[name]
        table, config = table_of(rows, columns, name != "clustering"), Config(n_jobs=1, **options)
        roles = Roles(target=None if name == "clustering" else "y")
        model = train(table[:4000], roles, config) if name == "prediction" else None
        control = Control(cancelled=(watch := Stopwatch()))
        with suppress(Cancelled), control.in_force():
            model.predict(table, threads=1, control=control) if model else train(
                table, roles, config, control
            )
            control.check()
        print(f"{name}: {watch.longest[0]:.2f} s, {watch.longest[1]}", flush=True)


if __name__ == "__main__":
    main()

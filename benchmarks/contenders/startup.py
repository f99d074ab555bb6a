"""A new process that imports cellsvm and fits, timed from its launch to its exit."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.data import Split
from benchmarks.records import Trial
from benchmarks.scoring import Score, work_done
from cellsvm.core.compiling import NOTICE

FIT = "import sys, numpy; from cellsvm import Classifier; Classifier().fit(**numpy.load(sys.argv[1]))"


def new_process(split: Split, is_warm: bool) -> Trial:
    folder = TemporaryDirectory()
    root = Path(folder.name)
    np.savez(root / "table.npz", X=np.asarray(split.X), y=split.y.astype(str))

    def launch(cache: str | Path) -> str:
        # pip compiles bytecode at install, but not every installer does: keep a private copy.
        settings = {"PYTHONPYCACHEPREFIX": str(root / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
        environment = {**os.environ, **settings, "NUMBA_CACHE_DIR": str(cache)}
        command = [sys.executable, "-c", FIT, str(root / "table.npz")]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(result.stderr)
        return result.stderr

    def fit() -> str:
        with TemporaryDirectory(dir=folder.name) as empty:
            return launch(root / "compiled" if is_warm else empty)

    def score(messages: str) -> Score:
        if (notices := messages.count(NOTICE)) != (0 if is_warm else 1):
            raise AssertionError(f"The process said {notices} times that it was compiling.")
        return work_done(notices=notices)

    launch(root / "compiled")
    return Trial(fit, score)

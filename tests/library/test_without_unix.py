"""Windows is imitated by taking away what only Unix has."""

import subprocess
import sys

import pandas as pd

SCRIPT = """
import os, runpy, signal, sys
import httpx, numba, pandas, platformdirs, psutil, pyarrow, sklearn.base  # on Windows they take other paths

for module in "resource fcntl pwd grp termios tty pty syslog".split():
    sys.modules[module] = None
for name in '''getuid geteuid getgid fork register_at_fork nice sched_getaffinity getloadavg killpg setsid
    pread pwrite fchmod statvfs posix_fadvise O_NOFOLLOW O_DIRECTORY'''.split():
    vars(os).pop(name, None)
del signal.SIGPIPE, signal.SIGHUP, signal.SIGKILL

import cellsvm, cellsvm_client
from cellsvm.core.compiling import _private_temporary_folder
from cellsvm_cli.main import run

rows = pandas.read_csv("rows.csv")
cellsvm.Classifier().fit(rows[["x"]], rows.y).save("model.cellsvm")
assert list(cellsvm.load("model.cellsvm").predict(rows[["x"]][::39])) == ["low", "high"]
assert run(["train", "rows.xlsx", "--target", "y", "--output", "other.cellsvm"]) == 0
assert run(["serve"]) == run(["worker"]) == 1
assert _private_temporary_folder().is_absolute()

from cellsvm.table import workbook
sys.argv = ["export", "0", "rows.xlsx", "", "."]
runpy.run_path(workbook._EXPORT, run_name="__main__")
"""


def test_the_library_and_the_command_train_and_the_service_says_what_it_needs(tmp_path):
    rows = pd.DataFrame({"x": [row / 7 for row in range(40)], "y": ["low"] * 20 + ["high"] * 20})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    rows.to_excel(tmp_path / "rows.xlsx", index=False)
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("need Linux or macOS") == 2
    assert "\n0,low\n" in done.stdout

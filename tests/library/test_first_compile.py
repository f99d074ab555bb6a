import os
import subprocess
import sys

import pytest

from cellsvm.core import compiling

PREDICTION_CODE = """
import numpy
import cellsvm.model
from cellsvm.solvers.cpu.kernels import distances_between, to_panels

rows = numpy.ones((2, 2), "float32")
distances_between(rows, to_panels(rows))
"""


def notices(script, cache):
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(cache)}
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return result.stderr.count(compiling.NOTICE)


def test_only_the_first_process_says_that_it_compiles_and_only_once(tmp_path):
    assert [notices(PREDICTION_CODE, tmp_path) for _ in range(2)] == [1, 0]


def test_the_users_own_numba_code_is_not_announced(tmp_path):
    assert notices("import cellsvm.model, numba; numba.njit(lambda: 1)()", tmp_path) == 0


@pytest.fixture
def chosen_folder(monkeypatch, tmp_path):
    """What is chosen where neither the installation nor the user's cache can be written."""
    monkeypatch.setattr(compiling, "_can_create", lambda _: False)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.delitem(sys.modules, "numba.core.config", raising=False)

    def choose():
        monkeypatch.setenv("NUMBA_CACHE_DIR", "")
        compiling.ensure_cache_folder()
        return os.environ["NUMBA_CACHE_DIR"]

    return choose


def test_processes_with_nowhere_to_write_share_a_temporary_cache(chosen_folder, tmp_path):
    assert chosen_folder() == chosen_folder() == str(next(tmp_path.iterdir()))


def test_a_temporary_cache_that_others_can_write_is_not_used(chosen_folder, tmp_path):
    first = chosen_folder()
    (tmp_path / first).chmod(0o777)
    assert chosen_folder() != first

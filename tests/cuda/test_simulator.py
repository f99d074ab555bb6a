import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="numba-cuda is installed only on Linux")


def python(*arguments, **environment):
    command, environment = [sys.executable, *arguments], os.environ | environment
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=900)


@pytest.mark.timeout(900)
def test_the_device_tests_pass_in_the_simulator():
    done = python(
        "-m", "benchmarks.gpu", "--only", "tests", "--step-seconds", "900", NUMBA_ENABLE_CUDASIM="1"
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(done.stderr.split("\nRan ")[1].split()[0]) > 20


def test_without_a_gpu_the_command_says_so_and_carries_on():
    steps = "--only", "grid", "prediction", "--max-rows", "300"
    done = python("-m", "benchmarks.gpu", *steps, CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 1
    assert "GENERATED rows" in done.stdout
    assert "needs a working GPU" in done.stderr
    assert done.stdout.endswith("FAILED: grid, cuda; prediction, cuda\n"), done.stdout + done.stderr

"""Times one fit in a process of its own.

Each library has a host process, which pays for imports and compilation once. Every run is a fork of that
host, so it starts warm, and its peak memory owes nothing to earlier runs.
"""

import os
import pickle
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any

from platformdirs import user_cache_path

from benchmarks.data import Split
from benchmarks.records import Contender, Measurement, Trial

REPEATS = 3
MAXRSS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10
THREAD_LIMITS = ("OMP", "OPENBLAS", "MKL", "NUMBA")
BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
AVX2_ONLY = {
    "NUMBA_CPU_NAME": "x86-64-v3",
    "NUMBA_CPU_FEATURES": "",
    "NUMBA_CACHE_DIR": str(user_cache_path("cellsvm-benchmarks") / "avx2"),
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_ENABLE_CPU_FEATURES": "X86_V3",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
}


class Bench(ExitStack):
    """Owns the hosts, and the file through which a run receives its split."""

    def __init__(self, avx2_only: bool = False) -> None:
        super().__init__()
        os.environ.update({f"{name}_NUM_THREADS": "1" for name in THREAD_LIMITS})
        os.environ.update(VECLIB_MAXIMUM_THREADS="1", TQDM_DISABLE="1")
        for name in BLAS_OVERRIDES:
            os.environ.pop(name, None)
        os.environ.update(AVX2_ONLY if avx2_only else {})
        self._file = Path(self.enter_context(TemporaryDirectory())) / "split.pickle"
        self._hosts: dict[str, ProcessPoolExecutor] = {}

    def measure(self, contender: Contender, split: Split) -> Measurement:
        if contender.library not in self._hosts:
            host = ProcessPoolExecutor(1, get_context("spawn"), initializer=_silence)
            self._hosts[contender.library] = self.enter_context(host)
        self._file.write_bytes(pickle.dumps(split))
        tiny = split.shrunk(contender.warm_up_rows)
        return self._hosts[contender.library].submit(_host_run, contender, tiny, self._file).result()


def _silence() -> None:
    """Some peers print from C, which would break the tables."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _host_run(contender: Contender, tiny: Split, file: Path) -> Measurement:
    _warm_up(contender, tiny)
    # Large data reaches code that the tiny fit did not. A second run finds it compiled, in numba's cache.
    for _ in range(2):
        with ProcessPoolExecutor(1, get_context("fork")) as fork:
            measurement, has_compiled = fork.submit(_run, contender, tiny, file).result()
        if not has_compiled:
            break
    return measurement


def _run(contender: Contender, tiny: Split, file: Path) -> tuple[Measurement, bool]:
    _warm_up(contender, tiny)  # a fork has to map the library's pages again
    with file.open("rb") as stream:
        trial = _trial(contender, pickle.load(stream))
    numba_events = sys.modules.get("numba.core.event")
    with numba_events.install_recorder("numba:compile") if numba_events else nullcontext() as compilations:
        model, first = _timed(trial)
    score = trial.score(model)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / MAXRSS_PER_MB
    times = [first]
    if first < contender.repeat_under_seconds:
        times += [_timed(trial)[1] for _ in range(REPEATS - 1)]
    has_compiled = bool(compilations and compilations.buffer)
    score = replace(score, details={**score.details, **trial.audit()})
    return Measurement(statistics.median(times), len(times), peak_mb, score), has_compiled


def _warm_up(contender: Contender, tiny: Split) -> None:
    if contender.warm_up_rows:
        _trial(contender, tiny).fit()


def _trial(contender: Contender, split: Split) -> Trial:
    return resolve_name(f"benchmarks.contenders.{contender.entry}")(split, **contender.options)


def _timed(trial: Trial) -> tuple[Any, float]:
    start = time.perf_counter()
    model = trial.fit()
    return model, time.perf_counter() - start

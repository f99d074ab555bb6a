"""What one process brings to training: threads, a back end and a clock."""

import math
import threading
import time
from collections.abc import Callable
from copy import copy
from functools import partial

from cellsvm.core.control import Control
from cellsvm.core.pool import Pool
from cellsvm.solvers.backend import Backend
from cellsvm.solvers.cpu.backend import CpuBackend
from cellsvm.solvers.cuda.access import gpu_backend, gpu_lanes, has_gpu
from cellsvm.solvers.cuda.waiting import WaitingPool
from cellsvm_schema.config import Config


class Session:
    def __init__(self, threads: int | None, control: Control, gpu_for: Config | None = None) -> None:
        """With `gpu_for`, that job runs on the GPU, or under `auto` on the CPU if there is none."""
        self.control, self.pool = control, Pool(threads, control)
        self._make_backend: Callable[[int], Backend] = partial(CpuBackend, self.pool)
        if gpu_for and (gpu_for.device == "cuda" or has_gpu()):
            # A time limit is shared out among as many cells as there are threads, so no more may begin.
            self.pool = WaitingPool(threads, control, is_wide=gpu_for.time_limit is None)
            self._make_backend = partial(
                gpu_backend, gpu_lanes(), self.pool, is_required=gpu_for.device == "cuda"
            )
        self._backends: dict[int, Backend] = {}
        self._cells_begun = self._cells_done = 0
        self._lock = threading.Lock()

    def aside(self) -> "Session":
        """For a training within the training, which reports no progress. It can still be cancelled."""
        other = copy(self)
        other.control = Control(cancelled=self.control.cancelled)
        return other

    def backend(self, largest_matrix: int = 0) -> Backend:
        return self._backends.setdefault(largest_matrix, self._make_backend(largest_matrix))

    def use_at_most(self, threads: int) -> None:
        """Before any work is under way."""
        if threads < self.pool.threads and not isinstance(self.pool, WaitingPool):
            self.pool = Pool(threads, self.control)
            self._make_backend, self._backends = partial(CpuBackend, self.pool), {}

    def begin_cell(self, cells: int, deadline: float | None) -> float:
        """The time by which this cell must end for the others to have their share."""
        with self._lock:
            waiting = max(cells - self._cells_begun, 1)
            self._cells_begun += 1
        now = time.time()
        return math.inf if deadline is None else now + (deadline - now) * min(self.pool.threads / waiting, 1)

    def end_cell(self, cells: int) -> None:
        with self._lock:
            self._cells_done += 1
            self.report_cells(self._cells_done / cells)

    def report_cells(self, share: float) -> None:
        self.control.on_progress(0.2 + 0.75 * share, "fitting cells")

"""This process's GPU, started and checked once. Nothing of CUDA is imported until one is wanted."""

import logging
import os
import threading
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from cellsvm.core.control import Control
from cellsvm.core.pool import Pool
from cellsvm.errors import DeviceError
from cellsvm.solvers.cpu.backend import CpuBackend
from cellsvm.solvers.cuda.waiting import WaitingPool

if TYPE_CHECKING:
    from cellsvm.solvers.cuda.backend import CudaBackend
    from cellsvm.solvers.cuda.lanes import Lanes

# Work, in a core's operations, from which a GPU wins. A core does about 1e11 a second.
WORTH_STARTING = 3e12  # a process takes some seconds to load CUDA, in which its cores would do this much
WORTH_SCORING = 1e10  # once it has, rows still take a round trip for each cell
SMALLEST_EXPANSION = 1 << 24  # pairs times features: a core does fewer before the device could answer
SIMULATOR = "NUMBA_ENABLE_CUDASIM"

log = logging.getLogger(__name__)
_opening = threading.Lock()


def gpu_lanes() -> "Lanes":
    """Raises DeviceError, with the reason, if there is no GPU that agrees with the CPU."""
    with _opening:
        opened = _open(os.getpid())
    if isinstance(opened, str):
        raise DeviceError(opened)
    if opened.failure:
        raise DeviceError(opened.failure)
    return opened


def has_gpu() -> bool:
    try:
        gpu_lanes()
    except DeviceError:
        return False
    return True


def gpu_backend(
    lanes: "Lanes",
    pool: WaitingPool,
    largest_matrix: int = CpuBackend.largest_matrix,
    is_required: bool = True,
) -> "CudaBackend":
    from cellsvm.solvers.cuda.backend import CudaBackend

    cpu = CpuBackend(Pool(pool.threads, pool.control), largest_matrix)
    return CudaBackend(lanes, pool, cpu, SMALLEST_EXPANSION, is_required)


def scoring_backend(
    device: str, work: float, threads: int | None, control: Control | None
) -> "CudaBackend | None":
    """`work` is pairs times features. `cuda` only prefers a GPU here, so that any model predicts anywhere."""
    is_started = _open.cache_info().currsize > 0
    is_faster = 3 * work > (WORTH_SCORING if is_started else WORTH_STARTING)
    is_wanted = work > SMALLEST_EXPANSION if device == "cuda" else device == "auto" and is_faster
    if not (is_wanted and has_gpu()):
        return None
    return gpu_backend(gpu_lanes(), WaitingPool(threads, control), is_required=False)


@cache
def _open(process: int) -> "Lanes | str":
    """Or else the reason. Keyed by process, because a forked child cannot use its parent's GPU."""
    is_simulated = os.environ.get(SIMULATOR) == "1"
    if not is_simulated and not (find_spec("cupy") and find_spec("numba_cuda")):
        return "the `cuda` extra is not installed"
    try:
        from cellsvm.solvers.cuda.check import check_against_cpu
        from cellsvm.solvers.cuda.device import Gpu, Simulator
        from cellsvm.solvers.cuda.lanes import Lanes

        lanes = Lanes(Simulator() if is_simulated else Gpu())
        check_against_cpu(gpu_backend(lanes, WaitingPool(1)))
    except Exception as error:  # the driver and each library have errors of their own
        reason = error.reason if isinstance(error, DeviceError) else f"CUDA did not start ({error!r})"
        log.warning("No GPU will be used: %s.", reason, exc_info=log.isEnabledFor(logging.DEBUG))
        return reason
    return lanes

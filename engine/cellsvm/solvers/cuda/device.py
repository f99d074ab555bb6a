"""A GPU through CuPy, and numba's simulator through NumPy, behind the few calls that the back end makes."""

import inspect
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np
import scipy.linalg
from numba import types
from numpy.typing import NDArray

from cellsvm.core.arrays import Doubles, Floats
from cellsvm.errors import DeviceError
from cellsvm.solvers.cuda import descent, pairs
from cellsvm.solvers.cuda.language import cuda

Array = Any  # in device memory
Program = Callable[..., None]

REGISTERS = 128  # of a thread, so that a multiprocessor holds 512 of them
FAST_MATH: dict[Program, bool] = {
    pairs.fill_matrices: True,
    pairs.expand: True,
    descent.descend: False,
    descent.score: False,
}
OLDEST_CAPABILITY = 80
USABLE_MEMORY = 0.6  # of what is free at the start; the rest is for the libraries and for fragments
MOST_CACHED = 16 << 30  # bytes kept between batches, since allocating them is slow


def signature(program: Program) -> Any:
    kinds = {Floats: types.CPointer(types.float32), Doubles: types.CPointer(types.float64), int: types.int64}
    return types.void(*(kinds[each.annotation] for each in inspect.signature(program).parameters.values()))


class Gpu:
    """The first visible one. Each thread that enters `lane` has a stream of its own."""

    def __init__(self) -> None:
        if folder := os.environ.get("NUMBA_CACHE_DIR"):  # set where the home folder may not be writable
            os.environ.setdefault("CUPY_CACHE_DIR", f"{folder}/cupy")
        import cupy
        import cupyx.scipy.linalg

        self.xp, self._solve_triangular = cupy, cupyx.scipy.linalg.solve_triangular
        self.name: str = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
        if int(cupy.cuda.Device(0).compute_capability) < OLDEST_CAPABILITY:
            raise DeviceError(f"the {self.name} is older than compute capability 8.0")
        free, self.total_memory = cupy.cuda.Device(0).mem_info
        self.memory = int(USABLE_MEMORY * free)
        self._pool, self._own = cupy.cuda.MemoryPool(), threading.local()
        warnings.filterwarnings("ignore", "Grid size .* low occupancy")
        self._kernels: dict[Program, Any] = {
            program: cuda.jit(signature(program), cache=True, max_registers=REGISTERS, fastmath=is_fast)(
                program
            )
            for program, is_fast in FAST_MATH.items()
        }

    @contextmanager
    def lane(self) -> Iterator[None]:
        """Everything begun inside has ended on leaving, so any thread may then download it."""
        if not hasattr(self._own, "stream"):
            self.xp.cuda.Device(0).use()
            self._own.stream = self.xp.cuda.Stream(non_blocking=True)
            self._own.for_numba = cuda.external_stream(self._own.stream.ptr)
        try:
            with self._own.stream, self.xp.cuda.using_allocator(self._pool.malloc):
                yield
        finally:
            self._own.stream.synchronize()
            if self._pool.free_bytes() > min(MOST_CACHED, self.memory // 2):
                self._pool.free_all_blocks()

    def launch(
        self, program: Program, blocks: tuple[int, ...], threads: int, *arguments: Array | int
    ) -> None:
        addresses = [each if isinstance(each, int) else each.data.ptr for each in arguments]
        self._kernels[program][blocks, threads, self._own.for_numba](*addresses)

    def download(self, array: Array) -> NDArray[Any]:
        copy: NDArray[Any] = array.get()
        return copy

    def factorise(self, stack: Array) -> Array:
        """Lower Cholesky factors. A matrix that is not positive definite gives nonsense, and no error."""
        # The batched routines are for small matrices.
        return self.xp.linalg.cholesky(stack) if len(stack) > 1 else self.xp.linalg.cholesky(stack[0])[None]

    def divide(self, factors: Array, columns: Array, transposed: bool = False) -> Array:
        """Solves each lower triangle, or its transpose, for its columns."""
        options = {"lower": True, "trans": "T" if transposed else "N"}
        if len(factors) > 1:
            return self._solve_triangular(factors, columns, **options)
        return self._solve_triangular(factors[0], columns[0], **options)[None]


class Simulator:
    """Stands in for `Gpu` under NUMBA_ENABLE_CUDASIM=1. It runs one kernel at a time, very slowly."""

    name, xp = "numba's simulator", np
    total_memory = memory = 1 << 26
    _turn = threading.Lock()

    def __init__(self) -> None:
        def is_alive(thread: threading.Thread) -> bool:
            time.sleep(1e-5)  # the simulator polls this in a tight loop, which starves the threads
            return threading.Thread.is_alive(thread)

        import_module("numba.cuda.simulator.kernel").BlockThread.is_alive = is_alive

    @contextmanager
    def lane(self) -> Iterator[None]:
        with np.errstate(all="ignore"):
            yield

    def launch(
        self, program: Program, blocks: tuple[int, ...], threads: int, *arguments: Array | int
    ) -> None:
        """Checks what a bare pointer would hide."""
        for kind, each in zip(signature(program).args, arguments, strict=True):
            if not isinstance(each, int) and not (each.flags.c_contiguous and each.dtype == kind.dtype.name):
                raise TypeError(f"{program.__name__} needs {kind}, but got {each.dtype} {each.strides}")
        flat = [each if isinstance(each, int) else each.reshape(-1) for each in arguments]
        with self._turn:
            cuda.jit(program)[blocks, threads](*flat)

    def download(self, array: Array) -> NDArray[Any]:
        return np.array(array, order="C")

    def factorise(self, stack: Array) -> Array:
        factorise = scipy.linalg.get_lapack_funcs("potrf", [stack])
        return np.stack([factorise(matrix, lower=True)[0] for matrix in stack])

    def divide(self, factors: Array, columns: Array, transposed: bool = False) -> Array:
        divide = scipy.linalg.get_blas_funcs("trsm", [factors])
        return np.stack(
            [divide(1, *each, lower=True, trans_a=transposed) for each in zip(factors, columns, strict=True)]
        )


Device = Gpu | Simulator

"""What the kernels are written in, so that one source compiles for a GPU and runs in numba's simulator.

Kernels take flat arrays, as bare pointers. Their `inputs` begin with a table that has a row for each task,
holding its sizes, its settings and where its arrays start.
"""

import threading
from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar, cast

import numpy as np

cuda: Any = import_module("numba.cuda")  # which makes most of its names at run time

IS_SIMULATED = cuda.jit.__module__.startswith("numba.cuda.simulator")
# The simulator gives each CUDA thread a Python thread, so its warps and blocks are tiny.
LANES = 2 if IS_SIMULATED else 32
EVERY_LANE = 0xFFFFFFFF

Function = TypeVar("Function", bound=Callable[..., Any])

# numba-cuda 0.30 looks this up as it compiles, and NumPy 2.5 no longer has it.
vars(np).setdefault("row_stack", lambda arrays: np.vstack(arrays))


def on_device(function: Function) -> Function:
    return cast(Function, cuda.jit(device=True)(function))


def roughly_on_device(function: Function) -> Function:
    """With the hardware's own exponential and division: within a few units of float32's last place."""
    return cast(Function, cuda.jit(device=True, fastmath=True)(function))


if IS_SIMULATED:  # it has no warps

    def _exchange(value: Any) -> list[Any]:
        """Every lane's value. Only a block's first warp may call it."""
        thread: Any = threading.current_thread()
        values = [value] * LANES
        barrier, values = vars(thread._manager).setdefault("warp", (threading.Barrier(LANES), values))
        values[thread.thread_id] = value
        barrier.wait(60)
        seen = list(values)
        barrier.wait(60)
        return seen

    def warp_max(value: np.int32) -> np.int32:
        return np.int32(max(_exchange(value)))

    def from_lane(value: np.float32, lane: np.int32) -> np.float32:
        return np.float32(_exchange(value)[lane])

    def lanes_where(holds: bool) -> np.uint32:
        return np.uint32(sum(int(own) << lane for lane, own in enumerate(_exchange(holds))))

else:
    from llvmlite import ir
    from numba import types
    from numba.cuda.extending import intrinsic

    def _emit_warp_max(_: Any, value: Any) -> Any:
        """One instruction from compute capability 8.0 on, which numba does not expose."""

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            shape = ir.FunctionType(ir.IntType(32), [ir.IntType(32)])
            return builder.asm(shape, "redux.sync.max.s32 $0, $1, 0xffffffff;", "=r,r", args, True)

        return types.int32(types.int32), generate

    warp_max = cast(Any, intrinsic(_emit_warp_max))

    @on_device
    def from_lane(value: np.float32, lane: np.int32) -> np.float32:
        taken: np.float32 = cuda.shfl_sync(EVERY_LANE, value, lane)
        return taken

    @on_device
    def lanes_where(holds: bool) -> np.uint32:
        return np.uint32(cuda.ballot_sync(EVERY_LANE, holds))

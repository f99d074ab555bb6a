"""Hands freed memory back to the system, so that one task's peak does not add to the next one's."""

import ctypes
import gc

import pyarrow as pa

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # glibc's; macOS gives memory back by itself


def release_memory() -> None:
    gc.collect()
    pa.default_memory_pool().release_unused()
    if _trim:
        _trim(0)

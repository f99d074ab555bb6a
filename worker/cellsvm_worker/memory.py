"""Hands freed memory back to the system, so that the peaks of tasks and requests do not add up."""

import ctypes

import pyarrow as pa

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # glibc's; macOS gives memory back by itself


def release_memory() -> None:
    pa.default_memory_pool().release_unused()
    if _trim:
        _trim(0)

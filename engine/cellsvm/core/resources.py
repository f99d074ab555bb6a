"""The cores and memory that this process may use, inside a container too, and what a record takes."""

import math
import os
import sys
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path

import numpy as np
import psutil
from pydantic import BaseModel

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


@cache
def _own_cgroups() -> list[Path]:
    """The folders whose limits bind this process: its cgroup's and its ancestors', in versions 1 and 2."""
    lines = MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []
    folders = set()
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if {"", "memory", "cpu"} & set(controllers.split(",")):
            own = Path(path.lstrip("/"))
            folders |= {CGROUPS / controllers / folder for folder in (own, *own.parents)}
    return [folder for folder in folders if folder.is_dir()]


def _words(path: Path) -> list[str]:
    return path.read_text().split() if path.exists() else []


@cache
def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for folder in _own_cgroups():
        of_version_1 = _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        quota = _words(folder / "cpu.max") or of_version_1
        if quota and quota[0].isdigit():
            cores = min(cores, math.ceil(int(quota[0]) / int(quota[1])))
    return cores


def free_memory() -> int:
    """Bytes that can still be allocated without swapping, being refused or being killed."""
    free: int = psutil.virtual_memory().available
    for folder in _own_cgroups():
        limit = _words(folder / "memory.max") or _words(folder / "memory.limit_in_bytes")
        if limit and limit[0].isdigit():
            words = _words(folder / "memory.stat")
            used = dict(zip(words[::2], words[1::2], strict=True))  # the file cache can be given back
            free = min(free, int(limit[0]) - int(used.get("anon", used.get("total_rss", 0))))
    with suppress(ImportError):  # Windows has no such limit
        import resource

        address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
        if address_space != resource.RLIM_INFINITY:
            free = min(free, address_space - psutil.Process().memory_info().vms)
    return max(free, 0)


def memory_size(value: object) -> int:
    """Bytes, with all that its fields hold."""
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, dict):
        parts = [*value, *value.values()]
    elif isinstance(value, list | tuple):
        parts = list(value)
    elif isinstance(value, BaseModel):
        parts = [part for _, part in value]
    else:
        parts = [getattr(value, field.name) for field in fields(value)] if is_dataclass(value) else []
    return sys.getsizeof(value) + sum(map(memory_size, parts))

"""The workers that are connected, and what they can train on."""

from datetime import datetime
from typing import Literal

from cellsvm_schema.resources import Resource


class Device(Resource):
    kind: Literal["cpu", "cuda"]
    name: str
    memory_bytes: int
    """What was free for the worker when it started."""


class Worker(Resource):
    id: str
    host: str
    pid: int
    version: str
    """Its release of cellsvm."""
    started: datetime
    threads: int
    """The most that it gives to one task."""
    devices: list[Device]
    job: str | None = None
    """The job that it is working on. Null while it is idle."""
    resident_bytes: int
    """The memory that it holds now."""

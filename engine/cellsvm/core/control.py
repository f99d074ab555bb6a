"""How a caller follows and stops a training run."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from cellsvm.errors import Cancelled


@dataclass(frozen=True)
class Control:
    on_progress: Callable[[float, str], None] = lambda fraction, stage: None  # called from any thread
    cancelled: threading.Event = field(default_factory=threading.Event)

    def check(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled("Training was cancelled.")

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """On this thread, it also stops the reading of columns, which lies too deep to be handed one."""
        token = _in_force.set(self)
        try:
            yield
        finally:
            _in_force.reset(token)


_in_force: ContextVar[Control | None] = ContextVar("control", default=None)


def check_cancelled() -> None:
    if control := _in_force.get():
        control.check()

"""How a caller follows and stops a training run."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from cellsvm.errors import Cancelled


@dataclass(frozen=True)
class Control:
    on_progress: Callable[[float, str], None] = lambda fraction, stage: None  # called from any thread
    cancelled: threading.Event = field(default_factory=threading.Event)

    def check(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled("Training was cancelled.")

"""The one-time compilation of the engine: say when it happens, and let one process do it."""

import fcntl
import sys
from pathlib import Path

from numba.core import event

NOTICE = "Compiling the numerical code for this machine. This happens once, and takes up to a minute or two."


class _Announcer(event.Listener):
    has_spoken = False

    def on_start(self, _: event.Event) -> None:
        if not self.has_spoken:
            self.has_spoken = True
            print(NOTICE, file=sys.stderr, flush=True)

    def on_end(self, _: event.Event) -> None:
        pass


def announce_compiling() -> None:
    """numba sends this event only for code that is not in its cache."""
    event.register("numba:compile", _Announcer())


def warm_up_in_turn(*, training: bool) -> None:
    from cellsvm.warmup import warm_up

    announce_compiling()
    with Path(__file__).open() as turn:  # any file that all users of this installation share will do
        fcntl.flock(turn, fcntl.LOCK_EX)
        warm_up(training)

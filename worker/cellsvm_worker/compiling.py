"""Lets one process compile the engine, while the others wait to load the result."""

import fcntl
from pathlib import Path


def warm_up_in_turn(*, training: bool) -> None:
    from cellsvm.warmup import warm_up

    with Path(__file__).open() as turn:  # any file that all users of this installation share will do
        fcntl.flock(turn, fcntl.LOCK_EX)
        warm_up(training)

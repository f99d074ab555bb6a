"""Ctrl-C."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_interrupt(handle: Callable[[], None]) -> Iterator[None]:
    """`handle` gets the first Ctrl-C. A second one always interrupts."""

    def handler(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        handle()

    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # as in a script's background job
        yield
        return
    signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def end_as_interrupted() -> None:
    """A shell goes on with its script after an exit code, but stops after a death by this signal."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.raise_signal(signal.SIGINT)

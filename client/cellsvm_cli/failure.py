"""How a command ends early: by Ctrl-C, or by an error that gets a sentence rather than a traceback."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

BAD_USAGE, UNREACHABLE, TIMED_OUT = 2, 3, 4


class Failure(Exception):
    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code

    @classmethod
    def of(cls, error: Exception) -> "Failure | None":
        """None for a bug."""
        from pydantic import ValidationError

        from cellsvm.errors import CellsvmError
        from cellsvm_client import ClientError, Unreachable, WaitTimeout
        from cellsvm_schema.problem import explain

        match error:
            case Failure():
                return error
            case ValidationError():
                return cls(explain(error.errors()), BAD_USAGE)
            case Unreachable():
                return cls(str(error), UNREACHABLE)
            case WaitTimeout():
                return cls(str(error), TIMED_OUT)
            case CellsvmError() | ClientError():
                return cls(str(error))
            case OSError():
                return cls(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        return None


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

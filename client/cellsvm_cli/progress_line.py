"""Progress as one line that rewrites itself. Only a terminal gets it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

CLEAR_LINE = "\r\x1b[K"


@contextmanager
def progress_line() -> Iterator[Callable[[float, str], None]]:
    try:
        yield lambda fraction, stage: _rewrite(f"{fraction:4.0%} {stage}")
    finally:
        _rewrite("")


def _rewrite(text: str) -> None:
    if sys.stderr.isatty():
        print(CLEAR_LINE + text, end="", file=sys.stderr, flush=True)

"""Printing. Names and labels come from users' files, so none of them may act on a terminal."""

import json
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from tempfile import TemporaryFile
from typing import IO, Any

# Control characters, and the marks that reorder or break a line.
_ACTIVE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The escapes are JSON's, so a line of JSON keeps its meaning."""
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def add_json_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print JSON, for a script.")


def show(arguments: Namespace, value: Any, as_text: Callable[[], str]) -> None:
    if arguments.json:
        print(json.dumps(value, indent=2, default=lambda record: record.model_dump(mode="json")))
    elif text := as_text():
        print(text)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def table(rows: Iterable[Sequence[object]], *headings: object) -> str:
    from tabulate import tabulate

    cells = [list(map(cell, row)) for row in rows]
    return tabulate(cells, list(map(cell, headings)), "plain", disable_numparse=True)


def facts(values: Mapping[str, object]) -> str:
    return table((name, value) for name, value in values.items() if value is not None)


def sections(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def cell(value: object) -> str:
    match value:
        case None:
            return "-"
        case float():
            return f"{value:.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"
        case datetime():
            return f"{value.astimezone():%Y-%m-%d %H:%M:%S}"
        case list() | tuple():
            return ", ".join(map(cell, value))
    return printable(str(value))


@contextmanager
def standard_output() -> Iterator[IO[bytes]]:
    """A pipe or a file gets the exact bytes."""
    if not sys.stdout.isatty():
        yield sys.stdout.buffer
        return
    with TemporaryFile() as held:  # or the rows would run through the progress bar
        yield held
        held.seek(0)
        for line in held:
            print(printable(line.decode(errors="replace").removesuffix("\n")))

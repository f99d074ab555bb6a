"""The files that a command reads and writes."""

import os
import sys
from argparse import _ActionsContainer
from pathlib import Path
from typing import IO

from cellsvm_cli.failure import BAD_USAGE, Failure

STANDARD_INPUT = Path("-")


def add_output_flag(parser: _ActionsContainer, metavar: str, help: str) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar=metavar, help=help)


def source_of(file: Path) -> Path | IO[bytes]:
    return sys.stdin.buffer if file == STANDARD_INPUT else file


def check_writable(output: Path, flag: str, **others: Path | None) -> None:
    """Called first, so that neither long work nor another file is lost to a slip."""
    for what, other in others.items():
        if other and output.resolve() == other.resolve():
            raise Failure(f"{output} is the {what} itself. Choose another {flag}.", BAD_USAGE)
    is_special = output.exists() and not output.is_file()
    folder = output.resolve().parent
    if output.is_dir() or not (is_special or (folder.is_dir() and os.access(folder, os.W_OK))):
        raise Failure(f"Cannot write to {output}. Give {flag} a file in a writable folder.", BAD_USAGE)


def new_file(stem: str, suffix: str) -> Path:
    """In the current folder, under a name that is free."""
    path, number = Path(stem + suffix), 1
    while os.path.lexists(path):
        path = Path(f"{stem}-{(number := number + 1)}{suffix}")
    return path

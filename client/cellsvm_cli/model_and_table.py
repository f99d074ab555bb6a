"""What `predict` and `evaluate` share: a model, and a table to give it."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from cellsvm_cli.flags import add_flags, add_url_flag
from cellsvm_schema.reading import ReadOptions

if TYPE_CHECKING:
    import pyarrow as pa

    from cellsvm.model import Model


def add_model_and_table(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL FILE [--url URL] [options]"
    parser.add_argument(
        "model", metavar="MODEL", help="A model file; with --url, an id, name or name@version."
    )
    parser.add_argument("file", type=Path, metavar="FILE", help="A table, or - for standard input.")
    add_url_flag(parser)
    add_flags(parser, ReadOptions, "reading options, found from the file unless given")


def table_bytes(arguments: Namespace) -> bytes:
    file: Path = arguments.file
    return sys.stdin.buffer.read() if file == Path("-") else file.read_bytes()


def open_here(arguments: Namespace, data: bytes, options: ReadOptions) -> tuple["Model", "pa.Table"]:
    from cellsvm.importing import open_model
    from cellsvm.table import read_table

    model = open_model(Path(arguments.model))
    return model, read_table(data, options, expected=[column.name for column in model.inputs])

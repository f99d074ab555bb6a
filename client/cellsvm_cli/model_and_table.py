"""The arguments of the commands that give a table to a model."""

from argparse import ArgumentParser
from pathlib import Path

from cellsvm_cli.flags import add_reading_flags
from cellsvm_cli.service import add_url_flag
from cellsvm_cli.terminal import add_json_flag


def add_model_and_table(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL FILE [--url URL] [options]"
    parser.add_argument(
        "model", metavar="MODEL", help="A model file; with --url, an id, name, name@version or name@alias."
    )
    parser.add_argument("file", type=Path, metavar="FILE", help="A table, or - for standard input.")
    add_url_flag(parser)
    add_json_flag(parser)
    add_reading_flags(parser)

"""`cellsvm retrain`."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from functools import partial
from pathlib import Path

from cellsvm_cli.flags import add_reading_flags, as_keywords, chosen
from cellsvm_cli.service import add_service_flags, connect
from cellsvm_cli.train import follow
from cellsvm_schema.reading import ReadOptions


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="An id, name, name@version or name@alias.")
    parser.add_argument("file", type=Path, metavar="FILE", help="The new rows, or a data set's id.")
    parser.add_argument(
        "--keep-rows", action=BooleanOptionalAction, default=True, help="Train on the old rows too."
    )
    parser.add_argument("--no-wait", action="store_true", help="Print the job, and leave it running.")
    parser.set_defaults(output=None, report=None)
    add_service_flags(parser)
    add_reading_flags(parser)


def run(arguments: Namespace) -> None:
    options = as_keywords(chosen(arguments, ReadOptions))
    with connect(arguments) as client:
        retrain = client.model(arguments.model).retrain
        follow(arguments, client, partial(retrain, keep_rows=arguments.keep_rows, **options))

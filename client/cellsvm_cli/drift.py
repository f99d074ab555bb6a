"""`cellsvm drift`."""

from argparse import ArgumentParser, Namespace

from cellsvm_cli.failure import BAD_USAGE, Failure
from cellsvm_cli.model_and_table import add_model_and_table, analyse
from cellsvm_cli.service import is_served


def add_arguments(parser: ArgumentParser) -> None:
    add_model_and_table(parser, without_file="the last day's traffic of a served model")


def run(arguments: Namespace) -> None:
    from cellsvm_cli.wording import drift_text

    if not (arguments.file or is_served(arguments)):
        raise Failure("Only a served model has traffic. Give a table, or add --url.", BAD_USAGE)
    analyse(arguments, drift_text)

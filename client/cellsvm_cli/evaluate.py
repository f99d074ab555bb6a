"""`cellsvm evaluate`."""

from argparse import ArgumentParser, Namespace

from cellsvm_cli.flags import add_flags, chosen
from cellsvm_cli.model_and_table import add_model_and_table, analyse
from cellsvm_schema.analysis import EvaluateOptions


def add_arguments(parser: ArgumentParser) -> None:
    add_model_and_table(parser)
    add_flags(parser, EvaluateOptions, "intervals, sets and costs")


def run(arguments: Namespace) -> None:
    from cellsvm_cli.wording import evaluation_text

    analyse(arguments, evaluation_text, chosen(arguments, EvaluateOptions))

"""`cellsvm explain`."""

from argparse import ArgumentParser, Namespace

from cellsvm_cli.flags import add_flags, chosen
from cellsvm_cli.model_and_table import add_model_and_table, analyse
from cellsvm_schema.analysis import ExplainOptions


def add_arguments(parser: ArgumentParser) -> None:
    add_model_and_table(parser)
    add_flags(parser, ExplainOptions, "what to explain")


def run(arguments: Namespace) -> None:
    from cellsvm_cli.wording import explanation_text

    analyse(arguments, explanation_text, chosen(arguments, ExplainOptions))

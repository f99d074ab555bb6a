"""`cellsvm compare`."""

from argparse import ArgumentParser, Namespace

from cellsvm_cli.flags import add_flags, chosen
from cellsvm_cli.model_and_table import add_model_and_table, analyse
from cellsvm_schema.lifecycle import CompareOptions


def add_arguments(parser: ArgumentParser) -> None:
    add_model_and_table(parser)
    parser.add_argument("--with", dest="other", required=True, metavar="MODEL", help="The other model.")
    add_flags(parser, CompareOptions, "what decides")


def run(arguments: Namespace) -> None:
    from cellsvm_cli.wording import comparison_text

    analyse(arguments, comparison_text, chosen(arguments, CompareOptions), others=[arguments.other])

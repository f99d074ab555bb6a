"""`cellsvm serve`."""

from argparse import ArgumentParser, Namespace

from cellsvm_cli.flags import add_flags, given
from cellsvm_worker.settings import Settings


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--demo", action="store_true", help="Also train on the iris table, and show how to call it."
    )
    add_flags(parser, Settings, "settings, also read from variables such as CELLSVM_DATA_DIR")


def run(arguments: Namespace) -> None:
    from cellsvm_cli.demo import run_demo
    from cellsvm_service.launcher.serve import serve

    settings = Settings(**given(arguments, Settings))
    serve(settings, on_ready=run_demo if arguments.demo else lambda url: None)

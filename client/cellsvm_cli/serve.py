"""`cellsvm serve`."""

from argparse import ArgumentParser, Namespace
from importlib.util import find_spec

from cellsvm_cli.failure import Failure
from cellsvm_cli.flags import add_flags, given
from cellsvm_worker.settings import Settings


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--demo", action="store_true", help="Also train on the iris table, and show how to call it."
    )
    add_flags(parser, Settings, "settings, also read from variables such as CELLSVM_DATA_DIR")


def require_unix() -> None:
    if not find_spec("fcntl"):
        raise Failure(
            "The service and its workers need Linux or macOS. On Windows, run them under WSL or Docker. "
            "The library, the SDK and the other commands need neither."
        )


def run(arguments: Namespace) -> None:
    require_unix()
    from cellsvm_cli.demo import run_demo
    from cellsvm_service.launcher.serve import serve

    settings = Settings(**given(arguments, Settings))
    serve(settings, on_ready=run_demo if arguments.demo else lambda url: None)

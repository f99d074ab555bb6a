"""The `cellsvm` command. It imports a subcommand only when that one is asked for."""

import argparse
import atexit
import gc
import os
import signal
import sys
from importlib import import_module

from cellsvm_cli.failure import Failure

COMMANDS = {
    "serve": "Start the API, its queue and its workers.",
    "worker": "Start one more training worker for a service.",
    "train": "Train a model on a table.",
    "predict": "Predict for the rows of a table.",
    "evaluate": "Score a model on a table that has its target.",
}


def main() -> int:
    gc.set_threshold(100_000)  # collecting during imports and at exit takes a third of a short run
    atexit.register(gc.freeze)
    parser = argparse.ArgumentParser(
        prog="cellsvm", description="Send a raw table, get back a tuned kernel machine."
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if sys.argv[1:2] == [name]:
            command = import_module(f"cellsvm_cli.{name}")
            command.add_arguments(subparser)
    arguments = parser.parse_args()
    try:
        command.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except Exception as error:
        if (failure := Failure.of(error)) is None:
            raise
        print(f"cellsvm {arguments.command}: {failure}", file=sys.stderr)
        return failure.exit_code
    return 0

"""The `cellsvm` command. It imports a subcommand only when that one is asked for."""

import argparse
import atexit
import gc
import os
import sys
import warnings
from importlib import import_module
from typing import Any

from cellsvm_cli.failure import Failure, end_as_interrupted
from cellsvm_cli.terminal import note

COMMANDS = {
    "serve": "Start the API, its queue and its workers.",
    "worker": "Start one more training worker for a service.",
    "train": "Train a model on a table.",
    "retrain": "Train a served name's next version, with new rows.",
    "predict": "Predict for the rows of a table.",
    "evaluate": "Score a model on a table that has its target.",
    "compare": "Say whether one model is better than another, on a table that has their target.",
    "drift": "Say which columns have moved away from a model's training rows.",
    "explain": "Say which columns led to each row's prediction.",
    "report": "Save a model's report, with its pictures, as one HTML file.",
    "datasets": "List, upload, describe, download and delete data sets.",
    "jobs": "List, follow, cancel and delete a service's jobs.",
    "models": "List, describe, import, download, alias, promote and delete models.",
    "status": "Say whether a service is ready, and list its workers.",
}
ANALYSES = ("evaluate", "compare", "drift", "explain")  # they share one module


class _WithoutPandas:
    """Arrow would import pandas, slowly and to no purpose. A None in sys.modules would crash it."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("The command does without pandas.", name=name)


class _StoreOnce(argparse.Action):
    was_given = False

    def __call__(
        self, parser: object, namespace: object, values: object, option_string: object = None
    ) -> None:
        if self.was_given:
            raise argparse.ArgumentError(self, "it was given twice, but takes one value")
        self.was_given = True
        setattr(namespace, self.dest, values)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name in (None, "store"):
            self.register("action", name, _StoreOnce)


def main() -> int:
    gc.set_threshold(100_000)  # collecting during imports and at exit takes a third of a short run
    atexit.register(gc.freeze)
    warnings.filterwarnings("ignore", module="cellsvm_cli")  # the SDK's, which the command prints itself
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if sys.argv[1:2] not in (["serve"], ["worker"]):
        sys.meta_path.insert(0, _WithoutPandas())
    try:
        return run(sys.argv[1:])
    except KeyboardInterrupt:
        end_as_interrupted()
        raise


def run(words: list[str]) -> int:
    parser = _Parser(prog="cellsvm", description="Send a raw table, get back a tuned kernel machine.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if words[:1] == [name]:
            command = import_module("cellsvm_cli.analysis" if name in ANALYSES else f"cellsvm_cli.{name}")
            subparser.set_defaults(run=getattr(command, "run", None))  # or each action has its own
            command.add_arguments(subparser)
    arguments = parser.parse_args(words)
    try:
        arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141  # as if by SIGPIPE, which Windows lacks
    except Exception as error:
        if (failure := Failure.of(error)) is None:
            raise
        note(f"cellsvm {arguments.command}: {failure}")
        return failure.exit_code
    return 0

"""What the commands that give a table to a model share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from cellsvm_cli.files import source_of
from cellsvm_cli.flags import add_reading_flags, as_keywords, chosen
from cellsvm_cli.service import FILE_OR_SERVICE, add_url_flag, connect, is_served
from cellsvm_cli.terminal import add_json_flag, show
from cellsvm_schema.reading import ReadOptions


def add_model_and_table(parser: ArgumentParser, without_file: str = "") -> None:
    parser.usage = f"%(prog)s MODEL {'[FILE]' if without_file else 'FILE'} [--url URL] [options]"
    parser.add_argument(
        "model", metavar="MODEL", help="A model file; with --url, an id, name, name@version or name@alias."
    )
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        nargs="?" if without_file else None,
        help="A table, or - for standard input." + (without_file and f" Unset: {without_file}."),
    )
    add_url_flag(parser, FILE_OR_SERVICE)
    add_json_flag(parser)
    add_reading_flags(parser)


def analyse(
    arguments: Namespace, as_text: Callable[[Any], str], *wanted: BaseModel, others: Sequence[str] = ()
) -> None:
    """Prints the answer of the engine's function, or the SDK's method, that has the command's name."""
    options = chosen(arguments, ReadOptions)
    if is_served(arguments):
        with connect(arguments) as client:
            ask = getattr(client.model(arguments.model), arguments.command)
            found = ask(
                *others, arguments.file and source_of(arguments.file), **as_keywords(options, *wanted)
            )
    else:
        from cellsvm import analysis
        from cellsvm_cli.local import model_in, table_in

        models = list(map(model_in, [arguments.model, *others]))
        table = table_in(arguments.file, options, models[0])
        is_spread = arguments.command == "evaluate"  # which takes its options one by one
        ask = getattr(analysis, arguments.command)
        found = ask(*models, table, **as_keywords(*wanted)) if is_spread else ask(*models, table, *wanted)
    show(arguments, found.model_dump(mode="json", exclude_none=True), lambda: as_text(found))

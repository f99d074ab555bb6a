"""What the commands that give a table to a model share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from cellsvm_cli.files import source_of
from cellsvm_cli.flags import add_reading_flags, as_keywords, chosen
from cellsvm_cli.service import add_url_flag, connect
from cellsvm_cli.terminal import add_json_flag, show
from cellsvm_schema.analysis import EvaluateOptions, ExplainOptions
from cellsvm_schema.reading import ReadOptions


def add_model_and_table(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL FILE [--url URL] [options]"
    parser.add_argument(
        "model", metavar="MODEL", help="A model file; with --url, an id, name, name@version or name@alias."
    )
    parser.add_argument("file", type=Path, metavar="FILE", help="A table, or - for standard input.")
    add_url_flag(parser)
    add_json_flag(parser)
    add_reading_flags(parser)


def analyse(
    arguments: Namespace, wanted: EvaluateOptions | ExplainOptions, as_text: Callable[[Any], str]
) -> None:
    """Evaluates or explains, as the options' kind says, and prints the answer."""
    options = chosen(arguments, ReadOptions)
    found = (_in_service if arguments.url else _here)(arguments, options, wanted)
    show(arguments, found.model_dump(mode="json", exclude_none=True), lambda: as_text(found))


def _here(arguments: Namespace, options: ReadOptions, wanted: EvaluateOptions | ExplainOptions) -> BaseModel:
    from cellsvm.analysis import evaluate, explain
    from cellsvm_cli.local import model_in, table_in

    model = model_in(arguments.model)
    table = table_in(arguments.file, options, model)
    return (
        explain(model, table, wanted)
        if isinstance(wanted, ExplainOptions)
        else evaluate(model, table, wanted.coverage)
    )


def _in_service(
    arguments: Namespace, options: ReadOptions, wanted: EvaluateOptions | ExplainOptions
) -> BaseModel:
    with connect(arguments) as client:
        model, rows, query = (
            client.model(arguments.model),
            source_of(arguments.file),
            as_keywords(options, wanted),
        )
        return (
            model.explain(rows, **query)
            if isinstance(wanted, ExplainOptions)
            else model.evaluate(rows, **query)
        )

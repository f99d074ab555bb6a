"""`cellsvm predict`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import orjson

from cellsvm_cli.flags import add_flags, add_url_flag, given
from cellsvm_cli.predictions_csv import write_csv
from cellsvm_schema.reading import ReadOptions
from cellsvm_schema.resources import PredictOptions


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL FILE [--url URL] [options]"
    parser.add_argument(
        "model", metavar="MODEL", help="A model file; with --url, an id, name or name@version."
    )
    parser.add_argument("file", type=Path, metavar="FILE", help="A table, or - for standard input.")
    add_url_flag(parser)
    parser.add_argument("--json", action="store_true", help="Print the API's JSON rather than CSV.")
    add_flags(parser, PredictOptions, "outputs")
    add_flags(parser, ReadOptions, "reading options, found from the file unless given")


def run(arguments: Namespace) -> None:
    wanted = PredictOptions(**given(arguments, PredictOptions))
    options = ReadOptions(**given(arguments, ReadOptions))
    data = sys.stdin.buffer.read() if arguments.file == Path("-") else arguments.file.read_bytes()
    predict = _predict_in_service if arguments.url else _predict_here
    answer = predict(arguments, data, options, wanted)
    if arguments.json:
        sys.stdout.buffer.write(orjson.dumps(answer, option=orjson.OPT_APPEND_NEWLINE))
    else:
        write_csv(answer, sys.stdout)


def _predict_here(arguments: Namespace, data: bytes, options: ReadOptions, wanted: PredictOptions) -> Any:
    from cellsvm.model import Model
    from cellsvm.table import read_table
    from cellsvm_worker.compiling import announce_compiling

    announce_compiling()
    model = Model.from_bytes(Path(arguments.model).read_bytes())
    table = read_table(data, options, expected=[column.name for column in model.inputs])
    answer = model.predict(table, wanted.outputs, wanted.coverage).as_json()
    # Through JSON, so that numbers are spelt exactly as the service spells them.
    return orjson.loads(orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY))


def _predict_in_service(
    arguments: Namespace, data: bytes, options: ReadOptions, wanted: PredictOptions
) -> Any:
    from cellsvm_client import Client

    with Client(arguments.url) as client:
        answer = client.model(arguments.model).predict_with(
            wanted.outputs, data, coverage=wanted.coverage, **options.model_dump(exclude_unset=True)
        )
    return {key: value for key, value in answer if value is not None}

"""`cellsvm predict`."""

import sys
from argparse import ArgumentParser, Namespace
from typing import Any

import orjson

from cellsvm_cli.flags import add_flags, given
from cellsvm_cli.model_and_table import add_model_and_table, open_here, table_bytes
from cellsvm_cli.predictions_csv import write_csv
from cellsvm_schema.reading import ReadOptions
from cellsvm_schema.resources import PredictOptions


def add_arguments(parser: ArgumentParser) -> None:
    add_model_and_table(parser)
    parser.add_argument("--json", action="store_true", help="Print the API's JSON rather than CSV.")
    add_flags(parser, PredictOptions, "outputs")


def run(arguments: Namespace) -> None:
    wanted = PredictOptions(**given(arguments, PredictOptions))
    options = ReadOptions(**given(arguments, ReadOptions))
    data = table_bytes(arguments)
    predict = _predict_in_service if arguments.url else _predict_here
    answer = predict(arguments, data, options, wanted)
    if arguments.json:
        sys.stdout.buffer.write(orjson.dumps(answer, option=orjson.OPT_APPEND_NEWLINE))
    else:
        write_csv(answer, sys.stdout)


def _predict_here(arguments: Namespace, data: bytes, options: ReadOptions, wanted: PredictOptions) -> Any:
    model, table = open_here(arguments, data, options)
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

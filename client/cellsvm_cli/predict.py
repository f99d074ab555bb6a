"""`cellsvm predict`."""

import sys
from argparse import ArgumentParser, Namespace

from cellsvm_cli.flags import add_flags, given
from cellsvm_cli.model_and_table import add_model_and_table, open_here, table_bytes
from cellsvm_schema.reading import ReadOptions
from cellsvm_schema.resources import PredictOptions
from cellsvm_schema.serving import AnswerFormat


def add_arguments(parser: ArgumentParser) -> None:
    add_model_and_table(parser)
    parser.add_argument("--json", action="store_true", help="Print the API's JSON rather than CSV.")
    add_flags(parser, PredictOptions, "outputs")


def run(arguments: Namespace) -> None:
    wanted = PredictOptions(**given(arguments, PredictOptions))
    options = ReadOptions(**given(arguments, ReadOptions))
    format: AnswerFormat = "json" if arguments.json else "csv"
    predict = _predict_in_service if arguments.url else _predict_here
    answer = predict(arguments, table_bytes(arguments), options, wanted, format)
    sys.stdout.buffer.write(answer + b"\n" * arguments.json)


def _predict_here(
    arguments: Namespace, data: bytes, options: ReadOptions, wanted: PredictOptions, format: AnswerFormat
) -> bytes:
    from cellsvm.outputs.writers import prediction_bytes

    model, table = open_here(arguments, data, options)
    return prediction_bytes(model.predict(table, wanted.outputs, wanted.coverage), format)


def _predict_in_service(
    arguments: Namespace, data: bytes, options: ReadOptions, wanted: PredictOptions, format: AnswerFormat
) -> bytes:
    from cellsvm_client import Client

    with Client(arguments.url) as client:
        query = wanted.model_dump() | options.model_dump(exclude_unset=True)
        return client.model(arguments.model).predict_file(format, data, **query)

"""`cellsvm evaluate`."""

from argparse import ArgumentParser, Namespace

from cellsvm_cli.flags import add_flags, given
from cellsvm_cli.model_and_table import add_model_and_table, open_here, table_bytes
from cellsvm_schema.analysis import EvaluateOptions, Evaluation
from cellsvm_schema.reading import ReadOptions


def add_arguments(parser: ArgumentParser) -> None:
    add_model_and_table(parser)
    add_flags(parser, EvaluateOptions, "intervals and sets")


def run(arguments: Namespace) -> None:
    coverage = EvaluateOptions(**given(arguments, EvaluateOptions)).coverage
    options = ReadOptions(**given(arguments, ReadOptions))
    evaluate = _evaluate_in_service if arguments.url else _evaluate_here
    evaluation = evaluate(arguments, table_bytes(arguments), options, coverage)
    print(evaluation.model_dump_json(indent=2, exclude_none=True))


def _evaluate_here(arguments: Namespace, data: bytes, options: ReadOptions, coverage: float) -> Evaluation:
    from cellsvm.analysis import evaluate

    return evaluate(*open_here(arguments, data, options), coverage)


def _evaluate_in_service(
    arguments: Namespace, data: bytes, options: ReadOptions, coverage: float
) -> Evaluation:
    from cellsvm_client import Client

    with Client(arguments.url) as client:
        model = client.model(arguments.model)
        return model.evaluate(data, coverage=coverage, **options.model_dump(exclude_unset=True))

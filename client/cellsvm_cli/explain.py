"""`cellsvm explain`."""

from argparse import ArgumentParser, Namespace

from cellsvm_cli.files import source_of
from cellsvm_cli.flags import add_flags, as_keywords, chosen
from cellsvm_cli.model_and_table import add_model_and_table
from cellsvm_cli.service import connect
from cellsvm_cli.terminal import show
from cellsvm_schema.analysis import ExplainOptions
from cellsvm_schema.reading import ReadOptions


def add_arguments(parser: ArgumentParser) -> None:
    add_model_and_table(parser)
    add_flags(parser, ExplainOptions, "what to explain")


def run(arguments: Namespace) -> None:
    from cellsvm_cli.wording import explanation_text

    options, wanted = chosen(arguments, ReadOptions), chosen(arguments, ExplainOptions)
    if arguments.url:
        with connect(arguments) as client:
            found = client.model(arguments.model).explain(
                source_of(arguments.file), **as_keywords(options, wanted)
            )
    else:
        from cellsvm.analysis import explain
        from cellsvm_cli.local import model_in, table_in

        model = model_in(arguments.model)
        found = explain(model, table_in(arguments.file, options, model), wanted)
    show(arguments, found.model_dump(mode="json", exclude_none=True), lambda: explanation_text(found))

"""`cellsvm evaluate`, `compare`, `drift` and `explain`, which give a table to a model."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from pydantic import BaseModel

from cellsvm_cli.failure import BAD_USAGE, Failure
from cellsvm_cli.files import source_of
from cellsvm_cli.flags import add_flags, add_reading_flags, as_keywords, chosen
from cellsvm_cli.service import FILE_OR_SERVICE, add_url_flag, connect, is_served
from cellsvm_cli.terminal import add_json_flag, show
from cellsvm_schema.analysis import EvaluateOptions, ExplainOptions
from cellsvm_schema.lifecycle import CompareOptions
from cellsvm_schema.reading import ReadOptions

OPTIONS: dict[str, tuple[type[BaseModel], str]] = {  # and the title of their flags
    "evaluate": (EvaluateOptions, "intervals, sets and costs"),
    "compare": (CompareOptions, "what decides"),
    "explain": (ExplainOptions, "what to explain"),
}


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


def add_arguments(parser: ArgumentParser) -> None:
    command = parser.prog.split()[-1]
    add_model_and_table(parser, "the last day's traffic of a served model" if command == "drift" else "")
    if command == "compare":
        parser.add_argument("--with", dest="other", required=True, metavar="MODEL", help="The other model.")
    if command in OPTIONS:
        add_flags(parser, *OPTIONS[command])


def run(arguments: Namespace) -> None:
    """Prints the answer of the engine's function, or the SDK's method, that has the command's name."""
    from cellsvm_cli.wording import TEXT_OF_ANALYSIS

    command = arguments.command
    if not (arguments.file or is_served(arguments)):
        raise Failure("Only a served model has traffic. Give a table, or add --url.", BAD_USAGE)
    wanted = [chosen(arguments, OPTIONS[command][0])] if command in OPTIONS else []
    others = [arguments.other] if command == "compare" else []
    options = chosen(arguments, ReadOptions)
    if is_served(arguments):
        with connect(arguments) as client:
            ask = getattr(client.model(arguments.model), command)
            rows = arguments.file and source_of(arguments.file)
            found = ask(*others, rows, **as_keywords(options, *wanted))
    else:
        from cellsvm import analysis
        from cellsvm_cli.local import model_in

        models = list(map(model_in, [arguments.model, *others]))
        table, ask = models[0].encoder.read(source_of(arguments.file), options), getattr(analysis, command)
        is_spread = command == "evaluate"  # which takes its options one by one
        found = ask(*models, table, **as_keywords(*wanted)) if is_spread else ask(*models, table, *wanted)
    as_text = TEXT_OF_ANALYSIS[command]
    show(arguments, found.model_dump(mode="json", exclude_none=True), lambda: as_text(found))

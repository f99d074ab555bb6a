"""`cellsvm predict`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

from cellsvm_cli.analysis import add_model_and_table
from cellsvm_cli.failure import BAD_USAGE, Failure
from cellsvm_cli.files import add_output_flag, check_writable, source_of
from cellsvm_cli.flags import add_flags, as_keywords, chosen
from cellsvm_cli.service import cancelled_on_interrupt, connect, is_served, stored_dataset
from cellsvm_cli.terminal import standard_output
from cellsvm_schema.reading import ReadOptions
from cellsvm_schema.resources import PredictOptions
from cellsvm_schema.saving import replacing
from cellsvm_schema.serving import FORMAT_OF_SUFFIX, AnswerFormat

if TYPE_CHECKING:
    from cellsvm.outputs.prediction import Prediction

OUTPUT_HELP = "A .csv, .json, .parquet or .arrow file. Unset: print CSV."


def add_arguments(parser: ArgumentParser) -> None:
    add_model_and_table(parser)
    add_output_flag(parser, "FILE", OUTPUT_HELP)
    add_flags(parser, PredictOptions, "outputs")


@contextmanager
def output_of(arguments: Namespace, **inputs: Path | None) -> Iterator[tuple[IO[bytes], AnswerFormat]]:
    if (path := arguments.output) is None:
        with standard_output() as file:
            yield file, "json" if arguments.json else "csv"
            file.write(b"\n" * arguments.json)
        return
    check_writable(path, "-o", **inputs)
    if (format := "json" if arguments.json else FORMAT_OF_SUFFIX.get(path.suffix.lower())) is None:
        raise Failure(
            f"Predictions cannot be saved as {path.suffix}. Use .csv, .json, .parquet or .arrow.", BAD_USAGE
        )
    with replacing(path) as file:
        yield file, format


def run(arguments: Namespace) -> None:
    options = chosen(arguments, ReadOptions), chosen(arguments, PredictOptions)
    is_remote = is_served(arguments)
    model_file = None if is_remote else Path(arguments.model)
    with output_of(arguments, table=arguments.file, model=model_file) as output:
        (_predict_in_service if is_remote else _predict_here)(arguments, *options, *output)


def _predict_here(
    arguments: Namespace, options: ReadOptions, wanted: PredictOptions, file: IO[bytes], format: AnswerFormat
) -> None:
    from cellsvm.analysis.scoring import score
    from cellsvm.outputs.writers import write_predictions
    from cellsvm_cli.local import interruptible, model_in, rows_for
    from cellsvm_schema.progress import ROWS, on_terminal, progress_bar

    model = model_in(arguments.model)

    def predictions() -> Iterator["Prediction"]:
        done = 0
        for batch in rows.pieces():
            yield score(model, batch, wanted, None, done, control, "auto")
            advance(done := done + len(batch), "predicting")

    with (
        rows_for(model, arguments.file, options) as rows,
        progress_bar(on_terminal(), rows.count, ROWS) as advance,
        interruptible() as control,
    ):
        write_predictions(predictions(), format, file)


def _predict_in_service(
    arguments: Namespace, options: ReadOptions, wanted: PredictOptions, file: IO[bytes], format: AnswerFormat
) -> None:
    with connect(arguments) as client:
        model = client.model(arguments.model)
        if dataset := stored_dataset(client, arguments.file):
            with cancelled_on_interrupt(job := model.predict_job(dataset, **as_keywords(wanted))):
                job.save(file, format)
        else:
            model.predict_to(file, source_of(arguments.file), format, **as_keywords(options, wanted))

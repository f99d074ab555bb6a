"""`cellsvm train`."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cellsvm_cli.failure import BAD_USAGE, Failure, on_interrupt
from cellsvm_cli.files import STANDARD_INPUT, add_output_flag, check_writable, new_file, source_of
from cellsvm_cli.flags import add_flags, add_reading_flags, as_keywords, chosen
from cellsvm_cli.service import add_url_flag, cancelled_on_interrupt, connect, stored_dataset
from cellsvm_cli.terminal import add_json_flag, note, printable, sections, show
from cellsvm_schema.config import Config
from cellsvm_schema.names import is_id
from cellsvm_schema.reading import ReadOptions
from cellsvm_schema.roles import Roles

if TYPE_CHECKING:
    from cellsvm_client import Client, TrainingJob
    from cellsvm_schema.lifecycle import Origin
    from cellsvm_schema.report import Report

PRINTED_OF_REPORT = {"summary", "baselines", "importances", "columns", "warnings"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE --target COLUMN [-o MODEL_FILE] [--url URL] [options]"
    about_file = "A table, or - for standard input; with --url, also a data set's id."
    parser.add_argument("file", type=Path, metavar="FILE", help=about_file)
    about_output = "Where to save the model. Unset, without --url: a new file here, named after the table."
    add_output_flag(parser, "MODEL_FILE", about_output)
    parser.add_argument(
        "--report", type=Path, metavar="HTML_FILE", help="Also save the report, with its pictures."
    )
    add_json_flag(parser)
    add_url_flag(parser)
    parser.add_argument("--name", help="With --url: the name to serve the model under.")
    parser.add_argument(
        "--no-wait", action="store_true", help="With --url: print the job, and leave it running."
    )
    add_flags(parser, Roles, "column roles")
    add_reading_flags(parser)
    add_flags(parser, Config, "configuration")


def run(arguments: Namespace) -> None:
    if arguments.name or arguments.no_wait or is_id(str(arguments.file), "dataset"):  # a service's alone
        arguments.url = arguments.url or os.environ.get("CELLSVM_URL")
    if (arguments.name or arguments.no_wait) and not arguments.url:
        raise Failure(
            "--name and --no-wait need --url, or CELLSVM_URL. To name the model's file, use -o.", BAD_USAGE
        )
    if arguments.no_wait and (arguments.output or arguments.report):
        raise Failure("With --no-wait there is no model yet for -o or --report to save.", BAD_USAGE)
    options = chosen(arguments, ReadOptions), chosen(arguments, Roles), chosen(arguments, Config)
    if not (arguments.url or arguments.output):
        stem = Path(arguments.file.name.removesuffix(".gz")).stem
        arguments.output = new_file("model" if arguments.file == STANDARD_INPUT else stem, ".cellsvm")
    if arguments.output:
        check_writable(arguments.output, "-o", table=arguments.file)
    if arguments.report:
        check_writable(arguments.report, "--report", table=arguments.file, model=arguments.output)
    (_train_in_service if arguments.url else _train_here)(arguments, *options)


def _train_here(arguments: Namespace, options: ReadOptions, roles: Roles, config: Config) -> None:
    from cellsvm.table.content import sha256_of
    from cellsvm.table.metadata import joined
    from cellsvm.training import train
    from cellsvm_cli.local import batches_in, interruptible
    from cellsvm_schema.lifecycle import Origin, TrainingData
    from cellsvm_schema.progress import SHARE, on_terminal, progress_bar

    table = joined(list(batches_in(arguments.file, options)))
    with progress_bar(on_terminal(), 1, SHARE) as advance, interruptible(advance) as control:
        model = train(table, roles, config, control)
    is_on_disk = arguments.file != STANDARD_INPUT and arguments.file.is_file()
    about = (
        {"name": printable(arguments.file.name), "sha256": sha256_of(arguments.file)} if is_on_disk else {}
    )
    model = replace(model, origin=Origin.of([TrainingData(rows=len(table), **about)], roles, config))
    model.save(arguments.output)
    _finish(arguments, model.report, model.origin, arguments.output.stem, {})


def _train_in_service(arguments: Namespace, *option_sets: ReadOptions | Roles | Config) -> None:
    with connect(arguments) as client:
        follow(arguments, client, partial(client.train, name=arguments.name, **as_keywords(*option_sets)))


def follow(arguments: Namespace, client: "Client", start: Callable[[Any], "TrainingJob"]) -> None:
    """Starts a job on the file or data set that the arguments name, and prints what comes of it."""
    from cellsvm_cli.wording import job_text, ref_of

    job, is_interrupted = _submit(client, arguments.file, start)
    with cancelled_on_interrupt(job):
        if is_interrupted:
            raise KeyboardInterrupt
        if arguments.no_wait:
            show(arguments, job.info, lambda: job_text(job.info))
            return
        model = job.wait()
    if arguments.output:
        model.save(arguments.output)
    where = {"model": model.id, "name": model.info.name, "version": model.info.version}
    where["dataset"] = job.info.dataset
    _finish(arguments, model.report(), model.info.origin, ref_of(model.info), where)


def _submit(
    client: "Client", path: Path, start: Callable[[Any], "TrainingJob"]
) -> tuple["TrainingJob", bool]:
    """The job, and whether Ctrl-C came. Once the table is sent a job may exist, so its id is waited for."""
    from cellsvm_client.bodies import file_body

    dataset, is_interrupted = stored_dataset(client, path), False
    with file_body(b"" if dataset else source_of(path)) as body:
        file: Any = body.rewound()

        def stop() -> None:
            nonlocal is_interrupted
            if file.tell() != body.size:
                raise KeyboardInterrupt
            is_interrupted = True
            note("Cancelling as soon as the service names the job. Ctrl-C again leaves it running.")

        with on_interrupt(stop):
            return start(dataset or file), is_interrupted


def _finish(
    arguments: Namespace, report: "Report", origin: "Origin | None", title: str, where: dict[str, Any]
) -> None:
    from cellsvm_cli.report import save_report
    from cellsvm_cli.wording import findings_text, summary_text, warnings_text

    if arguments.report:
        save_report(report, title, arguments.report)
    files = {"file": arguments.output, "report": arguments.report}
    where |= {name: str(path) for name, path in files.items() if path}
    shown = report.model_dump(mode="json", include=PRINTED_OF_REPORT)
    texts = summary_text(report.summary, origin, where), findings_text(report), warnings_text(report.warnings)
    show(arguments, where | shown, lambda: sections(*texts))

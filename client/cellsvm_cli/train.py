"""`cellsvm train`."""

import itertools
import json
import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from cellsvm_cli.failure import BAD_USAGE, Failure
from cellsvm_cli.flags import add_flags, add_url_flag, given
from cellsvm_cli.progress_line import progress_line
from cellsvm_schema.config import Config
from cellsvm_schema.reading import ReadOptions
from cellsvm_schema.roles import Roles


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE --target COLUMN [-o MODEL_FILE] [--url URL] [options]"
    parser.add_argument("file", type=Path, metavar="FILE", help="A table: CSV, TSV or JSON, gzipped or not.")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="MODEL_FILE",
        help="Where to save the model. Unset, without --url: a new file here, named after the table.",
    )
    add_url_flag(parser)
    parser.add_argument("--name", help="With --url: the name to serve the model under.")
    add_flags(parser, Roles, "column roles")
    add_flags(parser, ReadOptions, "reading options, found from the file unless given")
    add_flags(parser, Config, "configuration")


def run(arguments: Namespace) -> None:
    if arguments.name and not arguments.url:
        raise Failure("--name needs --url. To name the model's file, use -o.", BAD_USAGE)
    config = Config(**given(arguments, Config))
    roles = Roles(**given(arguments, Roles))
    options = ReadOptions(**given(arguments, ReadOptions))
    arguments.file.stat()
    if arguments.output or not arguments.url:
        arguments.output = _writable(arguments.output or _new_file_for(arguments.file), arguments.file)
    train = _train_in_service if arguments.url else _train_here
    print(json.dumps(train(arguments, options, roles, config), indent=2, ensure_ascii=False))


def _train_here(arguments: Namespace, options: ReadOptions, roles: Roles, config: Config) -> dict[str, Any]:
    from cellsvm.control import Control
    from cellsvm.table import read_table
    from cellsvm.training import train

    with progress_line() as show:
        model = train(read_table(arguments.file, options), roles, config, Control(show))
    model.save(arguments.output)
    return {"file": str(arguments.output), "summary": model.report.summary.model_dump(mode="json")}


def _train_in_service(arguments: Namespace, *option_sets: ReadOptions | Roles | Config) -> dict[str, Any]:
    from cellsvm_client import Client

    options = {
        name: value for each in option_sets for name, value in each.model_dump(exclude_unset=True).items()
    }
    with Client(arguments.url) as client, progress_line() as show:
        job = client.train(arguments.file, name=arguments.name, **options)
        try:
            model = job.wait(on_progress=lambda now: show(now.progress, now.stage or now.status))
        except KeyboardInterrupt:
            job.cancel()
            raise
        result = {"model": model.id} | model.info.model_dump(
            mode="json", include={"name", "version", "summary"}
        )
        if arguments.output:
            model.save(arguments.output)
            result["file"] = str(arguments.output)
    return result


def _new_file_for(table: Path) -> Path:
    stem = Path(table.name.removesuffix(".gz")).stem
    paths = (Path(f"{stem}-{n}.cellsvm" if n > 1 else f"{stem}.cellsvm") for n in itertools.count(1))
    return next(path for path in paths if not path.exists())


def _writable(output: Path, table: Path) -> Path:
    """Checked first, so that a long training is not lost to a slip."""
    if output.exists() and output.samefile(table):
        raise Failure(f"{output} is the table itself. Choose another -o.", BAD_USAGE)
    if output.is_dir() or not (output.parent.is_dir() and os.access(output.parent, os.W_OK)):
        raise Failure(f"Cannot write the model to {output}. Give -o a file in a writable folder.", BAD_USAGE)
    return output

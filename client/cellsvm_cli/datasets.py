"""`cellsvm datasets`."""

from argparse import ArgumentParser, Namespace
from itertools import islice
from pathlib import Path

from cellsvm_cli.files import add_output_flag, check_writable, new_file, source_of
from cellsvm_cli.flags import add_reading_flags, as_keywords, chosen
from cellsvm_cli.service import actions_of, add_limit_flag, connect, is_local
from cellsvm_cli.terminal import printable, show, table
from cellsvm_cli.wording import table_text
from cellsvm_schema.reading import ReadOptions
from cellsvm_schema.resources import Dataset


def add_arguments(parser: ArgumentParser) -> None:
    add = actions_of(parser)
    add_limit_flag(add("list", list_all))
    (own := add("upload", upload)).add_argument(
        "file", type=Path, metavar="FILE", help="- for standard input."
    )
    own.add_argument("--name", help="Unset: the file's.")
    add_reading_flags(own)
    (own := add("download", download)).add_argument("dataset", metavar="ID")
    add_output_flag(own, "FILE", "Unset: a new file here.")
    (own := add("show", describe)).add_argument("dataset", metavar="ID|FILE")
    add_reading_flags(own)
    add("delete", delete).add_argument("datasets", nargs="+", metavar="ID")


def list_all(arguments: Namespace) -> None:
    """List the data sets, newest first."""
    with connect(arguments) as client:
        found = list(islice(client.datasets(), arguments.limit))
    rows = (
        (each.id, each.name, each.rows, len(each.columns), each.reading.format, each.created)
        for each in found
    )
    show(arguments, found, lambda: table(rows, "ID", "NAME", "ROWS", "COLUMNS", "FORMAT", "CREATED"))


def upload(arguments: Namespace) -> None:
    """Store a table, whose id `train` and `predict` then take."""
    options = as_keywords(chosen(arguments, ReadOptions))
    with connect(arguments) as client:
        _show(arguments, client.upload(source_of(arguments.file), name=arguments.name, **options))


def download(arguments: Namespace) -> None:
    """Save a data set's table, as Parquet."""
    with connect(arguments) as client:
        found = client.dataset(arguments.dataset)
        check_writable(path := arguments.output or new_file(found.id, ".parquet"), "-o")
        client.download_dataset(found.id, path)
    show(arguments, {"dataset": found.id, "file": str(path)}, lambda: printable(str(path)))


def describe(arguments: Namespace) -> None:
    """Say how a data set was read, or how a file would be, and what its columns hold."""
    if not is_local(arguments, arguments.dataset):
        with connect(arguments) as client:
            _show(arguments, client.dataset(arguments.dataset))
        return
    from cellsvm.table.describe import describe_batches
    from cellsvm_cli.local import batches_in

    found = describe_batches(batches_in(Path(arguments.dataset), chosen(arguments, ReadOptions)))
    show(arguments, found._asdict(), lambda: table_text({"rows": found.rows}, found.reading, found.columns))


def delete(arguments: Namespace) -> None:
    """Delete data sets. Their models stay."""
    with connect(arguments) as client:
        for dataset in arguments.datasets:
            client.delete_dataset(dataset)
    show(arguments, {"deleted": arguments.datasets}, lambda: "\n".join(arguments.datasets))


def _show(arguments: Namespace, dataset: Dataset) -> None:
    first = dataset.model_dump(exclude={"columns", "reading"})
    show(arguments, dataset, lambda: table_text(first, dataset.reading, dataset.columns))

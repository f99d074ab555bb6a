"""What the commands that talk to a service share."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from cellsvm_cli.terminal import add_json_flag, note
from cellsvm_schema.names import is_id

if TYPE_CHECKING:
    from cellsvm_client import Client, JobHandle
    from cellsvm_schema.resources import Dataset

Action = Callable[[Namespace], None]
FILE_OR_SERVICE = "a model file is used in this process, and any other model at CELLSVM_URL"


def add_url_flag(parser: ArgumentParser, otherwise: str = "work in this process") -> None:
    parser.add_argument(
        "--url", help=f"Use the service at this URL, with the key in CELLSVM_API_KEY. Unset: {otherwise}."
    )


def add_service_flags(parser: ArgumentParser) -> None:
    add_url_flag(parser, "CELLSVM_URL, or this machine's port 8000")
    add_json_flag(parser)


def actions_of(parser: ArgumentParser) -> Callable[[str, Action], ArgumentParser]:
    """Gives a function that adds an action, whose docstring is its help."""
    subparsers = parser.add_subparsers(required=True, metavar="ACTION")

    def add(name: str, action: Action) -> ArgumentParser:
        own = subparsers.add_parser(name, help=action.__doc__, description=action.__doc__, allow_abbrev=False)
        own.set_defaults(run=action)
        add_service_flags(own)
        return own

    return add


def add_limit_flag(parser: ArgumentParser) -> None:
    def count(text: str) -> int:
        if (number := int(text)) < 0:
            raise ValueError
        return number

    parser.add_argument("--limit", type=count, metavar="N", help="Only the newest N.")


def connect(arguments: Namespace) -> "Client":
    from cellsvm_client import Client

    return Client(arguments.url)


def is_local(arguments: Namespace, ref: str) -> bool:
    """For an argument that is either a file or something in a service, whose names have no dot or slash."""
    return not arguments.url and (Path(ref).is_file() or "." in ref or os.sep in ref or ref == "-")


def is_served(arguments: Namespace) -> bool:
    """For a command that works in this process, unless it is told of a service and its model is no file."""
    return bool(arguments.url or os.environ.get("CELLSVM_URL")) and not is_local(arguments, arguments.model)


def stored_dataset(client: "Client", file: Path) -> "Dataset | None":
    return client.dataset(str(file)) if is_id(str(file), "dataset") and not file.exists() else None


@contextmanager
def cancelled_on_interrupt(job: "JobHandle") -> Iterator[None]:
    from cellsvm_client import ClientError

    try:
        yield
    except KeyboardInterrupt:
        outcome = f"{job.id} may still be running. Try `cellsvm jobs cancel`."
        try:
            with suppress(ClientError):
                if job.refresh().status in ("queued", "running"):
                    job.cancel()
                outcome = f"{job.id}: {job.info.status}."
        finally:
            note(outcome)
        raise

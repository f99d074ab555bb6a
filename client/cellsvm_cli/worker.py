"""`cellsvm worker`."""

from argparse import ArgumentParser, Namespace

from cellsvm_cli.flags import add_flags, given
from cellsvm_cli.serve import require_unix
from cellsvm_worker.settings import WorkerSettings


def add_arguments(parser: ArgumentParser) -> None:
    add_flags(parser, WorkerSettings, "settings; CELLSVM_REDIS_URL and the store must be the service's own")


def run(arguments: Namespace) -> None:
    require_unix()
    from cellsvm_worker.worker import work

    work(WorkerSettings(**given(arguments, WorkerSettings)))

"""`cellsvm status`."""

from argparse import ArgumentParser, Namespace

from cellsvm_cli.failure import Failure
from cellsvm_cli.service import add_service_flags, connect
from cellsvm_cli.terminal import show, table


def add_arguments(parser: ArgumentParser) -> None:
    add_service_flags(parser)


def run(arguments: Namespace) -> None:
    with connect(arguments) as client:
        workers, is_ready = list(client.workers()), client.is_ready()
    rows = (
        (each.id, each.host, each.threads, [device.name for device in each.devices], each.job)
        for each in workers
    )
    headings = "WORKER", "HOST", "THREADS", "DEVICES", "JOB"
    show(arguments, {"ready": is_ready, "workers": workers}, lambda: table(rows, *headings))
    if not is_ready:
        raise Failure("The service answers, but could not run a job now.")

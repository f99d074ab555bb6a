"""`cellsvm jobs`."""

from argparse import ArgumentParser, Namespace
from itertools import islice

from cellsvm_cli.failure import Failure
from cellsvm_cli.files import add_output_flag
from cellsvm_cli.predict import OUTPUT_HELP, output_of
from cellsvm_cli.service import actions_of, add_limit_flag, connect
from cellsvm_cli.terminal import show, table
from cellsvm_cli.wording import job_text
from cellsvm_schema.resources import Job


def add_arguments(parser: ArgumentParser) -> None:
    add = actions_of(parser)
    add_limit_flag(add("list", list_all))
    for name, action in {"show": describe, "wait": wait, "result": result, "cancel": cancel}.items():
        (own := add(name, action)).add_argument("job", metavar="ID")
        if action in (wait, result):
            own.add_argument("--timeout", type=float, metavar="SECONDS", help="Then exit with code 4.")
        if action is result:
            add_output_flag(own, "FILE", OUTPUT_HELP)
    add("delete", delete).add_argument("jobs", nargs="+", metavar="ID")


def list_all(arguments: Namespace) -> None:
    """List the jobs, newest first."""
    with connect(arguments) as client:
        found = list(islice(client.jobs(), arguments.limit))
    rows = ((job.id, job.kind, _state(job), job.name, job.rows, job.created) for job in found)
    show(arguments, found, lambda: table(rows, "ID", "KIND", "STATUS", "NAME", "ROWS", "CREATED"))


def describe(arguments: Namespace) -> None:
    """Show a job as it is now."""
    with connect(arguments) as client:
        _show(arguments, client.job(arguments.job).info)


def wait(arguments: Namespace) -> None:
    """Follow a job until it ends, and fail unless it succeeds. Ctrl-C leaves it running."""
    with connect(arguments) as client:
        _show(arguments, client.job(arguments.job).join(arguments.timeout))


def result(arguments: Namespace) -> None:
    """Wait for a prediction job, and print or save its predictions."""
    from cellsvm_client import PredictionJob

    with output_of(arguments) as output, connect(arguments) as client:
        if not isinstance(job := client.job(arguments.job), PredictionJob):
            raise Failure(f"{job.id} trains, so its result is a model. See `cellsvm jobs show`.")
        job.save(*output, arguments.timeout)


def cancel(arguments: Namespace) -> None:
    """Cancel a job."""
    with connect(arguments) as client:
        (job := client.job(arguments.job)).cancel()
    _show(arguments, job.info)


def delete(arguments: Namespace) -> None:
    """Forget jobs that have ended. Their models and data sets stay."""
    with connect(arguments) as client:
        for job_id in arguments.jobs:
            client.delete_job(job_id)
    show(arguments, {"deleted": arguments.jobs}, lambda: "\n".join(arguments.jobs))


def _state(job: Job) -> str:
    return f"{job.progress:.0%}" if job.status == "running" else job.status


def _show(arguments: Namespace, job: Job) -> None:
    show(arguments, job, lambda: job_text(job))

"""Removes what killed processes left behind. A process that lives cleans up after itself."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from cellsvm_schema.names import is_id, model_id_of
from cellsvm_worker.errors import Damaged
from cellsvm_worker.memory import release_memory
from cellsvm_worker.periodic import every
from cellsvm_worker.scheduling.workspace import RESULTS, WORK, Workspace
from cellsvm_worker.state import State, keep_spares
from cellsvm_worker.storage.idempotency import sweep_keys

ABANDONED_AFTER = timedelta(hours=1)
WORK_SECONDS, ORPHAN_SECONDS = 5, 600


@contextmanager
def sweeping(state: State) -> Iterator[None]:
    with (
        every(WORK_SECONDS, lambda: sweep_work(state)),
        every(WORK_SECONDS, release_memory),
        every(ORPHAN_SECONDS, lambda: sweep_orphans(state)),
    ):
        yield


def sweep_work(state: State) -> None:
    """Cheap enough to do every few seconds."""
    state.store.sweep_drafts()
    # Listed first, since a job is open before it has a workspace.
    for job_id in set(state.store.list_subfolders(WORK)) - set(state.ledger.open_ids()):
        if is_id(job_id, "job"):
            state.dispatch.settle(job_id)
            Workspace(state.store, job_id).clear(with_results=False)


def sweep_orphans(state: State) -> None:
    """Lists most of the store."""
    sweep_keys(state.store)
    with_results = set(state.store.list_subfolders(RESULTS))
    open_requests = state.ledger.open_requests()
    needed = {each for request in open_requests.values() for each in request.needed_ids}
    state.models.sweep(ABANDONED_AFTER, needed | set(map(model_id_of, open_requests)))
    for job_id in with_results - set(open_requests):
        with suppress(Damaged):  # its record may yet be restored
            outcome = state.ledger.outcome(job_id)
            if not (outcome and outcome.status == "succeeded" and state.ledger.closed_request(job_id)):
                Workspace(state.store, job_id).clear(with_results=True)
    state.datasets.sweep(ABANDONED_AFTER, needed)
    keep_spares(state.store)

"""Everything that the API and the workers share, opened from the settings."""

from contextlib import suppress

from cellsvm_worker.errors import StoreError
from cellsvm_worker.monitoring.traffic import Traffic
from cellsvm_worker.scheduling.broker import Broker
from cellsvm_worker.scheduling.dispatch import Dispatch
from cellsvm_worker.scheduling.jobs import Jobs
from cellsvm_worker.scheduling.ledger import Ledger
from cellsvm_worker.settings import WorkerSettings
from cellsvm_worker.storage.datasets import Datasets
from cellsvm_worker.storage.models import Models
from cellsvm_worker.storage.names import Names
from cellsvm_worker.storage.store import Store


class State:
    def __init__(self, settings: WorkerSettings) -> None:
        self.broker = Broker(settings)
        self.traffic = Traffic(self.broker.redis)
        self.store = Store(settings)
        self.ledger = Ledger(self.store)
        self.datasets = Datasets(self.store)
        self.models = Models(self.store, self.ledger.origin_of)
        self.dispatch = Dispatch(self.store, self.ledger, self.broker, self.models)
        self.jobs = Jobs(
            self.store, self.ledger, self.broker, self.dispatch, self.datasets, self.models, settings
        )


def prepare(store: Store) -> None:
    """Before a service or a worker starts. Raises, with a plain message, if the store will not do."""
    Ledger(store).open_ids()
    store.require_conditional_writes()
    keep_spares(store)


def keep_spares(store: Store) -> None:
    with suppress(StoreError):  # the disk is full already, or can only be read
        Ledger(store).keep_spares()
        Names(store).keep_spares()

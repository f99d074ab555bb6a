"""Background chores that must outlast an outage of Redis or the store."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from redis import RedisError

from cellsvm_worker.errors import StoreError

log = logging.getLogger(__name__)


@contextmanager
def every(seconds: float, chore: Callable[[], object]) -> Iterator[None]:
    """Repeat `chore` on a thread for as long as the block runs."""
    stopped = threading.Event()

    def repeat() -> None:
        is_failing = False
        while not stopped.wait(seconds):
            try:
                chore()
                is_failing = False
            except (RedisError, StoreError) as error:
                if not is_failing:
                    log.warning("%s Trying again.", error)
                is_failing = True
            except Exception:
                if not is_failing:
                    log.exception("A chore met a bug. Trying again.")
                is_failing = True

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()

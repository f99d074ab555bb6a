"""`Idempotency-Key`: a key is bound to an id, and all that is stored under an id is created only once."""

import hashlib
from collections.abc import Callable
from datetime import timedelta

from pydantic import BaseModel

from cellsvm.errors import DataError
from cellsvm_schema.names import Kind, new_id
from cellsvm_worker.storage.store import Store

FOLDER = "idempotency-keys"
LIFETIME = timedelta(hours=24)


class Binding(BaseModel):
    id: str
    request: str  # its hash


class Ticket:
    """The id of what one request creates. With no key it is new; with one, every retry gets the same."""

    def __init__(self, store: Store, kind: Kind, key: str | None, request: Callable[[], bytes]) -> None:
        self._store, self._kind = store, kind
        self._key = key and f"{FOLDER}/{hashlib.sha256(key.encode()).hexdigest()}"
        self._request = hashlib.sha256(kind.encode() + request()).hexdigest() if key else ""

    def earlier(self) -> str | None:
        """The id that an earlier request with this key got. It may have died before creating anything."""
        if not self._key or (binding := self._store.read_record(self._key, Binding)) is None:
            return None
        if binding.request != self._request:
            raise DataError("This Idempotency-Key was already used for a different request. Send a new key.")
        return binding.id

    def claim(self) -> str:
        """Call this once the request is known to be good, so that a refused one leaves its key free."""
        fresh = new_id(self._kind)
        if not self._key or self._store.create_record(self._key, Binding(id=fresh, request=self._request)):
            return fresh
        return self.earlier() or self.claim()


def sweep_keys(store: Store) -> None:
    store.delete(*(f"{FOLDER}/{name}" for name in store.list_folder(FOLDER, LIFETIME)))

"""What data sets, jobs and models share: lookup by id, and lists in pages."""

from abc import ABC, abstractmethod
from typing import Generic

from cellsvm_schema.names import Kind, is_id
from cellsvm_schema.resources import Item, Page
from cellsvm_worker.errors import NotFound


class Catalogue(ABC, Generic[Item]):
    kind: Kind

    @abstractmethod
    def _ids(self) -> list[str]: ...

    @abstractmethod
    def _find(self, item_id: str) -> Item | None: ...

    def get(self, item_id: str) -> Item:
        # Only a well-formed id may become part of a key.
        item = self._find(item_id) if is_id(item_id, self.kind) else None
        if item is None:
            raise NotFound(f"There is no {self.kind} {item_id[:80]!r}.")
        return item

    def page(self, limit: int, after: str | None) -> Page[Item]:
        older = {found for found in self._ids() if is_id(found, self.kind) and (not after or found < after)}
        ids = sorted(older, reverse=True)[:limit]
        items = [item for item in map(self._find, ids) if item is not None]
        return Page(items=items, next=ids[-1] if len(older) > limit else None)

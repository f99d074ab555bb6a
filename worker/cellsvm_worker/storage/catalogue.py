"""What data sets, jobs and models share: lookup by id, and lists in pages."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Generic

from cellsvm_schema.names import Kind, is_id
from cellsvm_schema.resources import Item, Page
from cellsvm_worker.errors import Damaged, NotFound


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

    def page(self, limit: int | None, after: str | None) -> Page[Item]:
        older = {found for found in self._ids() if is_id(found, self.kind) and (not after or found < after)}
        return page_of(sorted(older, reverse=True), self._find, limit)


def page_of(keys: Iterable[str], find: Callable[[str], Item | None], limit: int | None = None) -> Page[Item]:
    """The first items that exist. One whose record is damaged is named, and does not stop the list."""
    items: list[Item] = []
    damaged: list[str] = []
    last = None
    for key in keys:
        try:
            if (item := find(key)) is None:
                continue
        except Damaged:
            item = None
        if len(items) + len(damaged) == limit:
            return Page(items=items, next=last, damaged=damaged)
        if item is None:
            damaged.append(key)
        else:
            items.append(item)
        last = key
    return Page(items=items, next=None, damaged=damaged)

"""The store: objects that are created once, whole and durably, and never updated."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TypeVar

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import LocalStore, from_url
from pydantic import BaseModel
from pydantic_core import from_json, to_json

from cellsvm_worker.errors import StoreError
from cellsvm_worker.settings import WorkerSettings

RECORD_FORMAT = 1
DRAFTS = "drafts"
DRAFT_LIFETIME = timedelta(hours=1)

Record = TypeVar("Record", bound=BaseModel)


class Store:
    def __init__(self, settings: WorkerSettings) -> None:
        with _as_store_error():
            if settings.store_url:
                self._objects = from_url(settings.store_url)
            else:
                folder = settings.data_dir / "store"
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._objects = LocalStore(folder)
        self._folder = self._objects.prefix if isinstance(self._objects, LocalStore) else None

    def create(self, key: str, data: bytes | memoryview) -> bool:
        """Store `data` unless the key is taken. Of several racing callers, exactly one gets True."""
        with _as_store_error():
            try:
                if self._folder:
                    self._create_synced(key, data)
                else:
                    self._objects.put(key, data, mode="create")
            except AlreadyExistsError:
                return False
        return True

    def read(self, key: str) -> bytes | None:
        with _as_store_error(), suppress(FileNotFoundError):
            return bytes(self._objects.get(key).bytes())
        return None

    def stream(self, key: str) -> Iterable[bytes]:
        with _as_store_error():
            return (bytes(chunk) for chunk in self._objects.get(key).stream())

    def move(self, source: str, target: str) -> None:
        """Does nothing if someone else has moved it already."""
        with _as_store_error(), suppress(FileNotFoundError):
            self._objects.rename(source, target)
            self._sync(target)

    def copy(self, source: str, target: str) -> None:
        """Does nothing if the target is taken or the source is gone. In a folder it takes no room."""
        with _as_store_error(), suppress(FileNotFoundError, AlreadyExistsError):
            self._objects.copy(source, target, overwrite=False)
            self._sync(target)

    def delete(self, *keys: str) -> None:
        for key in keys:
            with _as_store_error(), suppress(FileNotFoundError):
                self._objects.delete(key)
                self._sync(os.path.dirname(key))  # noqa: PTH120

    def list_folder(self, folder: str) -> list[str]:
        """The objects' names, in no order."""
        with _as_store_error():
            return [found["path"].rpartition("/")[2] for found in self._objects.list(folder).collect()]

    def list_subfolders(self, folder: str) -> list[str]:
        """Their names, in no order. One that has been emptied may be among them."""
        with _as_store_error():
            found = self._objects.list_with_delimiter(folder)["common_prefixes"]
        return [path.rpartition("/")[2] for path in found]

    def create_record(self, key: str, record: BaseModel) -> bool:
        # Defaults are left out, so that a record does not name options that it never used.
        fields = record.model_dump(mode="json", exclude_defaults=True)
        return self.create(key, to_json({"format": RECORD_FORMAT, "record": fields}))

    def read_record(self, key: str, kind: type[Record]) -> Record | None:
        if (data := self.read(key)) is None:
            return None
        try:
            stored = from_json(data)
            if stored["format"] != RECORD_FORMAT:
                raise StoreError(
                    f"The record {key} has format {stored['format']}, but this release reads format "
                    f"{RECORD_FORMAT}. Upgrade cellsvm."
                )
            return kind.model_validate(stored["record"])
        except (ValueError, KeyError, TypeError) as error:
            raise StoreError(
                f"The record {key} is damaged. Restore it from a backup, or remove it."
            ) from error

    def sweep_drafts(self) -> None:
        """Remove what killed processes left half written."""
        with _as_store_error():
            drafts = self._objects.list(DRAFTS).collect()
        oldest = datetime.now(UTC) - DRAFT_LIFETIME
        self.delete(*(draft["path"] for draft in drafts if draft["last_modified"] < oldest))

    def _create_synced(self, key: str, data: bytes | memoryview) -> None:
        # obstore never syncs, so a power cut could leave the key naming an empty file.
        draft = f"{DRAFTS}/{uuid.uuid4().hex}"
        try:
            self._objects.put(draft, data, use_multipart=False)
            self._sync(draft, with_folders=False)
            self._objects.copy(draft, key, overwrite=False)  # a hard link
            self._sync(key)
        finally:
            with suppress(FileNotFoundError):
                self._objects.delete(draft)

    def _sync(self, key: str, *, with_folders: bool = True) -> None:
        if self._folder:
            for path in [Path(key), *(Path(key).parents if with_folders else ())]:
                descriptor = os.open(self._folder / path, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)


@contextmanager
def _as_store_error() -> Iterator[None]:
    try:
        yield
    except (OSError, BaseError) as error:
        raise StoreError(f"The store cannot be used: {str(error).splitlines()[0]}") from error

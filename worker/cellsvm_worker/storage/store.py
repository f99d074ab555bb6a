"""The store, a folder or S3: objects that are created once, whole and durably, and never updated."""

import errno
import fcntl
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import LocalStore, S3Store
from pydantic import BaseModel
from pydantic_core import from_json, to_json

from cellsvm.core.lazy_records import Bytes, ByteSource, Span
from cellsvm_worker.errors import Damaged, NotFound, StartError, StoreError, StoreFull
from cellsvm_worker.monitoring.logs import redact
from cellsvm_worker.settings import WorkerSettings
from cellsvm_worker.storage.checksums import is_sealed, sealed

RECORD_FORMAT = 2  # format 1 has no checksum, and lacks only fields that have defaults
UPLOAD_BYTES = 2**25  # of one request to S3, which takes 10,000 of them for an object
UPLOADS_AT_ONCE, DOWNLOADS_AT_ONCE = 3, 16
GAP_BYTES = 2**17  # ranges nearer than this are read as one
RETRIES, RETRY_SECONDS = 4, 10
BACKOFF_SECONDS = 0.05  # before the first retry of a write that collided with another
STALL_SECONDS = 30  # that S3 may stay silent
TRANSFER_SECONDS = 3600  # that one request may take while its bytes keep coming
SMALL_UPLOAD_BYTES = 2**16
# obstore reads these from the environment only when it is given no options at all.
CLIENT_OPTIONS = (
    *("allow_http", "allow_invalid_certificates", "connect_timeout", "timeout", "http1_only", "http2_only"),
    *("proxy_url", "proxy_ca_certificate", "proxy_excludes", "pool_idle_timeout", "pool_max_idle_per_host"),
)

Record = TypeVar("Record", bound=BaseModel)
Item = TypeVar("Item")
Found = TypeVar("Found")
UNLOCKED_SECONDS = 10  # a draft is made a moment before it is locked


class Store:
    def __init__(self, settings: WorkerSettings) -> None:
        with as_store_error():
            self._objects = _connect(settings, STALL_SECONDS)
            # To obstore, the server is silent for as long as a body is being sent.
            self._uploads = _connect(settings, TRANSFER_SECONDS)
        self._folder = self._objects.prefix if isinstance(self._objects, LocalStore) else None
        self._drafts = (self._folder or settings.data_dir) / "drafts"
        self._synced_folders: set[Path] = set()

    def require_conditional_writes(self) -> None:
        """On a server that ignores `If-None-Match`, racing writers would overwrite each other."""
        with suppress(StoreError):  # what cannot be written to now can still be read
            if not self._folder and all(self.create("spares/probe", b"probe") for _ in range(2)):
                raise StartError(
                    "The S3 server at CELLSVM_STORE_URL ignores If-None-Match, so it could overwrite models' "
                    "versions. Use one that supports conditional writes, or a folder."
                )

    def make_folder(self, folder: str) -> None:
        if self._folder:
            with as_store_error():
                (self._folder / folder).mkdir(exist_ok=True)

    def create(self, key: str, data: Bytes | Iterable[Bytes], *, synced: bool = True) -> bool:
        """Store `data` unless the key is taken. Of several racing callers, exactly one gets True.

        On S3 that holds only up to UPLOAD_BYTES. Of larger objects, the last to be whole stays.
        What is not `synced` survives any process, but a power cut may lose it or damage it.
        """
        chunks = iter([data] if isinstance(data, bytes | memoryview) else data)
        if not self._folder:
            return self._upload(key, chunks)
        with self.draft() as draft:
            with draft.open("wb") as file:
                file.writelines(chunks)
            return self.create_from(key, draft) if synced else self._link(draft, key, synced=False)

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A local file for the length of the block, which `create_from` can store."""
        with as_store_error():
            self._drafts.mkdir(mode=0o700, parents=True, exist_ok=True)
            path = self._drafts / uuid.uuid4().hex
            with path.open("x+b") as held:  # on NFS, a shared lock needs a file that is open for reading
                try:
                    fcntl.flock(held, fcntl.LOCK_SH)  # so that a dead writer's draft is easy to tell
                    yield path
                finally:
                    path.unlink(missing_ok=True)

    def create_from(self, key: str, draft: Path) -> bool:
        with as_store_error(), draft.open("rb") as file:
            if not self._folder:
                return self._upload(key, iter(lambda: file.read(UPLOAD_BYTES), b""))
            os.fsync(file.fileno())  # obstore never syncs, so a power cut could leave an empty file
            return self._link(draft, key)

    def read(self, key: str) -> bytes | None:
        with as_store_error(), suppress(FileNotFoundError):
            return bytes(self._objects.get(key).bytes())
        return None

    def size(self, key: str) -> int | None:
        with as_store_error(), suppress(FileNotFoundError):
            return self._objects.head(key)["size"]
        return None

    def has(self, key: str) -> bool:
        return self.size(key) is not None

    def read_each(self, read: Callable[[Item], Found], items: Iterable[Item]) -> Iterator[Found]:
        """As `map`, but from S3 several at a time."""
        if self._folder:
            yield from map(read, items)
        else:
            with ThreadPoolExecutor(DOWNLOADS_AT_ONCE) as readers:
                yield from readers.map(read, items)

    def source(self, key: str, name: str, size: int | None = None) -> ByteSource:
        """An object to read in pieces. Errors call it `name`."""

        def size_now() -> int:
            if (size := self.size(key)) is None:
                raise NotFound(f"{name} is no longer in the store.")
            return size

        def damaged(reason: str) -> Damaged:
            return Damaged(f"{name} cannot be opened. {reason}")

        def read(spans: Sequence[Span]) -> list[Bytes]:
            starts, ends = zip(*spans, strict=True)
            try:
                with as_store_error():
                    found = self._objects.get_ranges(key, starts=starts, ends=ends, coalesce=GAP_BYTES)
            except StoreError:
                if size_now() < max(ends):
                    raise damaged("It is damaged: its end is missing.") from None
                raise
            return [memoryview(piece) for piece in found]

        size = size or size_now()
        return ByteSource(size, read, damaged, [(key, size)])

    def stream(self, key: str) -> Iterable[bytes]:
        with as_store_error():
            return (bytes(chunk) for chunk in self._objects.get(key).stream())

    def move(self, source: str, target: str) -> bool:
        """False if someone else has moved it already. On S3 it is in both places for a moment."""
        is_first = self.copy(source, target)
        self.delete(source)
        return is_first

    def copy(self, source: str, target: str) -> bool:
        """False if the target is taken or the source is gone. In a folder it takes no room."""
        if self._folder:
            with as_store_error(), suppress(FileNotFoundError):
                return self._link(self._folder / source, target)
        elif (data := self.read(source)) is not None:
            return self.create(target, data)
        return False

    def delete(self, *keys: str) -> None:
        for key in keys:
            with as_store_error(), suppress(FileNotFoundError):
                self._objects.delete(key)
                self._sync([Path(key).parent])

    def delete_unless(self, key: str, refuse_if_needed: Callable[[], None]) -> None:
        """A new user of the object looks for it after saying so. So either it sees none, or we see it."""
        refuse_if_needed()
        content = self.read(key)
        self.delete(key)
        try:
            refuse_if_needed()
        except BaseException:
            if content is not None:
                self.create(key, content)
            raise

    def delete_folder(self, folder: str) -> None:
        with as_store_error():
            if self._folder:
                shutil.rmtree(self._folder / folder, ignore_errors=True)
            else:
                for batch in self._objects.list(folder, chunk_size=1000):
                    self._objects.delete([found["path"] for found in batch])

    def list_folder(self, folder: str, older_than: timedelta | None = None) -> list[str]:
        """The objects' names, in no order."""
        with as_store_error():
            if self._folder and older_than is None:  # obstore would ask for each one's size and time
                with suppress(FileNotFoundError):
                    return os.listdir(f"{self._folder}/{folder}")  # noqa: PTH208
                return []
            listed = self._objects.list(folder).collect()
        if older_than is not None:
            listed = [found for found in listed if found["last_modified"] < datetime.now(UTC) - older_than]
        return [found["path"].rpartition("/")[2] for found in listed]

    def list_subfolders(self, folder: str) -> list[str]:
        with as_store_error():
            found = self._objects.list_with_delimiter(folder)["common_prefixes"]
        return [path.rpartition("/")[2] for path in found]

    def create_record(
        self, key: str, record: BaseModel, *, synced: bool = True, spare: str | None = None
    ) -> bool:
        """A full disk has room only for a link, which goes to the `spare` record that was written earlier."""
        # Defaults are left out, so that a record does not name options that it never used.
        fields = record.model_dump(mode="json", exclude_defaults=True)
        try:
            content = sealed(to_json({"format": RECORD_FORMAT, "record": fields}))
            return self.create(key, content, synced=synced)
        except StoreFull:
            if spare and self.has(spare):
                return self.copy(spare, key)
            raise

    def read_record(self, key: str, kind: type[Record]) -> Record | None:
        if (data := self.read(key)) is None:
            return None
        with suppress(ValueError, KeyError, TypeError):
            stored = from_json(data)
            if is_sealed(data) or (stored["format"] == 1 and len(stored) == 2):
                if stored["format"] > RECORD_FORMAT:
                    raise StoreError(
                        f"The record {key} has format {stored['format']}, but this release reads format "
                        f"{RECORD_FORMAT}. Upgrade cellsvm."
                    )
                return kind.model_validate(stored["record"])
        raise Damaged(f"The record {key} is damaged. Restore it from a backup, or delete what it describes.")

    def sweep_drafts(self) -> None:
        """Remove what killed processes left half written."""
        with as_store_error():
            for path in self._drafts.glob("*"):
                with suppress(BlockingIOError, FileNotFoundError), path.open("r+b") as file:
                    if path.stat().st_mtime < time.time() - UNLOCKED_SECONDS:
                        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        path.unlink()

    def _upload(self, key: str, chunks: Iterator[Bytes]) -> bool:
        first, size = [], 0
        while size <= UPLOAD_BYTES and (chunk := next(chunks, None)) is not None:
            first.append(chunk)
            size += len(chunk)
        if size <= UPLOAD_BYTES:
            return self._put_once(key, b"".join(first))
        if self.has(key):  # obstore has no conditional upload in parts
            return False
        with as_store_error():
            pieces = map(bytes, chain(first, chunks))
            self._uploads.put(key, pieces, chunk_size=UPLOAD_BYTES, max_concurrency=UPLOADS_AT_ONCE)
        return True

    def _put_once(self, key: str, content: bytes) -> bool:
        objects = self._objects if len(content) <= SMALL_UPLOAD_BYTES else self._uploads
        for attempt in range(RETRIES + 1):
            with as_store_error(), suppress(AlreadyExistsError):
                objects.put(key, content, mode="create", use_multipart=False)
                return True
            if self.has(key):  # obstore says the same of a 409, which means only that two requests met
                return False
            time.sleep(BACKOFF_SECONDS * 2**attempt)
        raise StoreError(f"The store cannot be used: it keeps reporting a conflict for {key}.")

    def _link(self, path: Path, key: str, *, synced: bool = True) -> bool:
        assert self._folder
        target, is_new = self._folder / key, False
        target.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            os.link(path, target)
            is_new = True
        if synced:  # by the loser of a race too, since it may acknowledge the object
            folders = Path(key).parents
            self._sync(folders[:1] if folders[0] in self._synced_folders else folders)
            if len(folders) == 2:  # a folder at the top is never removed, so its own entry needs one sync
                self._synced_folders.add(folders[0])
        return is_new

    def _sync(self, folders: Iterable[Path]) -> None:
        for folder in folders if self._folder else ():
            descriptor = os.open(f"{self._folder}/{folder}", os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def _connect(settings: WorkerSettings, stall_seconds: float) -> LocalStore | S3Store:
    url = settings.store_url or (settings.data_dir / "store").absolute().as_uri()
    if url.startswith("s3://"):
        options: Any = {"timeout": f"{TRANSFER_SECONDS}s", "read_timeout": f"{stall_seconds}s"}
        options |= {name: value for name in CLIENT_OPTIONS if (value := os.getenv(f"AWS_{name.upper()}"))}
        return S3Store.from_url(
            url,
            client_options=options,
            retry_config={"max_retries": RETRIES, "retry_timeout": timedelta(seconds=RETRY_SECONDS)},
        )
    if not url.startswith("file://"):
        raise StartError("CELLSVM_STORE_URL must be file:///a/folder or s3://bucket/prefix.")
    if not settings.store_url:
        (settings.data_dir / "store").mkdir(mode=0o700, parents=True, exist_ok=True)
    return LocalStore.from_url(url)


def is_lack_of_room(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def as_store_error() -> Iterator[None]:
    try:
        yield
    except (OSError, BaseError) as error:
        if is_lack_of_room(error):
            raise StoreFull(
                "The store's disk is full. Free some space, for example by deleting data sets or models, "
                "and try again."
            ) from error
        raise StoreError(f"The store cannot be used: {redact(str(error)).splitlines()[0]}") from error

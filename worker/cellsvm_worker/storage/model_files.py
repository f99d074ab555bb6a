"""A model's file in the store: one object, or a list of pieces that make up the file end to end.

A large job's tasks each store their cells as a piece, so that no single task has to copy them all.
"""

import secrets
from collections.abc import Iterable
from datetime import timedelta
from itertools import chain

from pydantic import BaseModel

from cellsvm.core.lazy_records import Bytes, ByteSource
from cellsvm.core.record_file import head_and_records
from cellsvm.model import Model
from cellsvm_worker.storage.store import Store

FILES, PIECES = "model-files", "model-pieces"


class _Pieces(BaseModel):
    objects: list[tuple[str, int]]  # keys and sizes


class ModelFile:
    def __init__(self, store: Store, model_id: str) -> None:
        self._store, self._name = store, f"The file of {model_id}"
        self._whole, self._list = f"{FILES}/{model_id}.cellsvm", f"{FILES}/{model_id}.pieces"
        self._folder = f"{PIECES}/{model_id}"

    def put_whole(self, chunks: Iterable[Bytes]) -> None:
        self._store.create(self._whole, chunks)

    def put_piece(self, chunks: Iterable[Bytes]) -> str:
        """Returns its key, which is new, since two attempts under a time limit can differ."""
        self._store.create(key := f"{self._folder}/{secrets.token_hex(8)}", chunks)
        return key

    def put_pieces(self, model: Model) -> None:
        """Cells that were read from this file's pieces stay in them."""
        head, lazy = head_and_records(model)
        objects = [*self.piece(self.put_piece(head)).objects]
        for records in lazy:
            objects += records.source.objects or self.piece(self.put_piece(records.chunks())).objects
        self._store.create_record(self._list, _Pieces(objects=objects))

    def piece(self, key: str, size: int | None = None) -> ByteSource:
        return self._store.source(key, self._name, size)

    def source(self) -> ByteSource:
        pieces = [self.piece(*each) for each in self._pieces()]
        return ByteSource.join(pieces, self._store.read_each) if pieces else self.piece(self._whole)

    def stream(self) -> Iterable[bytes]:
        first, *rest = (key for key, _ in self.source().objects)
        return chain(self._store.stream(first), chain.from_iterable(map(self._store.stream, rest)))

    def exists(self) -> bool:
        return self._store.has(self._whole) or self._store.has(self._list)

    def trim(self) -> None:
        """Remove the pieces of members that the model left out, and of attempts that came to nothing."""
        if used := dict(self._pieces()):
            keys = {f"{self._folder}/{name}" for name in self._store.list_folder(self._folder)}
            self._store.delete(*keys - used.keys())

    def delete(self) -> None:
        self._store.delete(self._whole, self._list)
        self._store.delete_folder(self._folder)

    def _pieces(self) -> list[tuple[str, int]]:
        pieces = self._store.read_record(self._list, _Pieces)
        return pieces.objects if pieces else []


def with_files(store: Store, age: timedelta, apart_from: set[str]) -> set[str]:
    """The ids of the other models that have a file or a piece older than `age`."""
    pieced = set(store.list_subfolders(PIECES)) - apart_from
    old = {name.partition(".")[0] for name in store.list_folder(FILES, age)} - apart_from
    return old | {model_id for model_id in pieced if store.list_folder(f"{PIECES}/{model_id}", age)}

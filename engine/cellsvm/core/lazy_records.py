"""Records packed end to end, each with its own checksum, so that one can be read without the rest."""

import threading
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, groupby
from pathlib import Path
from typing import Any, Generic, Self

import numpy as np
from cachetools import LRUCache
from pydantic import GetPydanticSchema
from pydantic_core import core_schema
from safetensors import SafetensorError

from cellsvm.core.arrays import Ints, Record, Tensors, pack, unpack
from cellsvm.errors import ModelFileError

BYTES_AT_ONCE = 1 << 25
DAMAGED = "The file is damaged: its checksum does not match."
UNREADABLE = (SafetensorError, ValueError, LookupError, TypeError, AttributeError, RecursionError)

Span = tuple[int, int]
Bytes = bytes | memoryview


@dataclass(frozen=True)
class ByteSource:
    """Bytes that are read as they are needed."""

    size: int
    read: Callable[[Sequence[Span]], Sequence[Bytes]]
    error: Callable[[str], Exception] = ModelFileError  # what to raise if they are not what they should be
    objects: Sequence[tuple[str, int]] = ()  # their keys and sizes, if it is whole objects of a store

    @classmethod
    def of(cls, content: bytes) -> Self:
        view = memoryview(content)
        return cls(len(content), lambda spans: [view[start:stop] for start, stop in spans])

    @classmethod
    def at(cls, path: Path) -> Self:
        def read(spans: Sequence[Span]) -> list[Bytes]:
            with path.open("rb") as file:
                return [file.read(stop - file.seek(start)) for start, stop in spans]

        return cls(path.stat().st_size, read)

    @classmethod
    def join(cls, pieces: Sequence["ByteSource"], read_each: Callable[..., Iterable[Any]] = map) -> Self:
        """No span that is read may lie across two pieces."""
        starts = [0, *accumulate(piece.size for piece in pieces)]

        def read_in(at: int, own: list[Span]) -> Sequence[Bytes]:
            return pieces[at].read([(start - starts[at], stop - starts[at]) for start, stop in own])

        def read(spans: Sequence[Span]) -> list[Bytes]:
            runs = groupby(spans, lambda span: bisect_right(starts, span[0]) - 1)
            by_piece = [(at, list(own)) for at, own in runs]
            return list(chain.from_iterable(read_each(lambda run: read_in(*run), by_piece)))

        objects = [each for piece in pieces for each in piece.objects]
        return cls(starts[-1], read, pieces[0].error, objects if all(own.objects for own in pieces) else ())

    def after(self, offset: int) -> "ByteSource":
        def read(spans: Sequence[Span]) -> Sequence[Bytes]:
            return self.read([(start + offset, stop + offset) for start, stop in spans])

        return ByteSource(self.size - offset, read, self.error)


class LazyRecords(Sequence[Record], Generic[Record]):
    """It keeps the records that were last used, up to `room` bytes as they are packed."""

    def __init__(
        self, kind: type[Record], sizes: Ints, checksums: Ints, source: ByteSource, room: int = 0
    ) -> None:
        self.kind, self.sizes, self.checksums, self.source, self.room = kind, sizes, checksums, source, room
        self._ends = np.cumsum(sizes)
        self._kept: LRUCache[int, tuple[Record, int]] = LRUCache(room, lambda kept: kept[1])
        self._lock = threading.Lock()

    @classmethod
    def of(cls, kind: type[Record], records: Iterable[Record]) -> "LazyRecords[Record]":
        return cls.of_packed(kind, [pack(record) for record in records])

    @classmethod
    def of_packed(cls, kind: type[Record], packed: Sequence[bytes]) -> "LazyRecords[Record]":
        sizes, checksums = (np.array(list(map(measure, packed)), np.int64) for measure in (len, zlib.crc32))
        return cls(kind, sizes, checksums, ByteSource.join([ByteSource.of(each) for each in packed or [b""]]))

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, position: int) -> Record:  # type: ignore[override]
        return self._fetch([range(len(self))[position]])[0]

    def __iter__(self) -> Iterator[Record]:
        return (record for run in self.runs(range(len(self))) for record in run)

    def runs(self, positions: Sequence[int]) -> Iterator[list[Record]]:
        """These records in order, as many at a time as one read should fetch."""
        return map(self._fetch, self._groups(positions))

    def between(self, start: int, stop: int, kind: type) -> "LazyRecords[Any]":
        """Some of the records, with their share of the room."""
        offset, size = int(self.sizes[:start].sum()), int(self.sizes[start:stop].sum())
        source, room = (
            replace(self.source.after(offset), size=size),
            self.room * size // (self.source.size or 1),
        )
        return LazyRecords(kind, self.sizes[start:stop], self.checksums[start:stop], source, room)

    def chunks(self) -> Iterator[Bytes]:
        """All the bytes, checked."""
        for group in self._groups(range(len(self))):
            yield from self._read(group)

    def _groups(self, positions: Sequence[int]) -> Iterator[list[int]]:
        loads = (np.cumsum(self.sizes[list(positions)]) // BYTES_AT_ONCE).tolist()
        for _, group in groupby(zip(loads, positions, strict=True), lambda pair: pair[0]):
            yield [position for _, position in group]

    def _fetch(self, positions: list[int]) -> list[Record]:
        with self._lock:
            found = {at: kept[0] for at in positions if (kept := self._kept.get(at))}
        missing = [at for at in positions if at not in found]
        for at, content in zip(missing, self._read(missing), strict=True):
            try:
                found[at] = unpack(self.kind, bytes(content))
            except UNREADABLE as error:
                raise self.source.error(f"The file is damaged: {error}") from None
            if len(content) <= self.room:
                with self._lock:
                    self._kept[at] = found[at], len(content)
        return [found[at] for at in positions]

    def _read(self, positions: list[int]) -> Sequence[Bytes]:
        if not positions:
            return []
        ends = self._ends[positions]
        contents = self.source.read(
            list(zip((ends - self.sizes[positions]).tolist(), ends.tolist(), strict=True))
        )
        if list(map(zlib.crc32, contents)) != self.checksums[positions].tolist():
            raise self.source.error(DAMAGED)
        return contents


def runs_of(records: Sequence[Record], positions: Sequence[int]) -> Iterable[list[Record]]:
    return (
        records.runs(positions) if isinstance(records, LazyRecords) else [[records[at] for at in positions]]
    )


def join_records(pieces: Sequence[Sequence[Record]]) -> Sequence[Record]:
    """What is still in a file stays there."""
    stored = [piece for piece in pieces if isinstance(piece, LazyRecords)]
    return (
        join_lazily(stored)
        if len(stored) == len(pieces)
        else [record for piece in pieces for record in piece]
    )


def join_lazily(stored: Sequence[LazyRecords[Record]]) -> LazyRecords[Record]:
    return LazyRecords(
        stored[0].kind,
        np.concatenate([piece.sizes for piece in stored]),
        np.concatenate([piece.checksums for piece in stored]),
        ByteSource.join([piece.source for piece in stored]),
    )


class LazyTensors(Tensors):
    """The tensors of a record whose `lazy` fields are kept apart from them, one after another."""

    written: list[LazyRecords[Any]]
    take: Callable[[type, int], Sequence[Any]]  # in reading: the next so many records


def lazy(kind: type) -> GetPydanticSchema:
    """Marks a sequence of which a file's JSON holds only the length. `pack` keeps it in line."""

    def write(records: Sequence[Any], in_line: Any, info: Any) -> Any:
        if not isinstance(info.context, LazyTensors):
            return in_line(list(records))
        info.context.written.append(
            records if isinstance(records, LazyRecords) else LazyRecords.of(kind, records)
        )
        return len(records)

    def read(stored: Any, info: Any) -> Any:
        if isinstance(stored, int) != isinstance(info.context, LazyTensors):
            raise ValueError("its cells are not where they belong")
        return info.context.take(kind, stored) if isinstance(stored, int) else stored

    def schema(_: Any, handler: Any) -> core_schema.CoreSchema:
        as_list = core_schema.list_schema(handler.generate_schema(kind))
        either = core_schema.union_schema([core_schema.int_schema(ge=0), as_list], mode="left_to_right")
        serialization = core_schema.wrap_serializer_function_ser_schema(write, schema=as_list, info_arg=True)
        return core_schema.with_info_after_validator_function(read, either, serialization=serialization)

    return GetPydanticSchema(schema)

"""A data set's Parquet, read a row group at a time."""

import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cellsvm.core.control import Control
from cellsvm.core.lazy_records import Bytes, ByteSource, Span
from cellsvm.table import with_reading
from cellsvm.table.joining import Joining
from cellsvm.table.sparse import is_sparse
from cellsvm_schema.reading import Reading


class StoredTable:
    def __init__(self, source: ByteSource, reading: Reading, control: Control | None = None) -> None:
        self._source, self._reading, self._control = source, reading, control or Control()
        self._held = _Held(source)
        with self._checked():
            self._file = pq.ParquetFile(self._held, page_checksum_verification=True, pre_buffer=False)
        groups = map(self._file.metadata.row_group, range(self._file.num_row_groups))
        self._starts = [0, *accumulate(group.num_rows for group in groups)]
        self.rows = self._starts[-1]
        self.head = with_reading(self._file.schema_arrow.empty_table(), reading)
        self.names: list[str] = self.head.column_names
        self.is_sparse = any(map(is_sparse, self._file.schema_arrow.types))
        self.file_bytes = source.size

    def batches(self, span: Span | None = None, only: Collection[int] | None = None) -> Iterator[pa.Table]:
        """The rows in `span`. With `only`, the columns at other positions are left empty."""
        first, last = span or (0, self.rows)
        only = None if self._reading.kept_empty_rows else only  # it takes every column to tell them
        for group, (start, stop) in enumerate(pairwise(self._starts)):
            if start < last and first < stop:
                self._control.check()
                skipped = max(first - start, 0)
                yield self._read_group(group, stop - start, only).slice(skipped, last - start - skipped)

    def read(self, span: Span | None = None) -> pa.Table:
        batches = list(self.batches(span)) or [self.head]
        return with_reading(pa.concat_tables(batches), self._reading)

    def spans(self, count: int) -> list[Span]:
        """About `count` equal spans of rows. Where that is possible, no row group is read for two."""
        cuts, starts = np.linspace(0, self.rows, count + 1).astype(np.int64), np.array(self._starts)
        if count < len(starts):
            cuts = starts[np.searchsorted((starts[1:] + starts[:-1]) / 2, cuts)]
        return list(pairwise(np.unique(cuts).tolist()))

    def _read_group(self, group: int, rows: int, only: Collection[int] | None) -> pa.Table:
        with self._checked():
            if only is None:
                self._held.hold(_bytes_of(self._file.metadata.row_group(group)))
                table = self._file.read_row_group(group, use_threads=False)
                self._held.hold(None)
            else:
                some = self._file.read_row_group(group, [self.names[at] for at in only], use_threads=False)
                empty = pa.nulls(rows)
                columns = [some[name] if at in only else empty for at, name in enumerate(self.names)]
                table = pa.Table.from_arrays(columns, self.names)
        return with_reading(table, self._reading)

    @contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowInvalid, OSError) as error:
            raise self._source.error("It is damaged. Upload it again.") from error


class JoinedTable(StoredTable):
    """Several stored tables end to end, as a model that is retrained reads them. No row is copied."""

    def __init__(
        self, parts: Sequence[StoredTable], layout: list[str], optional: Collection[str], trained: Reading
    ) -> None:
        self._joining = Joining(layout, optional, trained, [part.head for part in parts])
        self._parts, self._reading, self._control = parts, self._joining.reading, parts[0]._control
        self._groups = [
            (at, group) for at, part in enumerate(parts) for group in range(len(part._starts) - 1)
        ]
        self._starts = [0, *accumulate(size for part in parts for size in np.diff(part._starts).tolist())]
        self.rows, self.names, self.head = self._starts[-1], layout, self._joining.schema.empty_table()
        self.is_sparse, self.file_bytes = parts[0].is_sparse, sum(part.file_bytes for part in parts)
        if len(parts) > 1 and not self.is_sparse:
            self._joining.learn_spellings(next(self.batches()))

    def _read_group(self, group: int, rows: int, only: Collection[int] | None) -> pa.Table:
        at, own = self._groups[group]
        places = list(self._joining.places[at].values())
        wanted = None if only is None else [place for each in only if (place := places[each]) is not None]
        return self._joining.conformed(at, self._parts[at]._read_group(own, rows, wanted))


def _bytes_of(group: pq.RowGroupMetaData) -> Span:
    first, last = group.column(0), group.column(group.num_columns - 1)
    start, last_start = (chunk.dictionary_page_offset or chunk.data_page_offset for chunk in (first, last))
    return start, last_start + last.total_compressed_size


class _Held(io.RawIOBase):
    """A source as a file. It can hold one span, so that a row group costs only one request."""

    def __init__(self, source: ByteSource) -> None:
        self._source, self._position = source, 0
        self.hold(None)

    def hold(self, span: Span | None) -> None:
        self._start, self._bytes = (span[0], self._source.read([span])[0]) if span else (0, b"")

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._source.size)[whence]
        return self._position

    def read(self, size: int = -1) -> Bytes:
        start = self._position
        stop = self._position = min(start + size, self._source.size)
        if start >= stop:
            return b""
        if self._start <= start and stop <= self._start + len(self._bytes):
            return memoryview(self._bytes)[start - self._start : stop - self._start]
        return self._source.read([(start, stop)])[0]

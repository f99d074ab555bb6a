"""A file's batches, each with the reading that only its last rows may show."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from tempfile import TemporaryFile

import pyarrow as pa


@contextmanager
def settled(batches: Iterator[pa.Table]) -> Iterator[tuple[int, Iterator[pa.Table]]]:
    """The number of rows, and the batches, which wait on disk if there are several."""
    first = next(batches)
    if (second := next(batches, None)) is None:
        yield len(first), iter([first])
        return
    with TemporaryFile(prefix="cellsvm-") as file:
        rows = 0
        with pa.ipc.new_stream(file, first.schema) as writer:
            for last in chain([first, second], batches):
                writer.write_table(last.combine_chunks())
                rows += len(last)
        file.seek(0)
        reading = last.schema.metadata
        yield rows, (pa.table(batch).replace_schema_metadata(reading) for batch in pa.ipc.open_stream(file))

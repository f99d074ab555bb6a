"""The cells of delimited text, as written. A row that does not fit is refused, never dropped."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv as arrow_csv

from cellsvm.errors import DataError, LimitError
from cellsvm.table.content import Content, line_blocks, opened, opened_for_arrow, part_of, size_of
from cellsvm.table.header import HEAD_ROWS
from cellsvm.table.limits import MAX_LINE_BYTES, ReadLimits
from cellsvm.table.names import positional_names
from cellsvm.table.spelling import shown

_MOST_HEAD_LINES = 2**16
_COLUMNS_A_BLOCK, _MOST_BLOCKS = 256, 4
_LAST_BYTES = 2**10


class Line(NamedTuple):
    cells: list[str]
    start: int  # in bytes
    end: int
    empty_above: int  # rows, since the start of the file


def first_lines(content: Content, delimiter: str, limits: ReadLimits) -> list[Line]:
    """The first rows that are not empty."""
    head: list[Line] = []
    start = empty = lines_read = 0
    with opened(content) as file:
        lines = islice(iter(partial(file.readline, MAX_LINE_BYTES), b""), _MOST_HEAD_LINES)
        rows = csv.reader((line.decode(errors="replace") for line in lines), delimiter=delimiter)
        try:
            for row in rows:
                limits.check_shape(0, len(row))
                if file.tell() - start >= MAX_LINE_BYTES:
                    raise _long_row_error()
                cells = [cell.strip() for cell in row]
                if any(cells):
                    head.append(Line(cells, start, file.tell(), empty))
                    if len(head) == HEAD_ROWS:
                        break
                else:
                    empty += 1
                start, lines_read = file.tell(), rows.line_num
        except csv.Error as error:
            raise DataError(
                f"Line {lines_read + 1} cannot be read ({error}). Look for a quote that is not closed."
            ) from None
    if not head:
        raise DataError("The file has no rows: every cell is empty. Send a table with data in it.")
    return head


@dataclass
class Body:
    """The rows from byte `start` on. They can be walked more than once."""

    content: Content
    start: int
    width: int
    delimiter: str
    keeps_empty_lines: bool  # as rows of empty cells
    blank_lines: int = 0  # too short to be rows, and skipped

    def __iter__(self) -> Iterator[pa.Table]:
        schema = pa.schema(dict.fromkeys(positional_names(self.width), pa.string()))
        self.blank_lines, rows, table = 0, 0, None
        for batch in self._batches(schema) if self.start < size_of(self.content) else ():
            if len(batch):
                rows += len(batch)
                yield (table := pa.Table.from_batches([batch]))
        if table is None:
            yield schema.empty_table()
        elif "\n" in table[-1][-1].as_py() and not self._ends_with_a_quote():
            raise DataError(f"Row {rows} opens a quote that is never closed. Close it, or remove it.")

    def _batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        misfits: list[arrow_csv.InvalidRow] = []

        def skip_if_blank(row: arrow_csv.InvalidRow) -> str:
            if row.text.replace(self.delimiter, "").strip():
                misfits.append(row)
                return "error"
            self.blank_lines += 1
            return "skip"

        # Each batch has a cost for each column. Arrow reads up to 32 blocks ahead.
        block_bytes = MAX_LINE_BYTES * min(self.width // _COLUMNS_A_BLOCK + 1, _MOST_BLOCKS)
        file = opened_for_arrow(self.content)
        file.seek(self.start)
        try:
            yield from arrow_csv.open_csv(
                file,
                # With threads, the row that is reported need not be the first that does not fit.
                arrow_csv.ReadOptions(column_names=schema.names, block_size=block_bytes, use_threads=False),
                arrow_csv.ParseOptions(
                    delimiter=self.delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=not self.keeps_empty_lines,
                    invalid_row_handler=skip_if_blank,
                ),
                arrow_csv.ConvertOptions(column_types=schema, check_utf8=False),
            )
        except pa.ArrowInvalid:
            raise self._misfit_error(misfits[0]) if misfits else _long_row_error() from None

    def _ends_with_a_quote(self) -> bool:
        end = part_of(self.content, max(size_of(self.content) - _LAST_BYTES, 0), _LAST_BYTES)
        return end.rstrip().endswith(b'"')

    def _misfit_error(self, row: arrow_csv.InvalidRow) -> DataError:
        return DataError(
            f"Line {self._line_of(row.text)} has {row.actual_columns} cells, but the table has "
            f"{row.expected_columns} columns: {shown(row.text)}. Correct or remove the line, quote cells "
            f"that hold {self.delimiter!r}, or set delimiter."
        )

    def _line_of(self, text: str) -> int:
        wanted, line, skipped = b"\n%s\n" % text.partition("\n")[0].encode(), 1, self.start
        for block in line_blocks(self.content):
            if (at := (b"\n" + block + b"\n").find(wanted, max(skipped, 0))) >= 0:
                return line + block.count(b"\n", 0, at)
            line, skipped = line + block.count(b"\n"), skipped - len(block)
        return line


def _long_row_error() -> LimitError:
    return LimitError(f"A row is over {MAX_LINE_BYTES:,} bytes long. Look for a quote that is not closed.")

"""The cells of delimited text, as written. A row that does not fit is refused, never dropped."""

import csv
import io
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv as arrow_csv

from cellsvm.errors import DataError, LimitError
from cellsvm.table.columns import may_hold
from cellsvm.table.content import Content, line_blocks, opened, opened_for_arrow, size_of
from cellsvm.table.header import HEAD_ROWS
from cellsvm.table.limits import MAX_LINE_BYTES, ReadLimits
from cellsvm.table.names import positional_names
from cellsvm.table.spelling import shown

_MOST_HEAD_LINES = 2**16
_COLUMNS_A_BLOCK, _MOST_BLOCKS = 256, 4


class Line(NamedTuple):
    cells: list[str]
    start: int  # in bytes
    end: int
    empty_above: int  # rows, since the start of the file


def first_lines(content: Content, delimiter: str, limits: ReadLimits) -> list[Line]:
    """The first rows that are not empty."""
    head: list[Line] = []
    empty = lines_read = 0
    with opened(content) as file:
        start = file.seek(len(BOM_UTF8) if file.read(len(BOM_UTF8)) == BOM_UTF8 else 0)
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
        self.blank_lines, rows = 0, 0
        may_join_lines = any(b'"' in block for block in line_blocks(self.content, self.start))
        for batch in self._batches(schema, may_join_lines) if self.start < size_of(self.content) else ():
            table = pa.Table.from_batches([batch])
            if may_join_lines and any(may_hold(column, b"\n") for column in table.itercolumns()):
                self._refuse_stray_quotes()
                may_join_lines = False
            rows += len(table)
            yield table
        if not rows:
            yield schema.empty_table()

    def _batches(self, schema: pa.Schema, has_quotes: bool) -> Iterator[pa.RecordBatch]:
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
                    newlines_in_values=has_quotes,
                    ignore_empty_lines=not self.keeps_empty_lines,
                    invalid_row_handler=skip_if_blank,
                ),
                arrow_csv.ConvertOptions(column_types=schema, check_utf8=False),
            )
        except pa.ArrowInvalid:
            raise self._misfit_error(misfits[0]) if misfits else _long_row_error() from None

    def _refuse_stray_quotes(self) -> None:
        """Arrow lets a quote that is never closed swallow the rows up to the next one."""
        with io.TextIOWrapper(opened(self.content), "utf-8-sig") as file:
            rows, line = csv.reader(file, delimiter=self.delimiter, strict=True), 0
            while True:
                try:
                    if next(rows, None) is None:
                        return
                except csv.Error as error:
                    if rows.line_num > line + 1 or "end of data" in str(error):
                        raise DataError(
                            f"Line {line + 1} opens a quote that is never closed ({error}, in line "
                            f"{rows.line_num}). Close it, or remove it."
                        ) from None
                line = rows.line_num

    def _misfit_error(self, row: arrow_csv.InvalidRow) -> DataError:
        return DataError(
            f"Line {self._line_of(row.text)} has {row.actual_columns} cells, but the table has "
            f"{row.expected_columns} columns: {shown(row.text)}. Give each row every cell, even an empty "
            f"last one; quote cells that hold {self.delimiter!r}; or set delimiter."
        )

    def _line_of(self, text: str) -> int:
        first_line = re.escape(text.partition("\n")[0].rstrip("\r").encode())
        wanted = re.compile(rb"^(?:%s)?%s\r?$" % (BOM_UTF8, first_line), re.MULTILINE)
        line, skipped = 1, self.start
        for block in line_blocks(self.content):
            if match := wanted.search(block, max(skipped, 0)):
                return line + block.count(b"\n", 0, match.start())
            line, skipped = line + block.count(b"\n"), skipped - len(block)
        return line


def _long_row_error() -> LimitError:
    return LimitError(f"A row is over {MAX_LINE_BYTES:,} bytes long. Look for a quote that is not closed.")

"""What separates the cells of a text table, and which mark it uses for decimals."""

import math
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cellsvm.errors import DataError
from cellsvm.table.columns import may_hold
from cellsvm.table.content import Content, ReadRequest, first_text, line_blocks, spooled
from cellsvm.table.dates import is_date
from cellsvm.table.header import HEAD_ROWS, is_value
from cellsvm.table.kinds import MOSTLY
from cellsvm.table.names import name_key
from cellsvm.table.spelling import number_of, shown
from cellsvm_schema.reading import DecimalMark

_DELIMITERS = [",", ";", "\t", "|"]
_SAMPLE_BYTES = 2**12
_LONGEST_SAMPLE = 2**16
_LINES_JUDGED = 5
_EXCEL_HINT = re.compile(rb'"?sep=([,;\t|])"?\n')
_SPACED_CELL = re.compile(rb'(?:"[^"]*+"|\S)++')
_ROWS_JUDGED = 24
_MARKED_NUMBER = r"^[^\pL]*[.,]\d[^\pL]*([eE][-+]?\d+\s*)?$"
_EITHER_WAY = r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$"
_WAY_OUT = "Set decimal to '.' or ','."


def find_delimiter(content: Content, request: ReadRequest) -> str:
    start = first_text(content, _LONGEST_SAMPLE).strip(b"\n ")
    if hint := _EXCEL_HINT.match(start):
        return hint[1].decode()
    if fitting := _fitting_the_model(start, request):
        return fitting
    from clevercsv import Detector  # slow to import

    # CleverCSV's time grows with the square of a cell's length.
    sample = start[: start.find(b"\n", _SAMPLE_BYTES, 2 * _SAMPLE_BYTES) + 1 or 2 * _SAMPLE_BYTES]
    dialect = Detector().detect(sample.decode(errors="ignore"), delimiters=_DELIMITERS)
    found = str(dialect.delimiter or "") if dialect else ""
    lines = [line for line in start.split(b"\n", HEAD_ROWS)[:HEAD_ROWS] if line.strip()]
    if len(start) > _LONGEST_SAMPLE // 2:
        lines = lines[:-1] or lines  # it may be cut
    if (not found or (found == "\t" and _tabs_are_padding(lines))) and _has_spaced_columns(lines):
        return " "
    return found or ","


def _fitting_the_model(start: bytes, request: ReadRequest) -> str | None:
    """The delimiter under which an early line holds the model's names, or the rows hold its inputs."""
    expected, trained = request.expected, request.trained and request.trained.delimiter
    if not expected:
        return None
    lines = [line.decode(errors="ignore") for line in start.split(b"\n", _LINES_JUDGED)[:_LINES_JUDGED]]
    is_one_name = len(expected) == 1 and name_key(lines[0].strip('"')) == name_key(expected[0])
    if is_one_name or (len(expected) == 1 and trained == ";" and number_of(lines[0], ",") is not None):
        return ";"  # so that 1,5 is one cell
    for mark in _DELIMITERS:
        if len(set(expected).intersection(cell.strip(' "') for cell in lines[0].split(mark))) > 1:
            return mark
    row = next(filter(None, reversed(lines)), "")  # the first may be a title
    present = [mark for mark in _DELIMITERS if mark in row]
    counts = range(len(expected) - 1, len(expected) + 2)  # with room for a target, and a closing mark
    for mark in present:
        if (present == [mark] or mark == trained != ",") and row.count(mark) in counts:
            return mark
    return " " if trained == " " and not present and len(expected) > 1 else None


def _has_spaced_columns(lines: list[bytes]) -> bool:
    """Blanks also stand within the cells of a single column, so it takes numbers to tell."""
    rows = [_SPACED_CELL.findall(line) for line in lines]
    if not rows or len(rows[-1]) < 2:
        return False
    are_numbers = [number_of(cell.decode(errors="ignore"), ".") is not None for cell in rows[-1]]
    # Two lines may be titles, once there are rows enough to show the table's width.
    regular = sum(len(row) == len(rows[-1]) for row in rows)
    is_regular = regular == len(rows) or (len(rows[-1]) > 2 and regular >= max(len(rows) - 2, 3))
    last = lines[-1].decode(errors="ignore")
    return all(are_numbers) or (any(are_numbers) and is_regular and not is_date(last))


def _tabs_are_padding(lines: list[bytes]) -> bool:
    """In a table that was aligned by hand, tabs are doubled here and there, or mixed with spaces."""
    if len({line.count(b"\t") for line in lines}) > 1:
        return len({len(_SPACED_CELL.findall(line)) for line in lines}) == 1
    cells = lines[-1].decode(errors="ignore").split("\t")
    return any(
        len(cell.split()) > 2 and not is_value(cell) and all(map(is_value, cell.split())) for cell in cells
    )


def without_stray_blanks(content: Content, delimiter: str, scratch: ExitStack) -> Content:
    """Remove the blanks that would split cells wrongly: runs of them, or those before an opening quote."""
    mark = delimiter.encode()
    if mark == b" ":
        return spooled(map(_with_single_blanks, line_blocks(content)), scratch)
    if any(b'"' in block and _has_blank_before_quote(block, mark) for block in line_blocks(content)):
        return spooled(_without_blanks_before_quotes(content, mark), scratch)
    return content


def _has_blank_before_quote(block: bytes, mark: bytes) -> bool:
    codes = np.frombuffer(block, np.uint8)  # NumPy is several times quicker than bytes.find here
    return bool(((codes[1:] == ord('"')) & (codes[:-1] == ord(" "))).any()) and mark + b' "' in block


def _with_single_blanks(block: bytes) -> bytes:
    block = block.removeprefix(BOM_UTF8)
    cells = _SPACED_CELL.findall if b'"' in block else bytes.split
    return b"\n".join(b" ".join(cells(line)) for line in block.split(b"\n"))


def _without_blanks_before_quotes(content: Content, mark: bytes) -> Iterator[bytes]:
    open_quotes = 0
    for block in line_blocks(content):
        block = b'"' * open_quotes + block
        yield re.sub(rb'("[^"]*+"?)|(?<=%s) ++(?=")' % re.escape(mark), rb"\1", block)[open_quotes:]
        open_quotes = block.count(b'"') % 2


class DecimalFinder:
    """Looks at a file's batches until a cell shows the mark."""

    def __init__(self, delimiter: str, request: ReadRequest) -> None:
        given, trained = request.options.decimal, request.trained
        self.delimiter = delimiter
        self.proofs: dict[DecimalMark, str] = {given: ""} if given else {}
        self.doubt: str | None = None
        self.has_marked_commas = False
        # Spreadsheets write semicolons where the comma is the decimal mark, and commas where it is not.
        self.doubtful = {";": ".,", ",": ""}.get(delimiter, ",")
        self.habit: DecimalMark | None = None
        if trained and trained.decimal_is_known and trained.delimiter == delimiter:
            self.habit = trained.decimal
            self.doubtful = ".,"
        elif trained and trained.decimal == ",":
            self.doubtful += ","

    @property
    def so_far(self) -> DecimalMark:
        return next(iter(self.proofs), self.habit or ".")

    def add(self, table: pa.Table) -> None:
        if self.proofs:
            return
        columns = dict(zip(table.column_names, table.columns, strict=True))
        with_commas = {name: column for name, column in columns.items() if may_hold(column, b",")}
        for name, column in with_commas.items():
            self._judge(name, column)
        if self.delimiter != "," or self.so_far == ",":  # between commas, points need no proof
            for name, column in columns.items():
                if "." not in self.proofs and name not in with_commas and may_hold(column, b"."):
                    self._judge(name, column)
        if len(self.proofs) == 2:
            raise DataError(
                f"The file has both decimal points ({self.proofs['.']}) and decimal commas "
                f"({self.proofs[',']}). {_WAY_OUT} Cells with the other mark are then text."
            )

    def settle(self) -> DecimalMark:
        # Whatever the model is used to, commas between cells and points within them may be a clean file.
        may_be_clean = self.delimiter == "," == self.habit and not self.has_marked_commas
        if self.doubt and not self.proofs and (self.habit is None or may_be_clean):
            raise DataError(
                f"{self.doubt}, and no other cell shows which mark is the decimal one. {_WAY_OUT}"
            )
        return self.so_far

    def _judge(self, name: str, column: pa.ChunkedArray) -> None:
        first = column[:_ROWS_JUDGED].to_pylist()
        numbers = sum(number_of(text, ".") is not None or number_of(text, ",") is not None for text in first)
        if numbers < MOSTLY * len(first):
            return
        if not self._note(name, first) and len(column) > len(first):
            self._note(name, list(_telling_cells(column)))

    def _note(self, name: str, texts: list[str]) -> bool:
        """Whether any of the texts is a proof."""
        has_proof = False
        for text in texts:
            with_point, with_comma = number_of(text, "."), number_of(text, ",")
            self.has_marked_commas |= "," in text and with_comma is not None
            if (with_point is None) != (with_comma is None):
                has_proof = True
                mark: DecimalMark = "," if with_point is None else "."
                self.proofs.setdefault(mark, f"{shown(text)} in column {shown(name)}")
            elif (
                not self.doubt
                and with_point
                and with_comma
                and not math.isnan(with_point)
                and any(mark in text for mark in self.doubtful)
            ):
                self.doubt = (
                    f"{shown(text)} in column {shown(name)} could be {with_point:g} or {with_comma:g}"
                )
        return has_proof


def _telling_cells(column: pa.ChunkedArray) -> Iterator[str]:
    marked = column.filter(pc.match_substring_regex(column, _MARKED_NUMBER))
    goes_either_way = pc.match_substring_regex(marked, _EITHER_WAY)
    for is_picked in (goes_either_way, pc.invert(goes_either_way)):
        yield from marked.filter(is_picked)[:_ROWS_JUDGED].to_pylist()

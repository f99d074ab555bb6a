"""What separates the cells of a text table."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np

from cellsvm.table.content import Content, ReadRequest, first_text, line_blocks, spooled
from cellsvm.table.dates import is_date
from cellsvm.table.header import HEAD_ROWS, is_value
from cellsvm.table.names import name_key
from cellsvm.table.spelling import number_of

_DELIMITERS = [",", ";", "\t", "|"]
_SAMPLE_BYTES = 2**12
_LONGEST_SAMPLE = 2**16
_LINES_JUDGED = 5
_EXCEL_HINT = re.compile(rb'"?sep=([,;\t|])"?\n')
_SPACED_CELL = re.compile(rb'(?:"[^"]*+"|\S)++')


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
    return all(are_numbers) or (
        any(are_numbers) and is_regular and not is_date(lines[-1].decode(errors="ignore"))
    )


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

"""What separates the cells of a text table."""

import re
from collections.abc import Iterator
from contextlib import ExitStack

from cellsvm.table.content import Content, line_blocks, part_of, spooled
from cellsvm.table.dates import is_date
from cellsvm.table.names import name_key
from cellsvm.table.request import ReadRequest
from cellsvm.table.spelling import number_of

_DELIMITERS = [",", ";", "\t", "|"]
_SAMPLE_BYTES = 2**12
_LONGEST_SAMPLE = 2**16
_LINES_JUDGED = 5
_EXCEL_HINT = re.compile(rb'"?sep=([,;\t|])"?\n')
_SPACED_CELL = re.compile(rb'(?:"[^"]*+"|\S)++')


def find_delimiter(content: Content, request: ReadRequest) -> str:
    start = part_of(content, 0, _LONGEST_SAMPLE).strip(b"\n ")
    if hint := _EXCEL_HINT.match(start):
        return hint[1].decode()
    if fitting := _fitting_the_model(start, request):
        return fitting
    from clevercsv import Detector  # slow to import

    sample = start[: start.find(b"\n", _SAMPLE_BYTES) + 1 or None].decode(errors="ignore")
    dialect = Detector().detect(sample, delimiters=_DELIMITERS)
    if dialect is not None and dialect.delimiter:
        return str(dialect.delimiter)
    return " " if _has_spaced_columns(sample.strip()) else ","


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
    for mark in present:
        is_likely = present == [mark] or mark == trained != ","
        if (
            is_likely and len(expected) - 1 <= row.count(mark) <= len(expected) + 1
        ):  # a target; a closing mark
            return mark
    return None


def _has_spaced_columns(sample: str) -> bool:
    """Blanks also stand within the cells of a single column, so it takes numbers to tell."""
    first_row, last_row = sample.partition("\n")[0], sample.rpartition("\n")[2]
    are_numbers = [number_of(cell, ".") is not None for cell in last_row.split()]
    is_regular = len(first_row.split()) == len(are_numbers) and not is_date(last_row)
    return len(are_numbers) > 1 and (all(are_numbers) or (any(are_numbers) and is_regular))


def without_stray_blanks(content: Content, delimiter: str, scratch: ExitStack) -> Content:
    """Remove the blanks that would split cells wrongly: runs of them, or those before an opening quote."""
    mark = delimiter.encode()
    if mark == b" ":
        return spooled(map(_with_single_blanks, line_blocks(content)), scratch)
    if any(b'"' in block and mark + b' "' in block for block in line_blocks(content)):
        return spooled(_without_blanks_before_quotes(content, mark), scratch)
    return content


def _with_single_blanks(block: bytes) -> bytes:
    cells = _SPACED_CELL.findall if b'"' in block else bytes.split
    return b"\n".join(b" ".join(cells(line)) for line in block.split(b"\n"))


def _without_blanks_before_quotes(content: Content, mark: bytes) -> Iterator[bytes]:
    open_quotes = 0
    for block in line_blocks(content):
        block = b'"' * open_quotes + block
        yield re.sub(rb'("[^"]*+"?)|(?<=%s) ++(?=")' % re.escape(mark), rb"\1", block)[open_quotes:]
        open_quotes = block.count(b'"') % 2

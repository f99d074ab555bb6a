"""What separates the cells of a text table."""

import re

from cellsvm.table.dates import is_date
from cellsvm.table.spelling import number_of

_DELIMITERS = [",", ";", "\t", "|"]
_SAMPLE_BYTES = 2**12
_LONGEST_SAMPLE = 2**16
_EXCEL_HINT = re.compile(rb'"?sep=([,;\t|])"?\n')
_QUOTED = rb'("[^"]*+")'


def find_delimiter(content: bytes) -> str:
    from clevercsv import Detector  # slow to import, and only files need it

    if hint := _EXCEL_HINT.match(content):
        return hint[1].decode()
    content = content[:_LONGEST_SAMPLE].strip(b"\n ")
    sample = content[: content.find(b"\n", _SAMPLE_BYTES) + 1 or None].decode(errors="ignore")
    dialect = Detector().detect(sample, delimiters=_DELIMITERS)
    if dialect is not None and dialect.delimiter:
        return str(dialect.delimiter)
    return " " if _has_spaced_columns(sample.strip()) else ","


def _has_spaced_columns(sample: str) -> bool:
    """Blanks also stand within the cells of a single column, so it takes numbers to tell."""
    first_row, last_row = sample.partition("\n")[0], sample.rpartition("\n")[2]
    are_numbers = [number_of(cell, ".") is not None for cell in last_row.split()]
    is_regular = len(first_row.split()) == len(are_numbers) and not is_date(last_row)
    return len(are_numbers) > 1 and (all(are_numbers) or (any(are_numbers) and is_regular))


def without_stray_blanks(content: bytes, delimiter: str) -> bytes:
    """Remove the blanks that would split cells wrongly: runs of them, or those before an opening quote."""
    mark = delimiter.encode()
    if mark == b" ":
        content = re.sub(_QUOTED + rb"|[ \t]{2,}|\t", lambda match: match[1] or b" ", content)
        return b"\n".join(line.strip() for line in content.split(b"\n"))
    if b'"' in content and mark + b' "' in content:
        return re.sub(_QUOTED + rb'|(?<=%s) ++(?=")' % re.escape(mark), rb"\1", content)
    return content

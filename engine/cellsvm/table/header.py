"""Where a table starts among a file's first rows, and whether it starts with names."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from cellsvm.errors import DataError
from cellsvm.table.dates import is_date
from cellsvm.table.kinds import MOSTLY
from cellsvm.table.names import listed, name_key
from cellsvm.table.spelling import GAPS_AMONG_NUMBERS, fold, number_of

HEAD_ROWS = 60
_COLUMNS_JUDGED = 50  # from each end of a wide table
_CELLS_JUDGED = 10
_SHORTEST_RUN = 3
_MOST_TITLES = 30
UNIT = re.compile(
    r"-|[(\[].*[)\]]|.{0,8}[%°$€£¥/].{0,8}|[kcmμn]?(?:m[23]?|g|s|l|w|wh|v|hz)|[hkm]?pa|h|min|in|ft|lbs?|oz|ppm"
    r"|(?:year|month|week|day|hour|minute|second|unit)s?|count|pcs|percent|usd|eur|gbp|chf"
)

Row = Sequence[str]


def usual_width(rows: Sequence[Row]) -> int:
    counts = Counter(len(row) for row in rows if any(row))
    return max(counts, key=lambda width: (counts[width] * (width > 1), width), default=0)


def count_titles(rows: Sequence[Row], header: bool | None, expected: Sequence[str] | None) -> int:
    """How many of these rows, none of them empty, stand above the table."""
    width = usual_width(rows)
    known = set(map(name_key, expected or ()))
    if header is not False and (titles := _rows_above_names(rows, width, known)) is not None:
        return titles
    titles = 0
    while (
        titles < len(rows) - 1
        and _may_be_title(rows[titles], width)
        and name_key(rows[titles][0]) not in known
    ):
        titles += 1
    # A title that is padded to the table's width could be a row of data with gaps, unless names follow it,
    # or its words stand above numbers.
    padded = next((at for at in range(titles) if len(rows[at]) == width), None)
    if padded is None or (header is not False and has_header(rows[titles:], expected)):
        return titles
    return titles if _words_above_values(rows[padded], rows[titles:]) else padded


def _rows_above_names(rows: Sequence[Row], width: int, known: set[str]) -> int | None:
    """The model's names, or the first full row if it is all words above numbers, cannot be below data."""
    for at, row in enumerate(rows[:_MOST_TITLES]):
        if len(row) < width or width == 1 or _is_a_detail(row):
            continue
        if len(known) > 1 and 2 * len(known.intersection(map(name_key, row))) > len(known):
            return at
        if all(row[1:width]):
            if not at or any(map(is_value, filter(None, row))):
                return None
            words = _words_above_values(row, rows[at + 1 :])
            if _is_a_detail(rows[at - 1]):
                return at if words else None
            units = sum(bool(UNIT.fullmatch(fold(cell))) for cell in row)
            return at if words > 1 and 3 * units < width else None
    return None


def _is_a_detail(row: Row) -> bool:
    """Such as `Exported:,1 May`."""
    return row[0].endswith(":") and not any(row[2:])


def _words_above_values(row: Row, below: Sequence[Row]) -> int:
    return sum(
        holds_values([fold(other[at]) for other in below if at < len(other)])
        for at, cell in enumerate(row[:_COLUMNS_JUDGED])
        if not is_value(cell)
    )


def has_header(rows: Sequence[Row], expected: Sequence[str] | None) -> bool:
    first = [fold(cell) for cell in rows[0]]
    known = set(map(name_key, expected or ()))
    names_found = known.intersection(map(name_key, first))
    if known and names_found == known:
        return True
    words_found = [name for name in names_found if not is_value(name)]
    if known and 2 * len(words_found) >= len(known):
        return True
    judged = [at for at in range(len(first)) if min(at, len(first) - at) <= _COLUMNS_JUDGED]
    others = [row for row in rows[1:] if row != rows[0]] or rows[1:]  # joined files repeat their header
    columns = [(first[at], [fold(row[at]) for row in others if at < len(row)]) for at in judged]
    above_values = [top for top, below in columns if top not in GAPS_AMONG_NUMBERS and holds_values(below)]
    words = sum(not is_value(top) for top in above_values)
    is_numbered = not known and len(rows) > 1 and _counts_up(first) and not _counts_up(rows[1])
    if words and (2 * words >= len(above_values) or is_numbered):
        return True
    if is_numbered or (words and not known):
        raise DataError(
            f"The first row, {listed(rows[0])}, could be the columns' names or data. "
            "Set header=true if it names them, or header=false."
        )
    if above_values or (len(rows) == 1 and any(map(is_value, filter(None, first)))):
        return False
    return bool(words_found) if known else not any(top in below for top, below in columns if top)


def _may_be_title(row: Row, width: int) -> bool:
    filled = [cell for cell in row if cell]
    if width == 1 or all(map(is_value, filled[0].split())):
        return False
    if row[0].startswith("#") and len(row) != width:
        return True
    if len(filled) == 1:
        return len(row) != 2 or bool(row[0])  # ",x" heads an index and one column
    return 2 * len(filled) <= width and bool(row[0]) and (len(row) != width or not any(row[len(filled) :]))


def is_value(cell: str) -> bool:
    return number_of(cell, ".") is not None or number_of(cell, ",") is not None or is_date(cell)


def holds_values(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell not in GAPS_AMONG_NUMBERS][:_CELLS_JUDGED]
    return bool(filled) and sum(map(is_value, filled)) >= MOSTLY * len(filled)


def _counts_up(row: Row) -> bool:
    """Whether the row's numbers are like 0, 1, 2 or 2019, 2020, 2021."""
    values = [cell for cell in row if cell and is_value(cell)]
    return (
        len(values) >= _SHORTEST_RUN
        and all(cell.isdecimal() and len(cell) <= len("2024") for cell in values)
        and all(int(right) == int(left) + 1 for left, right in pairwise(values))
    )

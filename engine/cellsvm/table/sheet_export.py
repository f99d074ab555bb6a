"""A program that prints a workbook's sheet as CSV, under a line of JSON that lists the candidates.

It runs in a process of its own, with capped memory: calamine allocates the whole rectangle between a
sheet's farthest cells, and aborts if it cannot. To start quickly, it imports nothing of the package.
"""

import csv
import json
import sys
from contextlib import suppress
from datetime import timedelta
from itertools import dropwhile

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

_LARGEST_EXACT_WHOLE = 2**53


def export(path: str, asked: str, decimal: str) -> None:
    with open(path, "rb") as file:  # noqa: PTH123
        book = CalamineWorkbook.from_filelike(file)
    sheets = _candidates(book, asked)
    print(json.dumps({"candidates": [sheet.name for sheet in sheets], "all": book.sheet_names}))
    if len(sheets) == 1:
        writer, width = csv.writer(sys.stdout, lineterminator="\n"), sheets[0].width
        rows = sheets[0].iter_rows(preserve_errors=True)
        texts = ([_text(cell, decimal) for cell in row[-width:]] for row in rows)
        writer.writerows(dropwhile(lambda cells: not any(cells), texts))


def _candidates(book: CalamineWorkbook, asked: str) -> list[CalamineSheet]:
    """The sheet that was asked for; or those that are not empty, and not mere notes beside a table."""
    names = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet
        and (_key(sheet.name) == _key(asked) if asked else sheet.visible == SheetVisibleEnum.Visible)
    ]
    sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    filled = [sheet for sheet in sheets if sheet.height]
    return [sheet for sheet in filled if min(sheet.height, sheet.width) > 1] or filled


def _key(name: str) -> str:
    return name.strip().casefold()


def _text(cell: object, decimal: str) -> str:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):
        if cell.is_integer() and abs(cell) <= _LARGEST_EXACT_WHOLE:
            return str(int(cell))
        return repr(cell).replace(".", decimal)
    if isinstance(cell, bool):
        return str(cell).lower()
    return (cell.value if isinstance(cell, CellError) else str(cell)).replace("\r", "").replace("\0", "")


if __name__ == "__main__":
    memory = int(sys.argv[1])
    with suppress(ImportError, ValueError, OSError):  # Windows lacks it; macOS or a lower hard limit refuses
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    try:
        export(*sys.argv[2:])
    except CalamineError as error:
        sys.exit(str(error))

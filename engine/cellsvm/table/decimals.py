"""Which mark a file uses for decimals."""

import pyarrow as pa
import pyarrow.compute as pc

from cellsvm.errors import DataError
from cellsvm.table.kinds import MOSTLY
from cellsvm.table.spelling import number_of, shown
from cellsvm_schema.reading import DecimalMark

_TEXTS_JUDGED = 200
_WAY_OUT = "Set decimal to '.' or ','."


def find_decimal(table: pa.Table, delimiter: str) -> DecimalMark:
    proofs: dict[DecimalMark, str] = {}
    doubt = None
    for name, column in zip(table.column_names, table.columns, strict=True):
        for text, with_point, with_comma in _marked_numbers(column):
            where = f"{shown(text)} in column {shown(name)}"
            if with_point is None or with_comma is None:
                proofs.setdefault("," if with_point is None else ".", where)
            elif with_point != with_comma and _is_in_doubt(text, delimiter):
                doubt = doubt or f"{where} could be {with_point:g} or {with_comma:g}"
    if len(proofs) == 2:
        raise DataError(
            f"The file has both decimal points ({proofs['.']}) and decimal commas ({proofs[',']}). "
            f"{_WAY_OUT} Cells with the other mark are then text."
        )
    if doubt and not proofs:
        raise DataError(f"{doubt}, and no other cell shows which mark is the decimal one. {_WAY_OUT}")
    return next(iter(proofs), ".")


def _is_in_doubt(text: str, delimiter: str) -> bool:
    """Spreadsheets write semicolons where the comma is the decimal mark, and commas where it is not."""
    return delimiter == ";" or (delimiter != "," and "," in text)


def _marked_numbers(column: pa.ChunkedArray) -> list[tuple[str, float | None, float | None]]:
    """Cells with a point or a comma, each read both ways; none if the column is not one of numbers."""
    distinct = pc.unique(column)
    first = distinct[:_TEXTS_JUDGED].to_pylist()
    numbers = sum(number_of(text, ".") is not None or number_of(text, ",") is not None for text in first)
    if numbers < MOSTLY * len(first):
        return []
    marked = distinct.filter(pc.match_substring_regex(distinct, r"[.,]\d"))[:_TEXTS_JUDGED].to_pylist()
    read = [(text, number_of(text, "."), number_of(text, ",")) for text in marked]
    return [cell for cell in read if cell[1:] != (None, None)]

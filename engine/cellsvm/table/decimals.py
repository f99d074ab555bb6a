"""Which mark a file uses for decimals."""

import math
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from cellsvm.errors import DataError
from cellsvm.table.columns import may_hold
from cellsvm.table.content import ReadRequest
from cellsvm.table.kinds import MOSTLY
from cellsvm.table.spelling import number_of, shown
from cellsvm_schema.reading import DecimalMark

_ROWS_JUDGED = 24
_MARKED_NUMBER = r"^[^\pL]*[.,]\d[^\pL]*([eE][-+]?\d+\s*)?$"
_EITHER_WAY = r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$"
_WAY_OUT = "Set decimal to '.' or ','."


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
        if sum(number_of(text, ".") is not None or number_of(text, ",") is not None for text in first) < (
            MOSTLY * len(first)
        ):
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

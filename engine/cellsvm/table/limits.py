"""How much a file may hold."""

from dataclasses import dataclass

from cellsvm.errors import LimitError
from cellsvm.table.long_json import BEFORE_VALUES, count_in

MAX_COLUMNS = 50_000
MAX_LINE_BYTES = 2**21
MAX_JSON_VALUES = 10_000_000  # held at once. Each takes up to 100 bytes, from as few as 2 in the text
MAX_JSON_VALUES_FOR_MODEL = 1_500_000  # so that a prediction stays within 200 MB


@dataclass(frozen=True)
class ReadLimits:
    """None is no limit. Nesting needs no setting: a cell is one value, and JSON stops at 200 levels."""

    max_bytes: int | None = None  # once unpacked
    max_rows: int | None = None
    max_columns: int = MAX_COLUMNS  # a higher one has no effect
    max_whole_bytes: int | None = None  # for what cannot be read in batches: one JSON value, or a workbook

    def check_bytes(self, size: int) -> None:
        if self.max_bytes is not None and size > self.max_bytes:
            raise LimitError(
                f"The file holds more than {self.max_bytes:,} bytes once unpacked, which is the limit. "
                "Send fewer rows, or raise the limit."
            )

    def check_whole(self, size: int, what: str) -> None:
        self.check_bytes(size)
        if self.max_whole_bytes is not None and size > self.max_whole_bytes:
            raise LimitError(
                f"{what} is read in one piece, so its limit is {self.max_whole_bytes:,} bytes once unpacked, "
                f"and this one has {size:,}. Save the table as CSV, JSON Lines or Parquet."
            )

    def check_shape(self, rows: int, columns: int) -> None:
        if columns > (most := min(self.max_columns, MAX_COLUMNS)):
            raise LimitError(f"The table has {columns:,} columns, and the limit is {most:,}. Remove some.")
        if self.max_rows is not None and rows > self.max_rows:
            raise LimitError(
                f"The table has more than {self.max_rows:,} rows, which is the limit. "
                "Send fewer rows, or raise the limit."
            )


NO_LIMITS = ReadLimits()


def check_json_values(text: bytes, for_model: bool) -> None:
    """Before `text` is parsed."""
    most = MAX_JSON_VALUES_FOR_MODEL if for_model else MAX_JSON_VALUES
    if len(text) > most and count_in(text, BEFORE_VALUES, 0, len(text)) > most:
        raise LimitError(
            f"The JSON has to be read in one piece, and holds more than {most:,} values, which is "
            "the limit for that. Send the table as CSV, JSON Lines or Parquet."
        )

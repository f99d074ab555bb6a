"""How a file is to be read, how it was read, and what its columns hold."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from cellsvm_schema.record import Record, StrictRecord

Format = Literal["csv", "tsv", "json", "jsonl", "xlsx", "parquet", "arrow", "arff", "npy", "libsvm"]
DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]
ColumnType = Literal["number", "category", "text", "date", "date_dmy", "date_mdy"]
ColumnKind = Literal["number", "boolean", "category", "date", "text", "id", "empty", "sparse"]


class ReadOptions(StrictRecord):
    """How to read a file. Whatever is left unset is found from the file itself."""

    format: Format | None = None
    """The file's format. Any of them may be zipped or gzipped."""
    member: str | None = None
    """The file to read in a zip archive that holds several."""
    sheet: Annotated[str, Field(pattern=r"^[^\x00]{1,100}$")] | None = None
    """The sheet to read in a workbook that has tables on several."""
    header: bool | None = None
    """Whether the first row holds the columns' names. Without one they are c1, c2 and so on."""
    delimiter: Annotated[str, Field(pattern=r"^[\t !#-/:-@\[-`{-~]$")] | None = None
    """The character between cells: a tab, a punctuation mark, or a space for any run of blanks."""
    decimal: DecimalMark | None = None
    """The decimal mark. The other mark then separates thousands."""
    encoding: str | None = None
    """The text encoding, such as utf-8 or cp1250."""
    all_rows: bool | None = None
    """Take every row of a CSV below the header as data, even if it is empty or looks like units or totals."""
    types: dict[str, ColumnType] | None = None
    """What the named columns hold. date_dmy and date_mdy say whether the day or the month is first."""
    zero_based: bool | None = None
    """Whether LIBSVM text counts its features from 0, and not from 1."""

    @field_validator("encoding")
    @classmethod
    def _refuse_unknown_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError(f"{encoding!r} is not a text encoding. Use a name such as cp1252.") from None
        return encoding


class Reading(Record):
    """How a file was read."""

    format: Format | None = None
    """Unset for a table that did not come from a file."""
    compression: Literal["gzip", "zip", "bzip2", "xz"] | None = None
    member: str | None = None
    """The file that was read in a zip archive."""
    sheet: str | None = None
    encoding: str | None = None
    header: bool = True
    """Whether the columns' names came with the data."""
    delimiter: str | None = None
    decimal: DecimalMark = "."
    decimal_is_known: bool = False
    """Whether a cell or an option showed the decimal mark."""
    date_orders: dict[str, DateOrder] = {}
    """The columns whose dates show that the day (dmy) or the month (mdy) is first."""
    title_rows: tuple[str, ...] = ()
    """The lines above the table, which were skipped."""
    margin_rows: tuple[str, ...] = ()
    """The rows of units above the data and of totals and notes below it, which were skipped."""
    empty_rows: int = 0
    """How many rows with nothing in any cell were skipped."""
    kept_empty_rows: int = 0
    """How many such rows stood above others. They keep their places and get answers; training skips them."""
    rows_of_gaps: int = 0
    """How many such rows release 0.1.0 left out of a data set, which then suits no prediction job."""
    repeated_headers: int = 0
    """How many copies of the header stood among the rows, and were skipped."""
    types: dict[str, ColumnType] = {}
    """The column types that were asked for, or that an ARFF file declares."""
    zero_based: bool | None = None
    """Whether LIBSVM text was said to count its features from 0."""


class ColumnInfo(Record):
    """A column of a data set."""

    name: str
    kind: ColumnKind
    """What most of its cells hold."""
    missing: int
    """How many cells are empty, or hold a mark such as ? or NA."""


class InputColumn(Record):
    """A feature column of a model."""

    name: str
    kind: ColumnKind
    treatment: str
    """How it is encoded, or why it is unused."""
    used: bool = True
    """Whether prediction reads it. Named rows may leave out a column that is unused."""

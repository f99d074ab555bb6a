"""What serving adds to models: the formats and warnings of an answer, input schemas, names and aliases."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from cellsvm_schema.config import Label, Scenario
from cellsvm_schema.reading import ColumnKind
from cellsvm_schema.record import Record, StrictRecord

AnswerFormat = Literal["json", "csv", "arrow", "arrow_stream", "parquet"]
WarningKind = Literal["unseen_category", "far_from_training_data", "later_than_training", "empty_row"]

MEDIA_TYPES: dict[AnswerFormat, str] = {
    "json": "application/json",
    "csv": "text/csv",
    "arrow": "application/vnd.apache.arrow.file",
    "arrow_stream": "application/vnd.apache.arrow.stream",
    "parquet": "application/vnd.apache.parquet",
}
FORMAT_OF_SUFFIX: dict[str, AnswerFormat] = {
    ".csv": "csv",
    ".json": "json",
    ".parquet": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
    "": "csv",
    ".txt": "csv",
}
# In a table, the name of an output's column, or what its columns' names start with.
HEADINGS = {
    "predictions": "prediction",
    "probabilities": "probability",
    "scores": "score",
    "intervals": "interval",
}
MODEL_HEADER = "Cellsvm-Model"  # the id of the model that answered


class WarnedRows(Record):
    """Rows that are unlike the training data. They are predicted all the same."""

    kind: WarningKind
    column: str | None
    """Null where no one column is the cause."""
    rows: list[int]
    """Positions in `predictions`, from 0."""


class Input(Record):
    name: str
    kind: ColumnKind
    used: bool
    """Named rows may leave out a column that is unused. Arrays hold every column."""


class InputSchema(Record):
    """What a caller needs in order to ask for predictions. It holds nothing from the training rows."""

    model: str
    """The model's id."""
    scenario: Scenario
    inputs: list[Input]
    """In the order that rows given as arrays follow."""
    classes: list[Label] | None
    levels: list[float] | None
    outputs: list[str]
    """What `?outputs=` may ask for."""


class AliasMove(StrictRecord):
    version: Annotated[int, Field(ge=1, strict=True)]
    """The version of the name that the alias is to mean."""


class Alias(Record):
    name: str
    alias: str
    version: int
    model: str
    """That version's id."""
    moved: datetime


class NameInfo(Record):
    name: str
    version: int
    """The newest that has not been deleted, which the name alone means."""
    model: str
    """That version's id."""
    aliases: dict[str, int]
    """Each alias's version."""

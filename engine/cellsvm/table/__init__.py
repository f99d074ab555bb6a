"""Files and in-memory data to an Arrow table. Text stays as written until the columns have roles."""

from cellsvm.table.describe import describe_columns
from cellsvm.table.files import read_batches, read_table
from cellsvm.table.frames import as_table
from cellsvm.table.limits import ReadLimits
from cellsvm.table.metadata import reading_of, with_reading

__all__ = [
    "ReadLimits",
    "as_table",
    "describe_columns",
    "read_batches",
    "read_table",
    "reading_of",
    "with_reading",
]

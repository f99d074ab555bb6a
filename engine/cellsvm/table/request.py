"""What the reader of every format is given besides the file."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from cellsvm.table.limits import ReadLimits
from cellsvm_schema.reading import Reading, ReadOptions


@dataclass(frozen=True)
class ReadRequest:
    options: ReadOptions
    limits: ReadLimits
    expected: Sequence[str] | None  # the inputs of the model that the rows are for
    trained: Reading | None  # how that model's training file was read
    scratch: ExitStack  # owns the temporary files

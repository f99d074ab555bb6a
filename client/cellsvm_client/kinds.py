"""What the SDK takes as rows. They are known by their methods, so no library is imported to tell."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, Protocol, TypeGuard

from cellsvm_schema.serving import FORMAT_OF_SUFFIX, AnswerFormat


class Frame(Protocol):
    """pandas, polars, pyarrow and the like."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class Array(Protocol):
    """NumPy's."""

    def tolist(self) -> Any: ...


class SparseMatrix(Protocol):
    """Any of SciPy's formats."""

    def tocsr(self) -> Any: ...


File = str | os.PathLike[str] | bytes | IO[bytes]
Lists = Sequence[Mapping[str, Any]] | Sequence[Sequence[Any]]
Matrix = Array | SparseMatrix
TableLike = File | Lists | Frame | Matrix
Destination = str | os.PathLike[str] | IO[bytes]


def format_for(destination: Destination) -> AnswerFormat:
    """What a path's suffix asks for, or else CSV."""
    suffix = Path(destination).suffix if isinstance(destination, str | os.PathLike) else ""
    return FORMAT_OF_SUFFIX.get(suffix.lower(), "csv")


def is_file(rows: object) -> TypeGuard[File]:
    return isinstance(rows, str | os.PathLike | bytes) or hasattr(type(rows), "read")


def is_list(rows: object) -> TypeGuard[Lists]:
    return isinstance(rows, list | tuple)


def is_frame(rows: object) -> bool:
    return hasattr(type(rows), "columns") or hasattr(type(rows), "__arrow_c_stream__")

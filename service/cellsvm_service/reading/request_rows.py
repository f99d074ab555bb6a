"""The rows that a request gives to a model: `{"rows": [...]}`, or a file."""

import re
from codecs import iterdecode
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple, Self

import orjson
import pyarrow as pa
from fastapi import HTTPException, Request
from pydantic_core import from_json

from cellsvm.errors import LimitError
from cellsvm.features.plain_rows import JsonRows
from cellsvm.model import Model
from cellsvm.table.frames import InPieces
from cellsvm.table.limits import ReadLimits, check_json_values
from cellsvm.table.long_json import PIECE_BYTES, LongArray, Route, parse_in_pieces
from cellsvm.table.records import table_of_pieces
from cellsvm_schema.reading import ReadOptions
from cellsvm_schema.resources import Rows
from cellsvm_service.reading.uploads import FILE_CONTENT, whole_body
from cellsvm_service.specification.schemas import reference_to

_CONTENT = {"application/json": {"schema": reference_to(Rows)}, **FILE_CONTENT}
ROWS_BODY = {"requestBody": {"required": True, "content": _CONTENT}}

# Known by its start, since `curl -d` labels JSON as a form.
_ROWS_OBJECT = re.compile(rb'\s*\{.{0,200}?"rows"\s*:\s*\[', re.DOTALL)
# A bare list whose first row cannot be a header.
_LIST_OPENING = re.compile(rb"\s*\[(?=\s*(?:\{|\[\s*[-\d]))")
_LIBSVM_TYPE = re.compile(rb"[\w.+-]+/[\w.+-]*(libsvm|svmlight)", re.IGNORECASE)


class RequestRows(NamedTuple):
    body: bytes
    options: ReadOptions
    limits: ReadLimits
    content_type: bytes = b""

    @classmethod
    async def receive(cls, request: Request, options: ReadOptions, limits: ReadLimits) -> Self:
        headers = dict(request.scope["headers"])
        return cls(await whole_body(request, headers), options, limits, headers.get(b"content-type", b""))

    def for_model(self, model: Model) -> pa.Table | list[Any]:
        """All at once. A long list comes as a table, in a tenth of the memory of Python's values."""
        if (rows := self.parsed()) is None:
            return model.encoder.read(self.body, self._file_options, self.limits)
        if isinstance(rows, list):
            return rows
        if not model.encoder.vocabulary:
            return table_of_pieces(members(rows))
        check_json_values(self.body, for_model=True)
        return JsonRows(chain.from_iterable(members(rows)))

    @contextmanager
    def in_pieces_for(self, model: Model) -> Iterator[InPieces]:
        """Counted at once, and parsed as they are used."""
        if (rows := self.parsed()) is None:
            with model.encoder.read_in_pieces(self.body, self._file_options, self.limits) as pieces:
                yield pieces
        else:
            yield InPieces(len(rows), lambda: [rows] if isinstance(rows, list) else members(rows))

    def parsed(self) -> list[Any] | LongArray | None:
        """None for a body that only the reader of files can read."""
        options = self.options
        if options.decimal or options.types or options.encoding or options.header:
            return None
        rows: Any
        if _ROWS_OBJECT.match(self.body):
            document = parse_json(self.body, ("rows",))
            if len(document) > 1 or not isinstance(rows := document.get("rows"), list | LongArray):
                raise HTTPException(
                    422,
                    f"The body must hold only a list `rows`, but has {[key[:80] for key in document][:5]}. "
                    "Options go in the query.",
                )
        elif _LIST_OPENING.match(self.body) and _is_utf8(self.body):
            try:
                rows = parse_json(self.body, ())
            except HTTPException:  # it may be JSON Lines
                return None
        else:
            return None
        self.limits.check_shape(len(rows), 0)
        return JsonRows(rows) if isinstance(rows, list) else rows

    @property
    def _file_options(self) -> ReadOptions:
        if self.options.format is None and _LIBSVM_TYPE.match(self.content_type):
            return self.options.model_copy(update={"format": "libsvm"})
        return self.options


def parse_json(text: bytes, leave: Route | None) -> Any:
    try:
        return parse_in_pieces(text, _loads, leave)
    except ValueError as error:
        raise _not_json(error) from error


def members(array: LongArray, size: int = PIECE_BYTES) -> Iterator[JsonRows]:
    try:
        yield from map(JsonRows, array.pieces(size))
    except ValueError as error:
        raise _not_json(error) from error


def _not_json(error: ValueError) -> Exception:
    is_limit = isinstance(error, LimitError)
    return error if is_limit else HTTPException(400, f"The body is not valid JSON: {error}.")


def _is_utf8(text: bytes) -> bool:
    pieces = (text[at : at + PIECE_BYTES] for at in range(0, len(text), PIECE_BYTES))
    try:
        return text.isascii() or all(iterdecode(pieces, "utf-8"))
    except UnicodeDecodeError:
        return False


def _loads(text: bytes) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return from_json(text)  # slower, but it takes the NaN that Python writes for a gap

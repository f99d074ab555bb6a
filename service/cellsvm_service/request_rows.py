"""The rows that a request gives to a model: `{"rows": [...]}`, or a file."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import pyarrow as pa
from fastapi import HTTPException, Request

from cellsvm.features.pieces import InPieces
from cellsvm.model import Model
from cellsvm.table import read_table
from cellsvm.table.limits import ReadLimits
from cellsvm_schema.reading import ReadOptions
from cellsvm_schema.resources import Rows
from cellsvm_service.exchange import whole_body
from cellsvm_service.json_pieces import PIECE_BYTES, BadPiece, array_pieces, parse_json
from cellsvm_service.uploads import FILE_CONTENT

_CONTENT = {"application/json": {"schema": Rows.model_json_schema()}, **FILE_CONTENT}
ROWS_BODY = {"requestBody": {"required": True, "content": _CONTENT}}

# Known by its start, since `curl -d` labels JSON as a form.
_ROWS_OBJECT = re.compile(rb'\s*\{.{0,200}?"rows"\s*:\s*\[', re.DOTALL)
_OPENING = re.compile(rb'\s*\{\s*"rows"\s*:\s*\[')
_CLOSING = re.compile(rb"\]\s*\}\s*\Z")
_CLOSING_BYTES = 64


class RequestRows(NamedTuple):
    body: bytes
    options: ReadOptions
    limits: ReadLimits

    @classmethod
    async def receive(cls, request: Request, options: ReadOptions, limits: ReadLimits) -> Self:
        return cls(await whole_body(request, dict(request.scope["headers"])), options, limits)

    @property
    def is_json(self) -> bool:
        return _ROWS_OBJECT.match(self.body) is not None

    def for_model(self, model: Model) -> pa.Table | list[Any]:
        if self.is_json:
            return self.parsed()
        expected = [column.name for column in model.inputs]
        return read_table(self.body, self.options, limits=self.limits, expected=expected)

    def in_pieces_for(self, model: Model) -> InPieces | pa.Table | list[Any]:
        """A long list of rows is parsed as it is used, and never all held as Python's values."""
        body = self.body
        opening = _OPENING.match(body) if len(body) > PIECE_BYTES else None
        if opening and (closing := _CLOSING.search(body, max(len(body) - _CLOSING_BYTES, 0))):
            return InPieces(self._pieces(opening.end(), closing.start()))
        return self.for_model(model)

    def parsed(self) -> list[Any]:
        document = parse_json(self.body)
        if len(document) > 1 or type(rows := document.get("rows")) is not list:
            raise HTTPException(
                422,
                f"The body must hold only a list `rows`, but has {[key[:80] for key in document][:5]}. "
                "Options go in the query.",
            )
        self.limits.check_shape(len(rows), 0)
        return rows

    def _pieces(self, start: int, stop: int) -> Iterator[list[Any]]:
        count = 0
        try:
            for rows in array_pieces(self.body, start, stop):
                count += len(rows)
                self.limits.check_shape(count, 0)
                yield rows
        except BadPiece:
            self.parsed()
            raise HTTPException(422, "The body has the key `rows` twice. Send one list of rows.") from None

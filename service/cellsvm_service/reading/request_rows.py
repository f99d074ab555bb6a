"""The rows that a request gives to a model: `{"rows": [...]}`, or a file."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import pyarrow as pa
from fastapi import HTTPException, Request

from cellsvm.features.batches import InPieces
from cellsvm.features.plain_rows import JsonRows
from cellsvm.model import Model
from cellsvm.table.limits import ReadLimits
from cellsvm.table.long_json import PIECE_BYTES, LongList
from cellsvm_schema.reading import ReadOptions
from cellsvm_schema.resources import Rows
from cellsvm_service.reading.json_pieces import BadPiece, array_pieces, parse_json
from cellsvm_service.reading.uploads import FILE_CONTENT, whole_body
from cellsvm_service.specification.schemas import reference_to

_CONTENT = {"application/json": {"schema": reference_to(Rows)}, **FILE_CONTENT}
ROWS_BODY = {"requestBody": {"required": True, "content": _CONTENT}}

# Known by its start, since `curl -d` labels JSON as a form.
_ROWS_OBJECT = re.compile(rb'\s*\{.{0,200}?"rows"\s*:\s*\[', re.DOTALL)
_ROWS_OPENING = re.compile(rb'\s*\{\s*"rows"\s*:\s*\[')
_ROWS_CLOSING = re.compile(rb"\]\s*\}\s*\Z")
# A bare list whose first row cannot be a header.
_LIST_OPENING = re.compile(rb"\s*\[(?=\s*(?:\{|\[\s*[-\d]))")
_LIST_CLOSING = re.compile(rb"\]\s*\Z")
_CLOSING_BYTES = 64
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
        rows = self.parsed()
        return self._as_file(model) if rows is None else rows

    def in_pieces_for(self, model: Model) -> InPieces | pa.Table | list[Any]:
        """A long list of rows is parsed as it is used, and never all held as Python's values."""
        body = self.body
        if len(body) > PIECE_BYTES and not self._has_reading_options:
            for opening, closing in ((_ROWS_OPENING, _ROWS_CLOSING), (_LIST_OPENING, _LIST_CLOSING)):
                if (start := opening.match(body)) and (
                    stop := closing.search(body, max(len(body) - _CLOSING_BYTES, 0))
                ):
                    return InPieces(self._pieces(start.end(), stop.start(), model))
        return self.for_model(model)

    def parsed(self) -> list[Any] | None:
        """None for a body that only the reader of files can read."""
        if self._has_reading_options:
            return None
        rows: Any
        if _ROWS_OBJECT.match(self.body):
            document = parse_json(self.body)
            if len(document) > 1 or not isinstance(rows := document.get("rows"), list):
                raise HTTPException(
                    422,
                    f"The body must hold only a list `rows`, but has {[key[:80] for key in document][:5]}. "
                    "Options go in the query.",
                )
        elif _LIST_OPENING.match(self.body):
            try:
                rows = parse_json(self.body)
            except HTTPException:  # it may be in another encoding
                return None
        else:
            return None
        self.limits.check_shape(len(rows), 0)
        return rows if isinstance(rows, LongList) else JsonRows(rows)

    @property
    def _has_reading_options(self) -> bool:
        options = self.options
        return bool(options.decimal or options.types or options.encoding or options.header)

    def _as_file(self, model: Model) -> pa.Table:
        options = self.options
        if options.format is None and _LIBSVM_TYPE.match(self.content_type):
            options = options.model_copy(update={"format": "libsvm"})
        return model.encoder.read(self.body, options, self.limits)

    def _pieces(self, start: int, stop: int, model: Model) -> Iterator[pa.Table | list[Any]]:
        count = 0
        try:
            for rows in array_pieces(self.body, start, stop):
                count += len(rows)
                self.limits.check_shape(count, 0)
                yield JsonRows(rows)
        except BadPiece:
            if self.parsed() is not None:
                raise HTTPException(
                    422, "The body has the key `rows` twice. Send one list of rows."
                ) from None
            yield self._as_file(model).slice(count)

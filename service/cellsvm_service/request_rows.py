"""The rows that a request gives to a model: `{"rows": [...]}`, or a file."""

import re
from dataclasses import dataclass
from typing import Any, Self

import orjson
import pyarrow as pa
from fastapi import HTTPException, Request
from pydantic_core import from_json

from cellsvm.model import Model
from cellsvm.table import read_table
from cellsvm.table.limits import ReadLimits
from cellsvm_schema.reading import ReadOptions
from cellsvm_schema.resources import Rows
from cellsvm_service.uploads import FILE_CONTENT, uploaded_bytes

_CONTENT = {"application/json": {"schema": Rows.model_json_schema()}, **FILE_CONTENT}
ROWS_BODY = {"requestBody": {"required": True, "content": _CONTENT}}

# Within both limits a prediction takes about as long as handing it to a thread would.
QUICK_BODY_BYTES = 16 * 2**10
QUICK_WORK_BYTES = 8 * 2**20  # rows times the model's size

# Known by its start, since `curl -d` labels JSON as a form.
_ROWS_OBJECT = re.compile(rb'\s*\{.{0,200}?"rows"\s*:\s*\[', re.DOTALL)


@dataclass(frozen=True)
class RequestRows:
    body: bytes
    options: ReadOptions
    limits: ReadLimits

    @classmethod
    async def receive(cls, request: Request, options: ReadOptions, limits: ReadLimits) -> Self:
        return cls(await uploaded_bytes(request), options, limits)

    def is_quick_for(self, model: Model) -> bool:
        """Whether the event loop itself may do the work."""
        if len(self.body) > QUICK_BODY_BYTES or not _ROWS_OBJECT.match(self.body):
            return False
        most_rows = self.body.count(b"[") + self.body.count(b"{") - 2
        return most_rows * model.nbytes <= QUICK_WORK_BYTES

    def for_model(self, model: Model) -> pa.Table | list[Any]:
        if _ROWS_OBJECT.match(self.body):
            rows = _parse_rows(self.body)
            self.limits.check_shape(len(rows), 0)
            return rows
        expected = [column.name for column in model.inputs]
        return read_table(self.body, self.options, limits=self.limits, expected=expected)


def _parse_rows(body: bytes) -> list[Any]:
    try:
        document = orjson.loads(body)
    except orjson.JSONDecodeError:
        try:
            document = from_json(body)  # slower, but it takes the NaN that Python writes for a gap
        except ValueError as error:
            raise HTTPException(400, f"The body is not valid JSON: {error}.") from error
    match document:
        case {"rows": list(rows), **others} if not others:
            return rows
    raise HTTPException(
        422, f"The body must hold only a list `rows`, but has {list(document)[:5]}. Options go in the query."
    )

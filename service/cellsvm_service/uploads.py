"""A table in a request: the raw body, or the multipart field `file`."""

from typing import Any

from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile

_BINARY = {"type": "string", "format": "binary"}

# These bodies bypass FastAPI's parsing, so the specification has to be told about them.
FILE_CONTENT: dict[str, Any] = {
    "text/csv": {"schema": _BINARY},
    "application/octet-stream": {"schema": _BINARY},
    "multipart/form-data": {
        "schema": {"type": "object", "properties": {"file": _BINARY}, "required": ["file"]}
    },
}


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def uploaded_bytes(request: Request) -> bytes:
    if media_type(request) != "multipart/form-data":
        return await request.body()
    async with request.form() as form:
        if [name for name, _ in form.multi_items()] != ["file"] or not isinstance(form["file"], UploadFile):
            raise HTTPException(
                422, "Send one file, in the field `file` (curl -F file=@rows.csv). Options go in the query."
            )
        return await form["file"].read()

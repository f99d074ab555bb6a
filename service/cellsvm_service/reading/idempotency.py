"""The `Idempotency-Key` header, and what makes two requests the same one."""

import zlib
from typing import Annotated

from fastapi import Header
from pydantic_core import to_json

from cellsvm.table.content import Content, chunks_of, opened, size_of
from cellsvm_schema.names import Kind
from cellsvm_worker.storage.idempotency import Ticket
from cellsvm_worker.storage.store import Store

Key = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="For 24 hours, the same request with this key gets what the first one made.",
    ),
]


def ticket_for(store: Store, kind: Kind, key: str | None, *options: object, file: Content = b"") -> Ticket:
    def describe() -> bytes:
        checksum = 0
        with opened(file) as content:
            for chunk in chunks_of(content):
                checksum = zlib.crc32(chunk, checksum)
        return to_json([*options, size_of(file), checksum])

    return Ticket(store, kind, key, describe)

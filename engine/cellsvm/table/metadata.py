"""The record of how a table was read, which travels in its schema."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from cellsvm_schema.reading import Reading

_KEY = b"cellsvm.reading"
_NOT_FROM_A_FILE = Reading()


def with_reading(table: pa.Table, reading: Reading) -> pa.Table:
    return table.replace_schema_metadata({_KEY: reading.model_dump_json()})


def reading_of(table: pa.Table) -> Reading:
    stored = (table.schema.metadata or {}).get(_KEY)
    return _NOT_FROM_A_FILE if stored is None else Reading.model_validate_json(stored)


def renamed(reading: Reading, given: Sequence[str], places: Mapping[str, int | None]) -> Reading:
    """For the columns at these `places` among those `given`, under their new names."""
    own = {given[at]: name for name, at in places.items() if at is not None}
    types = {own[name]: kind for name, kind in reading.types.items() if name in own}
    orders = {own[name]: order for name, order in reading.date_orders.items() if name in own}
    return reading.model_copy(update={"types": types, "date_orders": orders})


def joined(batches: Sequence[pa.Table]) -> pa.Table:
    """A file's batches as one table. The last one knows the most about how it was read."""
    if len(batches) == 1:
        return batches[0]
    return pa.concat_tables(batches).replace_schema_metadata(batches[-1].schema.metadata)

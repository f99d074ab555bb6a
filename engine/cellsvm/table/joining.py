"""Tables from several files as one, with the columns of the table that a model was trained on."""

import math
from collections.abc import Callable, Collection, Sequence
from datetime import datetime, timedelta
from functools import partial

import pyarrow as pa

from cellsvm.errors import DataError
from cellsvm.table.columns import is_numeric, texts_in
from cellsvm.table.dates import seconds_of, stated_order
from cellsvm.table.metadata import reading_of, renamed, with_reading
from cellsvm.table.names import Names, listed
from cellsvm.table.spelling import Respelling, category_of, number_of
from cellsvm_schema.reading import DateOrder, Reading


class Joining:
    """Columns that the files agree on stay as they are. The others become text, in one spelling."""

    def __init__(
        self, layout: list[str], optional: Collection[str], trained: Reading, heads: Sequence[pa.Table]
    ) -> None:
        """`heads` are the tables without their rows. Only the columns in `optional` may be missing."""
        self.places = [_places(layout, optional, head) for head in heads]
        parts = list(zip(heads, self.places, strict=True))
        own = self._readings = [
            renamed(reading_of(head), head.column_names, places) for head, places in parts
        ]
        if len({reading.zero_based or False for reading in own}) > 1:
            raise DataError(
                "The old rows and the new count their features from 0 and from 1. Set zero_based."
            )
        kinds = [
            [head.field(at).type for head, places in parts if (at := places[name]) is not None]
            for name in layout
        ]
        self.schema = pa.schema(zip(layout, map(_common_type, kinds), strict=True))
        is_alike = all(len(set(each)) < 2 for each in kinds) and len({each.decimal for each in own}) == 1
        joint = {
            "decimal": own[0].decimal if is_alike else ".",
            "types": {name: kind for each in (trained, *own[::-1]) for name, kind in each.types.items()},
            "date_orders": {
                name: order for each in (trained, *own[::-1]) for name, order in each.date_orders.items()
            },
        }
        self.reading = own[0].model_copy(update=joint)
        self._spellers: dict[str, Callable[[str], str]] = {}

    def learn_spellings(self, first_rows: pa.Table) -> None:
        """From conformed rows of the first table. Where its values recur, later tables take its spellings."""
        for name, column in zip(first_rows.column_names, first_rows.columns, strict=True):
            if column.type == pa.string() and 2 * len(column.unique()) <= len(column):
                known = {category_of(text): text for text in texts_in(column).distinct}
                self._spellers[name] = partial(self._as_known, known, Respelling(known, self.reading.decimal))

    def _as_known(self, known: dict[str, str], respelling: Respelling, text: str) -> str:
        meant = respelling.find(key := category_of(text), self.reading.decimal)
        return known[meant] if meant and meant != key else text

    def conformed(self, part: int, table: pa.Table) -> pa.Table:
        """Some rows of the table at that position among the heads."""
        own, columns = self._readings[part], []
        for field, at in zip(self.schema, self.places[part].values(), strict=True):
            column = pa.nulls(len(table)) if at is None else table[at]
            if column.type == pa.string():
                order, kind = stated_order(own, field.name), self.reading.types.get(field.name, "number")
                if order and order != stated_order(self.reading, field.name):
                    column = _respelt(column, partial(_as_iso, order))
                elif own.decimal != self.reading.decimal and kind == "number":
                    column = _respelt(column, _with_point)
            if column.type != field.type and pa.types.is_dictionary(field.type):
                column = column.cast(pa.string())
            column, spell = column.cast(field.type, safe=False), self._spellers.get(field.name)
            columns.append(_respelt(column, spell) if spell and part and at is not None else column)
        return with_reading(pa.Table.from_arrays(columns, schema=self.schema), self.reading)


def _places(layout: list[str], optional: Collection[str], head: pa.Table) -> dict[str, int | None]:
    given = head.column_names
    if not reading_of(head).header and len(given) == len(layout):
        return {name: at for at, name in enumerate(layout)}
    places, may_lack = Names(given).places(layout, layout), Names(list(optional))
    if missing := [name for name, at in places.items() if at is None and may_lack.find(name) is None]:
        raise DataError(
            f"The new rows have no column {listed(missing)}, which the model was trained with. Add it, with "
            f"empty cells for gaps. {Names(given).hint(missing[0])}"
        )
    return places


def _common_type(kinds: list[pa.DataType]) -> pa.DataType:
    if len(set(kinds)) == 1:
        return kinds[0]
    if any(map(pa.types.is_nested, kinds)):
        raise DataError("Sparse rows cannot be joined with a table of columns. Send them as LIBSVM text.")
    if all(map(is_numeric, kinds)):
        return pa.float64()
    return pa.dictionary(pa.int32(), pa.string()) if pa.types.is_dictionary(kinds[0]) else pa.string()


def _respelt(column: pa.ChunkedArray, spell: Callable[[str], str]) -> pa.ChunkedArray:
    texts = texts_in(column)
    return pa.chunked_array([list(map(spell, texts.distinct))], pa.string()).take(texts.codes)


def _with_point(text: str) -> str:
    number = number_of(text, ",") if "," in text or "." in text else None
    return text if number is None or math.isnan(number) else repr(number)


def _as_iso(order: DateOrder, text: str) -> str:
    seconds = seconds_of(text, order)
    is_date = seconds is not None and not math.isnan(seconds)
    return (datetime(1970, 1, 1) + timedelta(seconds=seconds or 0)).isoformat() if is_date else text

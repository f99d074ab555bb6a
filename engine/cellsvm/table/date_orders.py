"""Which of a file's columns show whether their dates have the day or the month first."""

import pyarrow as pa
import pyarrow.compute as pc

from cellsvm.table.dates import EITHER_ORDER, shown_order
from cellsvm_schema.reading import DateOrder

_ROWS_JUDGED = 8
_ONE_ORDER = r"^\s*(?:(?:1[3-9]|[23]\d)[-/] ?\d\d?|\d\d?[-/] ?(?:1[3-9]|[23]\d))[-/] ?\d\d"


def date_orders(table: pa.Table, known: dict[str, DateOrder]) -> dict[str, DateOrder]:
    """`known` are those of the earlier batches. A late row may hold the only day above 12."""
    found = dict(known)
    for at, field in enumerate(table.schema):
        if field.type == pa.string() and field.name not in known:
            first = [text.strip() for text in table[at][:_ROWS_JUDGED].to_pylist() if text]
            if any(map(EITHER_ORDER.match, first)):
                telling = table[at].filter(pc.match_substring_regex(table[at], _ONE_ORDER))[:1].to_pylist()
                if order := shown_order([*map(str.strip, telling), *first]):
                    found[field.name] = order
    return found

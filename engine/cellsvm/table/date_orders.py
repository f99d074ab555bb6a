"""Which of a file's columns show whether their dates have the day or the month first."""

import pyarrow as pa
import pyarrow.compute as pc

from cellsvm.table.dates import EITHER_ORDER, shown_order
from cellsvm.table.spelling import GAPS_AMONG_NUMBERS, fold
from cellsvm_schema.reading import DateOrder

_ROWS_JUDGED = 4
_ONE_ORDER = r"^\s*(?:(?:1[3-9]|[23]\d)[-/] ?\d\d?|\d\d?[-/] ?(?:1[3-9]|[23]\d))[-/] ?\d\d"


class OrderFinder:
    """Looks at a file's batches, since a late row may hold the only day above 12."""

    def __init__(self, schema: pa.Schema) -> None:
        self.found: dict[str, DateOrder] = {}
        self._undecided = {at: field.name for at, field in enumerate(schema) if field.type == pa.string()}

    def add(self, table: pa.Table) -> None:
        for at, name in list(self._undecided.items()):
            if first := _first_texts(table[at]):
                is_dates = any(map(EITHER_ORDER.match, first))
                if is_dates and (order := shown_order([*_telling_texts(table[at]), *first])):
                    self.found[name] = order
                if not is_dates or name in self.found:
                    del self._undecided[at]


def _first_texts(column: pa.ChunkedArray) -> list[str]:
    """Gaps apart."""
    texts = [
        text.strip()
        for text in column[:_ROWS_JUDGED].to_pylist()
        if text and fold(text) not in GAPS_AMONG_NUMBERS
    ]
    if texts or len(column) <= _ROWS_JUDGED:
        return texts
    return _first_texts(column.filter(pc.match_substring_regex(column, r"\d"))[:_ROWS_JUDGED])


def _telling_texts(column: pa.ChunkedArray) -> list[str]:
    return [
        text.strip() for text in column.filter(pc.match_substring_regex(column, _ONE_ORDER))[:1].to_pylist()
    ]

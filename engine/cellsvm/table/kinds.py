"""What a column that is not all numbers holds, judged from its distinct texts and their counts."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from cellsvm.core.arrays import Doubles
from cellsvm.table.dates import is_date, serial_seconds
from cellsvm.table.spelling import BOOLEANS, fold, text_of
from cellsvm_schema.reading import ColumnKind, ColumnType

KIND_OF_TYPE: dict[ColumnType | None, ColumnKind] = {
    "number": "number",
    "category": "category",
    "text": "text",
    "date": "date",
    "date_dmy": "date",
    "date_mdy": "date",
}
MOSTLY = 0.8
FEWEST_IDS = 8  # in fewer rows, real categories may well all differ
_WORDS_IN_A_SENTENCE = 4
_TEXTS_JUDGED = 200
_CELLS_JUDGED = 4
_SERIAL_MOMENT = re.compile(r"\d{5}[.,]\d{8,}")
_ROUNDED_SECONDS = 1e-3  # eight decimals of a day
_DATE_NAME = re.compile(
    r"(?<![a-z])(?:dates?|dob|dt|when|created|updated|modified|fecha)(?![a-z])"
    r"|(?<!up)(?<!candi)(?<!man)date$|datetime|timestamp|datum|birthday|deadline|[ _](?:at|on)$"
)


def may_be_numbered_days(name: str, column: pa.ChunkedArray) -> bool:
    """A quick first look, at the name and the first cells."""
    first = map(text_of, column[:_CELLS_JUDGED].to_pylist())
    return bool(_DATE_NAME.search(fold(name))) or any(map(_SERIAL_MOMENT.fullmatch, first))


def are_numbered_days(name: str, values: Doubles) -> bool:
    """Whether the numbers are dates: a spreadsheet's, such as 45376, or the likes of 20240325.

    Whole numbers need a name that says so. Long fractions that all come to whole seconds need none.
    """
    distinct = np.unique(values[~np.isnan(values)])
    texts = [text_of(value) for value in (*distinct[:_TEXTS_JUDGED], *distinct[-1:])]
    are_serial = bool(texts) and None not in map(serial_seconds, texts)
    if _DATE_NAME.search(fold(name)):
        return are_serial or (bool(texts) and all(map(is_date, texts)))
    if not are_serial or len(distinct) < FEWEST_IDS:
        return False
    seconds = distinct * 86_400
    return bool(np.abs(seconds - np.rint(seconds)).max() < _ROUNDED_SECONDS)


def kind_of_words(counts: Mapping[str, int]) -> ColumnKind:
    """`counts` has the rows of each folded text, gaps apart."""
    if not counts:
        return "empty"
    if any(counts.keys() == set(pair) for pair in BOOLEANS):
        return "boolean"
    judged = list(counts)[:_TEXTS_JUDGED]
    if sum(counts[text] for text in judged if is_date(text)) >= MOSTLY * sum(map(counts.__getitem__, judged)):
        return "date"
    rows = sum(counts.values())
    if len(counts) < FEWEST_IDS or 2 * len(counts) <= rows:
        return "category"
    if sum(len(text.split()) for text in judged) >= _WORDS_IN_A_SENTENCE * len(judged):
        return "text"
    return "id" if len(counts) > MOSTLY * rows else "category"

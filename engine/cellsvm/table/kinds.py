"""What a column that is not all numbers holds, judged from its distinct texts and their counts."""

import re
from collections.abc import Mapping
from itertools import islice

import numpy as np
import pyarrow as pa

from cellsvm.core.arrays import Doubles
from cellsvm.table.dates import DAY, counted_seconds, is_date, unit_of_count
from cellsvm.table.spelling import BOOLEANS, GAPS_AMONG_NUMBERS, fold, text_of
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
_COUNTED_MOMENT = re.compile(r"\d{5}[.,]\d{8,}|-?\d{8,10}000|[345]\d{4}|(19|20)\d{6}|[12]\d{9}")
_ROUNDED_SECONDS = 9e-4  # eight decimals of a day
_YEAR_2002, _YEAR_2040, _YEAR_2060 = 1.01e9, 2.21e9, 2.84e9
_MONTH_DIGITS = 50  # numbers like 20240325 that are further apart reach into a second month
_ID_NAME = re.compile(r"(.*[ _.-])?id|id[ _.-].*|idx|index|row[ _.]?(id|no|num|number)?|unnamed: 0|#")
_CAMEL_ID_NAME = re.compile(r".*[a-z]I[dD]")
_DATE_NAME = re.compile(
    r"(?<![a-z])(?<!to.)(?:dates?|dob|dt|fecha)(?![a-z])|^(?:when|created|updated|modified)$"
    r"|(?<!up)(?<!candi)(?<!man)(?<!to)(?<=[a-z])date$|datetime|timestamp|datum|birthday|deadline"
    r"|[ _](?:at|on)$"
)


def may_be_numbered_days(name: str, column: pa.ChunkedArray) -> bool:
    """A quick first look, at the name and the first cells."""
    first = map(text_of, column[:_CELLS_JUDGED].to_pylist())
    return bool(_DATE_NAME.search(fold(name))) or any(map(_COUNTED_MOMENT.fullmatch, first))


def unit_of_days(values: Doubles) -> float | None:
    """The seconds in one of what the numbers count, if they could all be moments up to 2060."""
    sizes = np.abs(values[np.isfinite(values)])
    unit = unit_of_count(text_of(sizes.max())) if len(sizes) else None
    if unit is None or (unit == DAY and unit_of_count(text_of(np.nanmin(values))) != DAY):
        return None
    return unit if counted_seconds(sizes.max(), unit) < _YEAR_2060 else None


def are_numbered_days(name: str, values: Doubles) -> bool:
    """Whether the numbers are dates: a spreadsheet's, such as 45376, those since 1970, or 20240325.

    Without a name that says so, they must fill a calendar, or be parts that all come to whole seconds.
    """
    distinct, unit = np.unique(values[~np.isnan(values)]), unit_of_days(values)
    are_spelt = len(distinct) > 0 and all(map(is_date, map(text_of, distinct)))
    if _DATE_NAME.search(fold(name)):
        return unit is not None or are_spelt
    if unit is None or len(distinct) < FEWEST_IDS or not (distinct % 1e6).any():
        return are_spelt and len(distinct) >= FEWEST_IDS and bool(np.ptp(distinct) > _MONTH_DIGITS)
    if unit == 1 or (unit == DAY and not (distinct % 1).any()):
        return _fill_a_calendar(distinct, unit) and not is_named_id(name)
    seconds = distinct * unit
    return unit in (DAY, 1e-3) and bool(np.abs(seconds - np.rint(seconds)).max() < _ROUNDED_SECONDS)


def _fill_a_calendar(distinct: Doubles, unit: float) -> bool:
    """Over a year of our times, with no month left out, and no round start.

    Amounts thin out at their ends, postcodes leave holes, and ids are counted from a round number.
    """
    first, last = (counted_seconds(count, unit) for count in distinct[[0, -1]])
    is_long = _YEAR_2002 < first < last - 365 * DAY < _YEAR_2040
    return bool(is_long and np.diff(distinct).max() * unit <= 31 * DAY and distinct[0] % 1000 > 1)


def is_named_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(fold(name)) or _CAMEL_ID_NAME.fullmatch(name))


def share_of_dates(counts: Mapping[str, int]) -> float:
    """Among the filled cells, judged from the first texts."""
    judged = [text for text in islice(counts, _TEXTS_JUDGED) if text not in GAPS_AMONG_NUMBERS]
    return sum(counts[text] for text in judged if is_date(text)) / (sum(counts[text] for text in judged) or 1)


def kind_of_words(counts: Mapping[str, int]) -> ColumnKind:
    """`counts` has the rows of each folded text, gaps apart."""
    if not counts:
        return "empty"
    if any(counts.keys() == set(pair) for pair in BOOLEANS):
        return "boolean"
    if share_of_dates(counts) == 1:
        return "date"
    rows, judged = sum(counts.values()), list(islice(counts, _TEXTS_JUDGED))
    if len(counts) < FEWEST_IDS or 2 * len(counts) <= rows:
        return "category"
    if sum(len(text.split()) for text in judged) >= _WORDS_IN_A_SENTENCE * len(judged):
        return "text"
    return "id" if len(counts) > MOSTLY * rows else "category"

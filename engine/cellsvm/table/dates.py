"""Dates and times in their usual spellings, as seconds since 1970 in UTC."""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from cellsvm.errors import DataError
from cellsvm.table.spelling import GAPS_AMONG_NUMBERS, fold, shown
from cellsvm_schema.reading import DateOrder, Reading

_ORDER_OF_TYPE: dict[str | None, DateOrder] = {"date_dmy": "dmy", "date_mdy": "mdy"}

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
} | {"q1": 1, "q2": 4, "q3": 7, "q4": 10}
_LONGEST_DATE = 64
_FIRST_SHORT_YEAR = 1969  # POSIX: 69 is 1969, and 68 is 2068
_SERIAL = re.compile(r"[1-6]\d{4}(?:[.,]\d+)?")  # from 1927 to 2091
_SERIAL_OF_1970 = 25_569
DAY = 86_400.0
_EPOCH = re.compile(r"-?(\d{8,19})(?:\.\d+)?")
_EPOCH_UNITS = ((10, 1.0), (13, 1e-3), (16, 1e-6), (19, 1e-9))  # by the most digits
# Times of day with a zone other than UTC, and with none.
OFFSET = r"(?i)\d:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(utc|gmt)?[-+](0[1-9]|1\d):?(\d\d)?\s*$"
NO_ZONE = r"(?i)(^|[ t])\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)?\s*$"
_ISO = re.compile(r"\d{4}-(?:\d\d-|[Ww])\d\d")
_CLOCK = re.compile(
    r"(?:^|,? (?:at )?|t)(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?$"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_MONTH = r"(?P<month>[a-z]{3,9})\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
EITHER_ORDER = re.compile(rf"(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<second>\d\d?)(?P=mark) ?{_YEAR}")
_ONE_ORDER = [
    re.compile(pattern)
    for pattern in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?|[a-z]{3})\2(?P<day>\d\d?)",
        rf"{_WEEKDAY}{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}",
        rf"{_WEEKDAY}{_MONTH}[-/ ]{_DAY},?[-/ ]{_YEAR}",
        r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
        r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)",
        rf"{_MONTH}[- ](?P<year>\d{{4}})",
        r"(?P<month>\d\d?)[-/](?P<year>(?:19|20)\d\d)",
        r"(?P<year>(?:19|20)\d\d)[- ]?(?P<month>q[1-4])",
        r"(?P<month>q[1-4])[- /]?(?P<year>(?:19|20)\d\d)",
    )
]


def seconds_of(text: str, order: DateOrder | None) -> float | None:
    """The moment that the text spells, NaN for a gap, or None. A time alone is on the first day of 1970."""
    if len(text) > _LONGEST_DATE:
        return None
    if _ISO.match(text):
        try:
            moment = datetime.fromisoformat(text.upper())
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        except ValueError:
            pass  # an ISO date can be followed by a time in another spelling
    key = fold(text)
    if key in GAPS_AMONG_NUMBERS:
        return math.nan
    clock = _CLOCK.search(key)
    if clock is None:
        return _midnight(key, order)
    midnight = _midnight(key[: clock.start()], order) if clock.start() else 0.0
    return None if midnight is None else midnight + _since_midnight(clock)


def is_date(text: str) -> bool:
    return seconds_of(text, "dmy") is not None or seconds_of(text, "mdy") is not None


def unit_of_count(text: str) -> float | None:
    """The seconds in what a number counts: a spreadsheet's days, or seconds or their parts since 1970.

    A number is taken for a date only in a column that is known to hold dates.
    """
    if _SERIAL.fullmatch(text):
        return DAY
    if not (match := _EPOCH.fullmatch(text)):
        return None
    if int(match[1]) % (1000 * DAY) == 0 and len(match[1]) <= 10:  # pandas' milliseconds, close to 1970
        return 1e-3
    return next(unit for digits, unit in _EPOCH_UNITS if len(match[1]) <= digits) if match[1][8:] else None


def counted_seconds(count: float, unit: float) -> float:
    return round((count - _SERIAL_OF_1970) * DAY, 2) if unit == DAY else count * unit


def stated_order(reading: Reading, column: str) -> DateOrder | None:
    """What the user said about the column, or what its cells showed in the whole file."""
    return _ORDER_OF_TYPE.get(reading.types.get(column)) or reading.date_orders.get(column)


def shown_order(texts: Iterable[str]) -> DateOrder | None:
    has_points = False
    for match in filter(None, map(EITHER_ORDER.match, texts)):
        first, second = int(match["first"]), int(match["second"])
        if max(first, second) > 12:
            return "dmy" if first > second else "mdy"
        has_points = has_points or match["mark"] == "."
    return "dmy" if has_points else None  # nobody writes month.day.year


def find_order(texts: Sequence[str], column: str, others: Iterable[DateOrder] = ()) -> DateOrder | None:
    """Whether days or months come first; None if no date depends on it. `others` are the file's columns'."""
    if order := shown_order(texts):
        return order
    matches = filter(None, map(EITHER_ORDER.match, texts))
    undecided = next((match for match in matches if int(match["first"]) != int(match["second"])), None)
    if undecided is None:
        return None
    if len(orders := set(others)) == 1:
        return orders.pop()
    raise DataError(
        f"Column {shown(column)} has dates such as {shown(undecided.string)}, and none shows whether the day "
        f'or the month is first. Set types to {{"{column}": "date_dmy"}} or "date_mdy", '
        "or write year-month-day."
    )


@lru_cache(maxsize=2**14)  # many moments share a day
def _midnight(key: str, order: DateOrder | None) -> float | None:
    if match := EITHER_ORDER.fullmatch(key):
        day, month = match["first"], match["second"]
        if order == "mdy":
            day, month = month, day
        elif order is None and int(day) != int(month):
            return None
    elif match := next(filter(None, (pattern.fullmatch(key) for pattern in _ONE_ORDER)), None):
        day, month = match.groupdict().get("day", "1"), match["month"]
    else:
        return None
    year = int(match["year"])
    if len(match["year"]) == 2:
        year = _FIRST_SHORT_YEAR + (year - _FIRST_SHORT_YEAR) % 100
    try:
        return datetime(year, _MONTHS.get(month) or int(month), int(day), tzinfo=UTC).timestamp()
    except ValueError:
        return None


def _since_midnight(clock: re.Match[str]) -> float:
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"] == "pm" else 0)
    ahead = int(clock["hours"] or 0) * 60 + int(clock["minutes"] or 0)
    minutes = hour * 60 + int(clock["minute"]) - (-ahead if clock["sign"] == "-" else ahead)
    return minutes * 60 + float((clock["second"] or "0").replace(",", "."))


_ROWS_JUDGED = 4
_TELLING = r"^\s*(?:(?:1[3-9]|[23]\d)[-/] ?\d\d?|\d\d?[-/] ?(?:1[3-9]|[23]\d))[-/] ?\d\d"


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
        text.strip() for text in column.filter(pc.match_substring_regex(column, _TELLING))[:1].to_pylist()
    ]

"""Numbers that come with a unit, or among words: `64.1 kg`, `$2M`, `>20`, `Unknown` among ages.

A cell is a number and a form, which is what is left when `#` takes the number's place.
"""

import math
import re
from collections import Counter
from collections.abc import Mapping
from itertools import islice

from cellsvm.table.kinds import MOSTLY
from cellsvm.table.spelling import number_of
from cellsvm_schema.reading import DecimalMark

PLAIN = "#"
MOST_FORMS = 6  # with an indicator each, which the rarest share
MAGNITUDES = {PLAIN: 1.0, "#k": 1e3, "#m": 1e6, "#mn": 1e6, "#b": 1e9, "#bn": 1e9}
_AMOUNT = re.compile(
    r"(?P<before>(?:[<>≤≥~]=?|usd|eur|gbp|chf|jpy|inr|cad|aud|rs\.?|kr\.?|(?:us|[acr])\$)?) ?"
    r"(?P<number>[-+$€£¥₹ ]*[\d.,' ]*\d) ?(?P<unit>(?:[^\d\s.,:-][^\d]{0,19}[23]?|/ ?(?:5|100?))?)"
)
_DURATION = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_TWO_UNITS = re.compile(r"(\d+) ?(h|m|'|ft)([a-z]*)\.? ?(\d\d?) ?(?:m|s|\"|''|in)[a-z]*")  # 1h 30m, 5'11"
_LONGEST = 60
_SHORT_LIST = 12
_RAREST_CODE = 0.02
_TEXTS_JUDGED = 500


def amount_of(category: str, decimal: DecimalMark) -> tuple[float, str]:
    """The number and the form. A gap or a word has NaN, and a word is its own form. Durations are seconds."""
    if (value := number_of(category, decimal)) is not None:
        return value, "" if math.isnan(value) else PLAIN
    if len(category) > _LONGEST:
        return math.nan, category
    if match := _DURATION.fullmatch(category):
        days, hours, minutes, seconds = map(float, match.groups("0"))
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds, PLAIN
    if match := _TWO_UNITS.fullmatch(category):
        whole, form = amount_of("".join(match.groups()[:3]), decimal)
        return whole + int(match[4]) / (60 if match[2] in "hm" else 12), form
    match = _AMOUNT.fullmatch(category)
    if match is None or (value := number_of(match["number"], decimal)) is None:
        return math.nan, category
    unit = re.sub(r"(?<=[a-z]{2})s\b", "", match["unit"])  # a year and years
    return value, f"{match['before']}#{unit}"


def amounts_mark(counts: Mapping[str, int], decimal: DecimalMark) -> DecimalMark | None:
    """The decimal mark that reads a column as amounts; None if it is words, or a short list like 1, 2, 3+."""
    judged = dict(islice(counts.items(), _TEXTS_JUDGED))
    marks: list[DecimalMark] = [decimal, "," if decimal == "." else "."]
    readings = {mark: {key: amount_of(key, mark) for key in judged} for mark in marks}
    numbered = {mark: [key for key, (value, _) in readings[mark].items() if value == value] for mark in marks}
    mark = max(marks, key=lambda mark: len(numbered[mark]))
    forms = Counter[str]()
    for key in numbered[mark]:
        forms[readings[mark][key][1]] += judged[key]
    sizes, rows = sorted(forms.values(), reverse=True), sum(judged.values())
    if len(judged) <= 2 or 2 * len(numbered[mark]) <= len(judged):
        return None
    has_others = rows - sizes[0] > max(1, _RAREST_CODE * rows)
    is_short_list = len(judged) <= min(_SHORT_LIST, rows / 2) and has_others
    return None if is_short_list or sum(sizes[:MOST_FORMS]) < MOSTLY * sum(sizes) else mark

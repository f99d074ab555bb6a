"""What one cell means, however it is spelt: a gap, a category or a number."""

import math
import re
import unicodedata
from collections.abc import Collection
from datetime import timedelta

import numpy as np

from cellsvm_schema.reading import DecimalMark

GAPS = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n"})
# Among words these can be real categories.
GAPS_AMONG_NUMBERS = GAPS | {"none", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}", "n.a."}
BOOLEANS = (("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"), ("0", "1"))
_LONGEST_SHOWN = 60
_LONGEST_NUMBER = 400
_LARGEST_EXACT_WHOLE = 2**53


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    marks = f"[{thousands} '\N{RIGHT SINGLE QUOTATION MARK}]"
    grouped = rf"[1-9]\d{{0,2}}(?:{marks}\d{{2,3}})*{marks}\d{{3}}"  # pairs too, as in 12,34,567
    return re.compile(
        rf"(?P<sign>[-+(]?) ?[$€£¥₹]? ?(?P<late_sign>-?)(?=[{decimal}]?\d)"
        rf"(?P<whole>{grouped}|\d*)(?:[{decimal}](?P<fraction>\d*))?(?P<power>e[-+]?\d+)?"
        r" ?(?P<unit>[%$€£¥₹]?)(?P<close>[-)]?)",
        re.ASCII,
    )


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_ACCOUNTING_ZERO = re.compile(r"[$€£¥₹] ?-|- ?[$€£¥₹]")
_INFINITY = re.compile(r"[-+]?inf(inity)?")


def shown(value: object) -> str:
    """A value as a message quotes it."""
    text = repr(value)
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}..."


def text_of(value: object) -> str:
    """A cell of any type as text, without padding. A gap is empty, and 3.0 is '3'."""
    if isinstance(value, str):
        return value.strip()
    if value is None or type(value).__name__ in ("NAType", "NaTType"):  # pandas' gaps, without its import
        return ""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating):
        if math.isnan(value):
            return ""
        is_whole = value.is_integer() and abs(float(value)) <= _LARGEST_EXACT_WHOLE
        return str(int(value)) if is_whole else str(value)
    if isinstance(value, timedelta):
        return text_of(value.total_seconds())
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    return str(value)


def fold(text: str) -> str:
    """The form in which texts are compared: padding, letter case and Unicode form do not count."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    is_tidy = text.isprintable() and "  " not in text  # splitting a long text is slow
    return text.casefold().strip() if is_tidy else " ".join(text.casefold().split())


def category_of(text: str) -> str:
    """The folded text without a closing full stop; empty for every spelling of a gap."""
    key = fold(text)
    if key.endswith(".") and key[-2:-1].isalpha() and key not in GAPS_AMONG_NUMBERS:
        key = key[:-1]
    return "" if key in GAPS else key


def number_of(text: str, decimal: DecimalMark) -> float | None:
    """The number that the text spells, NaN for a gap, or None for a word."""
    key = fold(text).replace("\N{MINUS SIGN}", "-")
    if key in GAPS_AMONG_NUMBERS:
        return math.nan
    match = _NUMBER[decimal].fullmatch(key) if len(key) <= _LONGEST_NUMBER else None
    if match is None:
        if _ACCOUNTING_ZERO.fullmatch(key):
            return 0.0
        return float(key) if _INFINITY.fullmatch(key) else None
    sign, late_sign, whole, fraction, power, unit, close = match.groups("")
    signs = sign + late_sign + close
    if signs not in ("", "+", "-", "()"):  # accountants write -5 as (5) or 5-
        return None
    value = float(f"{''.join(filter(str.isdigit, whole))}.{fraction}{power}")
    if unit == "%":
        value /= 100
    return -value if signs in ("-", "()") else value


class Respelling:
    """Finds among known categories the one that another spelling means: 1 for 1.0, or yes for true."""

    def __init__(self, known: Collection[str], decimal: DecimalMark = ".") -> None:
        self._known, self._meant = known, dict[str, str | None]()
        for key in known:
            value = number_of(key, decimal)
            if value is not None and (abs(value) < _LARGEST_EXACT_WHOLE or key == text_of(value)):
                # Categories such as 2.1 and 2.10 share a value, which then means neither.
                self._meant[text_of(value)] = None if text_of(value) in self._meant else key
        if len(known) <= 3 and (pair := sorted(filter(None, known))) in map(list, BOOLEANS):
            self._meant |= {key: own for each in BOOLEANS for key, own in zip(each, pair, strict=True)}

    def find(self, category: str, decimal: DecimalMark = ".") -> str | None:
        if category in self._known:
            return category
        value = number_of(category, decimal) if self._meant else None
        return self._meant.get(category if value is None else text_of(value))

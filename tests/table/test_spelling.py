import math
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

from cellsvm.errors import DataError
from cellsvm.table.columns import numbers_in
from cellsvm.table.dates import find_order, seconds_of
from cellsvm.table.spelling import number_of

SPELLINGS = {
    "1,234.5": 1234.5,
    "1 234.5": 1234.5,
    "1\N{NO-BREAK SPACE}234.5": 1234.5,
    "1'234.5": 1234.5,
    "12,34,567": 1234567,
    "$1,200": 1200,
    "-$5": -5,
    "5 €": 5,
    "(5.5)": -5.5,
    "5.5-": -5.5,
    "\N{MINUS SIGN}5": -5,
    " +.5 ": 0.5,
    "1.5E-3": 0.0015,
    "12.5%": 0.125,
    "-Inf": -math.inf,
    **dict.fromkeys(["", "?", "NA", "n/a", "NULL", "None", "-", "nan"], math.nan),
    **dict.fromkeys(["1,5", "1.2.3", "0,123", "--5", "(5", "5 kg", "1_000", "0x10", "e5", "$"]),
}


@pytest.mark.parametrize(("text", "value"), SPELLINGS.items())
def test_a_number_means_the_same_alone_and_in_a_column_with_either_mark(text, value):
    for decimal, spelt in ((".", text), (",", text.translate(str.maketrans(".,", ",.")))):
        np.testing.assert_equal(number_of(spelt, decimal), value)
        values, words = numbers_in(pa.chunked_array([["7"] * 40, [spelt]]), decimal)
        np.testing.assert_equal(values[-2:], [7, math.nan if value is None else value])
        assert list(words) == ([40] if value is None else [])


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-25T14:30:00Z",
        "2024-03-25 16:30:00+02:00",
        "2024/3/25 14:30",
        "25/03/2024 14:30",
        "3/25/24 2:30 PM",
        "25.03.2024, 14:30:00",
        "25-Mar-24 14:30",
        "Monday, March 25th, 2024 at 2:30pm",
        "Mon, 25 Mar 2024 09:30:00 -0500",
        "20240325 14:30",
    ],
)
def test_a_moment_means_the_same_in_every_spelling(text):
    assert (
        seconds_of(text, find_order([text], "when")) == datetime(2024, 3, 25, 14, 30, tzinfo=UTC).timestamp()
    )


@pytest.mark.parametrize("text", ["may", "2024-02-30", "soon", "room 12 14", "13/13/2024"])
def test_what_is_no_date_is_not_read_as_one(text):
    assert seconds_of(text, "dmy") is None


def test_day_and_month_are_never_guessed():
    assert find_order(["01/02/2024", "01/13/2024"], "when") == "mdy"
    assert find_order(["01.02.2024"], "when") == "dmy"
    with pytest.raises(DataError, match=r"'01/02/2024'.*date_dmy"):
        find_order(["01/01/2024", "01/02/2024"], "when")

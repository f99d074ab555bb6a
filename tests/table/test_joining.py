import pandas as pd
import pyarrow as pa
import pytest

from cellsvm.errors import DataError
from cellsvm.features.batches import values_of
from cellsvm.table import as_table, read_table, reading_of
from cellsvm.table.joining import Joining

LAYOUT = ["price", "day", "town"]
SAME_ROWS = {
    "plain": b"price,day,town\n1234.5,2024-02-13,a\n0.25,2024-03-01,b\n",
    "german": b"Town;PRICE;day\na;1.234,5;13.02.2024\nb;0,25;01.03.2024\n",
    "american": b'day,price,town,more\n02/13/2024,"1,234.5",a,1\n03/01/2024,0.25,b,2\n',
    "frame": pd.DataFrame(
        {
            "price": [1234.5, 0.25],
            "day": pd.to_datetime(["2024-02-13", "2024-03-01"]),
            "town": pd.Categorical(["a", "b"]),
        }
    ),
}


def join(*given):
    tables = [read_table(each) if isinstance(each, bytes) else as_table(each) for each in given]
    joining = Joining(LAYOUT, (), reading_of(tables[0]), [table.slice(0, 0) for table in tables])
    joining.learn_spellings(joining.conformed(0, tables[0]))
    (raw,) = values_of(pa.concat_tables(map(joining.conformed, range(len(tables)), tables)), 0)
    return raw


@pytest.mark.parametrize("second", SAME_ROWS)
@pytest.mark.parametrize("first", SAME_ROWS)
def test_rows_mean_the_same_after_joining_however_each_file_spelt_them(first, second):
    raw = join(SAME_ROWS[first], SAME_ROWS[second])
    assert raw.numbers([0])[:, 0].tolist() == [1234.5, 0.25] * 2
    assert (raw.seconds(1, None) / 86_400).tolist() == [19_766, 19_783] * 2
    assert raw.columns[2].cast(pa.string()).to_pylist() == ["a", "b"] * 2


def test_what_a_short_file_cannot_show_is_as_in_the_training_file():
    raw = join(SAME_ROWS["german"], b"price;day;town\n1500;01/03/2024;a\n")
    assert (raw.numbers([0])[2, 0], raw.seconds(1, None)[2] / 86_400) == (1500, 19_783)


@pytest.mark.parametrize(
    ("old", "new", "joined"),
    [
        (["No", "Yes"], [True, False], ["Yes", "No"]),
        (["0123", "4567"], [123, 89], ["0123", "89"]),
        (["1", "gold"], ["1.0", "yes"], ["1", "yes"]),
        (["a", "9" * 19], ["9" * 18 + "8", "a"], ["9" * 18 + "8", "a"]),
        (["2.1", "2.10"], ["2.10", "2.100"], ["2.10", "2.100"]),
    ],
)
def test_a_category_in_another_spelling_stays_the_same_category(old, new, joined):
    raw = join(*(pd.DataFrame({"price": 1, "day": 1, "town": towns}) for towns in (old * 2, new)))
    assert raw.columns[2].cast(pa.string()).to_pylist() == old * 2 + joined


def test_a_missing_column_is_named():
    with pytest.raises(DataError, match=r"no column 'price'.*Did you mean 'prize'"):
        join(SAME_ROWS["plain"], b"prize,day,town\n1,2024-01-01,a\n")

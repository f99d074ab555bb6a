"""Rows of a CSV that are not data, and empty ones that are."""

import pytest

from cellsvm.errors import DataError
from cellsvm.table import read_table, reading_of
from cellsvm_schema.reading import ReadOptions

HEADER = "shop,area,staff,kind\n"
ROWS = "a,10.5,1,x\nb,20,2,y\nc,12.25,2,x\nd,7,5,y\ne,30,1,x\nf,9,3,y\n"
CLEAN = read_table((HEADER + ROWS).encode()).to_pydict()
ALL_ROWS = ReadOptions(all_rows=True)


@pytest.mark.parametrize(
    ("above", "below"),
    [
        ([], ["Total,88.75,14,"]),
        ([], ["TOTAL:,88.8,,"]),
        ([], ["Yhteensä,88.75,14,"]),
        ([], [",88.75,,"]),
        ([], ["Sum,88.75,14,", "Average,14.79,2.3,"]),
        ([], ["Total,88.75,14,", "Source: the census,,,"]),
        ([",m²,,"], []),
        ([",-,-,"], []),
        (["-,[sq ft],people,-"], ["Grand total,88.75,14,"]),
    ],
)
def test_units_and_totals_are_skipped_and_recorded(above, below):
    content = (HEADER + "".join(row + "\n" for row in above) + ROWS + "\n".join(below)).encode()
    table = read_table(content)
    assert table.to_pydict() == CLEAN
    assert list(reading_of(table).margin_rows) == above + below
    assert len(read_table(content, ALL_ROWS)) == len(table) + len(above + below)


@pytest.mark.parametrize(
    "text",
    [
        HEADER + ROWS + "Total,11,4,x\n",
        HEADER + ROWS + "g,1000,14,x\n",
        HEADER + "z,unknown,,x\n" + ROWS,
        HEADER + "z,-,-,x\n" + ROWS,
        "x,y\n1,2\n2,4\n3,6\n",
        "x,kind\n1,total\n2,part\n3,total\n",
    ],
)
def test_rows_that_only_resemble_them_stay(text):
    assert len(read_table(text.encode())) == text.count("\n") - 1


@pytest.mark.parametrize("text", [HEADER + ROWS + "Total,500,,\n", HEADER + "name,size,people,type\n" + ROWS])
def test_a_doubtful_row_names_the_option_that_keeps_it(text):
    with pytest.raises(DataError, match="all_rows=true"):
        read_table(text.encode())
    assert len(read_table(text.encode(), ALL_ROWS)) == 7


@pytest.mark.parametrize(
    ("text", "first_column"),
    [
        ("a,b\n,\n1,2\n,\n\n3,4\n,\n,\n", ["", "1", "", "3"]),
        (",\n1,2\n,\n3,4\n", ["", "1", "", "3"]),
        ('a\n1\n\n""\n3\n\n', ["1", "", "", "3"]),
    ],
)
def test_a_row_of_gaps_keeps_its_place(text, first_column):
    assert read_table(text.encode(), expected=["a", "b"])[0].to_pylist() == first_column
    table = read_table(text.encode())
    assert (table[0].to_pylist(), reading_of(table).kept_empty_rows) == (first_column, 2)


def test_empty_rows_beside_units_and_totals_go_with_them():
    table = read_table(b"item,a,b\n,,\n,kg,m\nx,1,2\n,,\ny,3,5\n,,\nTotal,4,7\n,,\nSource: us,,\n")
    assert (table["item"].to_pylist(), reading_of(table).kept_empty_rows) == (["x", "", "y"], 1)


def test_a_surveys_second_row_of_headings_is_skipped():
    table = read_table(b"id,Do you cycle?,Where?\n,Response,Open-Ended Response\n1,Yes,Bonn\n2,No,Graz\n")
    assert (len(table), reading_of(table).margin_rows) == (2, (",Response,Open-Ended Response",))

import datetime
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from cellsvm.errors import DataError, LimitError
from cellsvm.table import as_table, describe_columns, read_table, reading_of

COLUMNS = {"x": [1.5, None], "colour": ["red", "blue"]}
FRAME = pd.DataFrame(COLUMNS)


@pytest.mark.parametrize(
    "text",
    [
        *(FRAME.to_json(orient=orient) for orient in ("records", "columns", "index", "split")),
        FRAME.to_json(orient="records", lines=True),
        '{"rows": [{"x": 1.5, "colour": "red"}, {"colour": "blue"}]}',
        '{"x": [1.5, NaN], "colour": ["red", "blue"]}',
        '[["x", "colour"], [1.5, "red"], [null, "blue"]]',
        '["x", "colour"]\n[1.5, "red"]\n\n[null, "blue"]\n',
    ],
)
def test_every_usual_shape_of_json_gives_the_same_table(text):
    assert read_table(text.encode()).to_pydict() == COLUMNS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}\n{"a": }\n', "Line 2 is not valid JSON"),
        ('[{"a": 1},\n{"a": 2},]', "line 2"),
        ("[[1, 2], [3]]", "Row 2 has 1 cells"),
        ('[{"a": 1}, 5]', "Row 2 is 5"),
        ("[1, 2, 3]", "Row 1 is 1"),
        ('{"a": [1, 2], "b": [3]}', "same length"),
    ],
)
def test_json_that_is_no_table_is_refused_with_the_place(text, message):
    with pytest.raises(DataError, match=message):
        read_table(text.encode())


def test_deep_nesting_and_scattered_keys_are_past_the_limits():
    with pytest.raises(LimitError, match="nested"):
        read_table(b"[" * 100_000)
    with pytest.raises(LimitError, match="same keys"):
        as_table([{f"key{row}": 1} for row in range(2000)])


@pytest.mark.parametrize(
    "data", [FRAME, pl.DataFrame(COLUMNS), COLUMNS, FRAME.to_dict("records"), FRAME.convert_dtypes()]
)
def test_frames_and_records_give_the_same_table(data):
    assert as_table(data).to_pydict() == COLUMNS


@pytest.mark.parametrize(
    "make", [list, np.array, np.asfortranarray, pd.DataFrame, lambda rows: np.array(rows, object)]
)
def test_columns_without_names_are_numbered(make):
    table = as_table(make([[1, 2], [3, 4], [5, 6]]))
    assert table.to_pydict() == {"c1": [1, 3, 5], "c2": [2, 4, 6]}
    assert not reading_of(table).header


def test_a_column_of_mixed_types_keeps_every_cell_as_text():
    table = as_table(pd.DataFrame({"mixed": [1, "two", 3.5, None, pd.NA, 10**30]}))
    assert table["mixed"].to_pylist() == ["1", "two", "3.5", "", "", str(10**30)]


@pytest.mark.parametrize("data", [np.ones(3), np.ones((2, 2, 2)), np.ones((2, 2), complex), "text", None])
def test_what_is_not_a_table_is_refused(data):
    with pytest.raises(DataError):
        as_table(data)


def test_columns_are_described_by_what_most_of_their_cells_hold():
    rows = range(20)
    frame = {
        "number": [f"{row}.5" if row else "?" for row in rows],
        "boolean": [row % 2 == 0 for row in rows],
        "category": [["red", " RED", "blue", "NA"][row % 4] for row in rows],
        "date": [datetime.date(2024, 1, row + 1) for row in rows],
        "id": [f"user-{row}" for row in rows],
        "text": [f"the note on row {row}" for row in rows],
        "empty": [None] * 20,
    }
    for data in (pd.DataFrame(frame), pl.DataFrame(frame)):
        described = describe_columns(as_table(data))
        assert [column.kind for column in described] == list(frame)
        assert [column.missing for column in described] == [1, 0, 5, 0, 0, 0, 20]


def test_importing_the_readers_loads_no_heavy_library():
    check = "import sys, cellsvm.table; print({'pandas', 'sklearn', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"

import csv
import io
import os
import subprocess
import sys
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from cellsvm.core.arrays import pack, unpack
from cellsvm.errors import DataError
from cellsvm.features.encoder import Encoder
from cellsvm.table import as_table, read_table


def as_file(columns, *, delimiter=",", header=True):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(
        [columns] * header + [*zip(*columns.values(), strict=True)]
    )
    return read_table(text.getvalue().encode())


def test_every_form_of_the_same_rows_gives_the_same_features(survey, shop):
    fitted = survey(shop).encoder
    expected = fitted.features(shop)
    assert expected.dtype == np.float32 and expected.flags.c_contiguous and np.isfinite(expected).all()
    assert np.isin(expected[:, fitted.is_indicator], [0, 1]).all()
    encoder = unpack(Encoder, pack(fitted))
    frame = pd.DataFrame(shop)
    inputs = frame.drop(columns="y")
    forms = [
        frame[frame.columns[::-1]].assign(extra=1),
        frame.drop(columns=["constant", "code", "y"]).rename(columns=lambda name: f" {name.upper()}"),
        frame.astype({"colour": "category", "seen": "datetime64[ns]"}).assign(member=frame.member == "yes"),
        pl.DataFrame(shop),
        frame.to_dict("records"),
        frame.rename(columns=str.title).to_dict("records"),
        inputs.to_numpy(),
        inputs.to_numpy().tolist(),
        as_file(shop),
        as_file({name: shop[name] for name in inputs}, header=False),
    ]
    for data in forms:
        np.testing.assert_array_equal(encoder.features(data), expected)
    for row, record in enumerate(frame.to_dict("records")[:20]):
        np.testing.assert_array_equal(encoder.features([record])[0], expected[row])
    for nothing in ([], frame[:0], as_file(shop).slice(0, 0)):
        assert encoder.features(nothing).shape == (0, expected.shape[1])


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (pd.period_range("2020-01", periods=40, freq="M"), "date"),
        (pd.date_range("2020-01-01", periods=40, freq="7h", tz="Europe/Paris"), "date"),
        (pd.to_timedelta(np.arange(40), "h"), "number"),
        (pd.cut(np.arange(40), 4), "category"),
        (pd.Categorical([1, 2, 3, None] * 10), "category"),
        (pd.array([1, None, 3, 4] * 10, "Int64"), "number"),
        (pd.array([True, None, False, True] * 10, "boolean"), "boolean"),
    ],
)
def test_pandas_own_types_mean_the_same_in_a_frame_and_in_records(survey, cells, kind):
    frame = pd.DataFrame({"x": cells, "y": [0, 1] * 20})
    result = survey(frame)
    assert result.encoder.inputs[0].kind == kind
    np.testing.assert_array_equal(result.encoder.features(frame.to_dict("records")), result.sample.features)


def test_a_european_spreadsheet_gives_the_clean_file_s_model(survey, shop):
    marks = str.maketrans(".,", ",.")
    saved = {
        **shop,
        "price": ["?" if price is None else f"{price:,}".translate(marks) for price in shop["price"]],
        "colour": [f" {colour.upper()}" if row % 2 else colour for row, colour in enumerate(shop["colour"])],
        "seen": [datetime.fromisoformat(text).strftime("%d.%m.%Y %H:%M") for text in shop["seen"]],
    }
    clean, messy = survey(as_file(shop)), survey(as_file(saved, delimiter=";"))
    np.testing.assert_array_equal(messy.sample.features, clean.sample.features)
    np.testing.assert_array_equal(
        clean.encoder.features(as_file(saved, delimiter=";")), messy.encoder.features(shop)
    )


def test_a_headerless_file_predicts_with_or_without_its_target(survey):
    table = read_table(b"a,1.5,7\nb,2.5,9\n")
    encoder = survey(table, target="c1").encoder
    for data in (table, [[1.5, 7], [2.5, 9]], read_table(b"p,q\n1.5,7\n2.5,9\n")):
        assert encoder.features(data).tolist() == [[1.5, 7], [2.5, 9]]
    assert encoder.targets(table)[0].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([{"a": 1, "b": 2}, {"a": 1}], "Row 2 has no column 'b'"),
        ({"a": [1], "bb": [2]}, "no column 'b'.*'bb'"),
        ([[1, 2, 3]], "3 unnamed columns, but the model takes 2"),
        (np.ones((1, 1)), "1 unnamed columns"),
        ([[1, 2], [3]], "Row 2 has 1 cells"),
        ([1, 2], "Row 1 is 1"),
        ([[1, 2], [3, "many"]], "row 2, column 'b', 'many' is not a number"),
        ({"a": ["1", "x"], "b": [1, 2]}, "row 2, column 'a', 'x' is not a number"),
        (np.array([[1, 2], [np.inf, 3]]), "row 2, column 'a', 'inf' is infinite"),
        (np.array([[1, np.inf]], np.float16), "row 1, column 'b', 'inf' is infinite"),
        ([[1, 10**350]], "row 1, column 'b'.*is infinite"),
        ([{"a": [1], "b": 2}], "Row 1, column 'a'"),
    ],
)
def test_a_mistake_at_prediction_names_its_place(survey, data, message):
    encoder = survey({"a": [1, 2], "b": [3, 5], "y": [0, 1]}).encoder
    with pytest.raises(DataError, match=message):
        encoder.features(data)


def test_a_name_in_another_case_never_stands_in_for_its_twin(survey):
    encoder = survey({"x": [1, 2], "X": [3, 5], "y": [0, 1]}).encoder
    assert encoder.features([{"X": 8, "x": 9}]).tolist() == [[9, 8]]
    with pytest.raises(DataError, match="no column 'X'"):
        encoder.features([{"x": 9}])


def test_targets_are_read_for_scoring(survey):
    words = survey({"x": [1, 2], "y": ["keep", "drop"]}).encoder
    np.testing.assert_equal(words.targets(as_table({"Y": ["drop", None, " KEEP"]}))[0], [0, np.nan, 1])
    with pytest.raises(DataError, match="row 2, column 'y', 'ask' is not a class"):
        words.targets(as_table({"y": ["drop", "ask", "ask"]}))
    whole = survey({"x": [1, 2], "y": [-1, 1]}).encoder
    np.testing.assert_equal(whole.targets(as_table({"y": ["1.0", "NA", "-1"]}))[0], [1, np.nan, 0])
    amounts = survey({"x": [1, 2], "y": [0.5, 1]}).encoder
    np.testing.assert_equal(amounts.targets(as_table({"y": ["1,200.5", ""]}))[0], [1200.5, np.nan])


def test_hashes_are_the_same_in_another_process(survey, shop, tmp_path):
    encoder = survey(shop, group="colour").encoder
    (tmp_path / "encoder").write_bytes(pack(encoder))
    pd.DataFrame(shop).to_csv(tmp_path / "shop.csv", index=False)
    script = (
        "from pathlib import Path; from cellsvm.core.arrays import unpack\n"
        "from cellsvm.table import read_table\n"
        "from cellsvm.features.encoder import Encoder\n"
        "encoder = unpack(Encoder, Path('encoder').read_bytes())\n"
        "rows = encoder.training_rows(read_table(Path('shop.csv')), 0)\n"
        "print(rows.identity.sum(), rows.group.sum())"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "123"}
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True
    )
    rows = encoder.training_rows(as_table(shop), 0)
    assert printed.split() == [str(rows.identity.sum()), str(rows.group.sum())]


@pytest.mark.parametrize(
    "moments",
    [
        ["2024-03-25", "1969-12-31", "2025-01-02"],
        ["2024-03-25 14:30", "2024-03-26T01:02:03.25", " NA "],
        ["2024-03-25T14:30:00Z", "2024-03-25 16:30:00-02:30", None],
        ["2024-03-25T14:30:00Z", "2024-03-25 16:30", "2024-03-25 2:30 PM"],
    ],
)
def test_dates_in_a_table_and_in_records_give_the_same_features(survey, moments):
    days = [f"2024-{month:02}-{month + 9} {month:02}:00Z" for month in range(1, 13)]
    encoder = survey({"when": days, "y": ["a", "b"] * 6}).encoder
    records = [{"when": moment} for moment in moments]
    np.testing.assert_array_equal(encoder.features(as_table(records)), encoder.features(records))


def test_mixed_types_in_a_batch_of_records_are_not_confused(survey):
    encoder = survey({"kind": ["1", "true", "x"] * 4, "y": ["a", "b"] * 6}).encoder
    records = [{"kind": cell} for cell in (1, True, " x", None)]
    alone = np.vstack([encoder.features([record]) for record in records])
    np.testing.assert_array_equal(encoder.features(records), alone)


def test_a_closing_full_stop_does_not_make_another_category(survey):
    encoder = survey({"job": ["admin.", "cook", "pilot"] * 4, "y": ["a", "b"] * 6}).encoder
    np.testing.assert_array_equal(
        encoder.features([["admin"], ["Cook."]]), encoder.features([["admin."], ["cook"]])
    )

"""Columns that can be read in more than one way."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from cellsvm import Regressor
from cellsvm.errors import DataError
from cellsvm.table import read_table

ROWS = 120
VALUES = np.random.default_rng(0).permutation(np.arange(ROWS) * 12.5 + 0.5)
Y = np.arange(ROWS) % 2


@pytest.fixture
def fit(survey):
    def run(cells, name="k", **options):
        return survey(pd.DataFrame({name: cells, "y": Y}), **options)

    return run


def first_feature(encoder, cells):
    return encoder.features([[cell] for cell in cells])[:, 0].tolist()


@pytest.mark.parametrize(
    ("spell", "scale"),
    [
        (lambda value: f"{value} kg", 1),
        (lambda value: f"{value:,} sq ft", 1),
        (lambda value: f"USD {value}", 1),
        (lambda value: f"{value}°C", 1),
        (lambda value: f"{value} m2".replace(".", ","), 1),
        (lambda value: f"{value} year{'s' * int(value > 1)}", 1),
        (lambda value: f"${value}M", 1),
        (lambda value: f"${value}K" if value < 1000 else f"${value / 1000}M", 1000),
        (lambda value: str(pd.Timedelta(hours=value)), 3600),
        (lambda value: f"{value:.1f}/100", 1),
        (lambda value: f"{int(value)}h" + " 30min" * bool(value % 1), 1),
        (lambda value: f"{int(value)}'{value % 1 * 12:.0f}\"", 1),
    ],
)
def test_numbers_with_a_unit_are_numbers(fit, spell, scale):
    cells = list(map(spell, VALUES))
    result = fit(cells)
    assert (result.encoder.inputs[0].kind, result.remarks.warnings) == ("number", [])
    expected = (VALUES - np.median(VALUES)) * scale
    np.testing.assert_allclose(result.sample.features[:, 0], expected, rtol=1e-6)
    np.testing.assert_allclose(first_feature(result.encoder, cells), expected, rtol=1e-6)


def test_another_unit_is_refused_and_none_is_the_same_unit(fit):
    encoder = fit([f"{value} kg" for value in VALUES]).encoder
    assert len(set(first_feature(encoder, ["70 KG", "70kg", 70]))) == 1
    with pytest.raises(DataError, match="row 1, column 'k', '70 lb' is not a number"):
        encoder.features([["70 lb"]])


def test_each_word_among_numbers_is_a_category_and_a_new_one_is_refused(fit):
    result = fit(["Unknown", "***", "***", ">200", *range(ROWS - 4)], sample_rows=20)
    assert "row 1, column 'k', 'Unknown' is not a number" in result.remarks.warnings[0]
    features = result.encoder.features([["7"], [">7"], ["***"], ["unknown"], [None]])
    assert features[0, 0] == features[1, 0] != features[2, 0] == 0
    assert features[:, 1:].tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0]]
    with pytest.raises(DataError, match="'old' is not a number"):
        result.encoder.features([["old"]])


@pytest.mark.parametrize(
    "cells", [[">20", *range(19)] * 6, ["5 lb", *(f"{k} kg" for k in range(19))] * 6, ["x", 1, 2] * 40]
)
def test_a_bound_another_unit_or_a_word_in_a_short_list_is_named(fit, cells):
    (warning,) = fit(cells).remarks.warnings
    assert warning.startswith(f"In row 1, column 'k', {cells[0]!r}")


def test_a_new_code_among_many_is_only_unseen(fit):
    encoder = fit([f"V{row % 8}" if row < 16 else 400 + row % 30 for row in range(ROWS)]).encoder
    warnings = encoder.encode([["V1"], ["V99"], ["428"]])[1]
    assert [(each.kind, each.rows.tolist()) for each in warnings] == [("unseen_category", [1])]


@pytest.mark.parametrize(("singles", "is_warned_of"), [(5, True), (50, False)])
def test_a_new_category_is_warned_of_only_where_that_is_unusual(fit, singles, is_warned_of):
    encoder = fit([f"job {row if row < singles else -(row % 5)}" for row in range(ROWS)]).encoder
    assert bool(encoder.encode([["pilot"]])[1]) == is_warned_of


WEEKS = pd.date_range("2021-01-04", periods=ROWS, freq="7D")
QUARTERS = pd.date_range("1995-01-01", periods=ROWS, freq="QS")


@pytest.mark.parametrize(
    ("days", "cells"),
    [
        (WEEKS, (WEEKS - pd.Timestamp("1899-12-30")).days),
        (WEEKS, WEEKS.strftime("%Y%m%d").astype(int)),
        (WEEKS, [int(day.timestamp()) for day in WEEKS]),
        (WEEKS, WEEKS.strftime("%G-W%V")),
        (QUARTERS, QUARTERS.strftime("%m/%Y")),
        (QUARTERS, QUARTERS.to_period("Q").astype(str)),
        (QUARTERS, [f"Q{day.quarter} {day.year}" for day in QUARTERS]),
    ],
)
def test_dates_are_told_by_their_values_whatever_their_name(fit, days, cells):
    np.testing.assert_array_equal(fit(cells, "ordered").sample.features, fit(days).sample.features)


@pytest.mark.parametrize(
    "cells",
    [
        np.random.default_rng(0).normal(44_000, 900, ROWS).round(),
        [43_002 + 100 * (row // 20) + row % 20 for row in range(ROWS)],
        40_001 + 5 * np.arange(ROWS),
    ],
)
def test_amounts_postcodes_and_serial_numbers_are_no_dates(fit, cells):
    assert fit(cells).encoder.inputs[0].kind == "number"


def test_codes_too_long_for_a_float_are_still_told_apart(fit):
    codes = [str(10**18 + 10**6 * (row % 20)) for row in range(ROWS)]
    assert len(set(fit(codes, numbered=True).encoder.features([[code] for code in codes])[:, -1])) == 20


def test_what_is_left_out_is_named(survey):
    result = survey({"key": [f"u{row}" for row in range(ROWS)], "long": 10**18 + Y, "y": Y})
    assert [column.used for column in result.encoder.inputs] == [False, True]
    assert "'key'" in result.remarks.warnings[0]


@pytest.mark.parametrize(
    ("name", "cells", "kind", "later"),
    [
        ("damage", ["None"] * 110 + ["Minor", "Major"] * 5, "category", "Total"),
        ("salary_to_date", 30_000 + 100 * np.arange(ROWS), "number", 75_000),
        ("due_date", 40_000 + np.arange(ROWS), "date", 75_000),
        ("paid", [f"2024-01-{1 + row % 28:02}" for row in range(100)] + ["never"] * 20, "category", "soon"),
    ],
)
def test_a_guess_at_dates_never_leads_to_a_refusal(fit, name, cells, kind, later):
    encoder = fit(cells, name).encoder
    assert encoder.inputs[0].kind == kind
    assert np.isfinite(encoder.features([[later]])).all()


@pytest.mark.parametrize(("first", "step"), [("2023-01-01", "77h"), ("1965-01-01", "30D")])
def test_dates_are_the_same_in_pandas_json(fit, survey, first, step):
    frame = pd.DataFrame({"born_on": pd.date_range(first, periods=ROWS, freq=step), "y": Y})
    epoch = frame.assign(born_on=frame.born_on.dt.as_unit("ms").astype("int64"))
    saved, result = read_table(epoch.to_json(orient="records").encode()), survey(frame)
    np.testing.assert_allclose(result.encoder.features(saved), result.sample.features, atol=1e-5)
    np.testing.assert_allclose(survey(saved).encoder.features(frame), result.sample.features, atol=1e-5)


def test_a_time_with_a_zone_never_stands_for_one_without(fit):
    plain = pd.date_range("2023-04-01", periods=ROWS, freq="7h")
    zoned = plain.tz_localize("America/New_York")
    with pytest.raises(DataError, match=r"column 'k'.* has no time zone"):
        fit(zoned).encoder.features(pd.DataFrame({"k": plain}))
    with pytest.raises(DataError, match=r"column 'k'.* has a time zone"):
        fit(plain).encoder.features([["2023-05-01T10:00+02:00"]])
    assert len(set(first_feature(fit(zoned).encoder, ["2023-05-01T10:00-04:00", "2023-05-01T14:00Z"]))) == 1


@pytest.mark.parametrize("levels", [["low", "mid", "high", "top"], [30, 20, 10, 40]])
def test_an_ordered_category_keeps_its_order(fit, levels):
    encoder = fit(pd.Categorical.from_codes(np.arange(ROWS) % 3, levels, ordered=True)).encoder
    assert encoder.features([[level] for level in levels])[:, -1].tolist() == [0, 1, 2, 3]


def test_a_category_is_found_by_its_value_unless_two_share_it(fit):
    encoder = fit(pd.Categorical(["1", "007", "2.1", "2.10"] * 30)).encoder
    features, (warning,) = encoder.encode([["1.0"], ["1"], [7], ["007"], ["2.100"]])
    assert (features[[0, 2]].tolist(), warning.rows.tolist()) == (features[[1, 3]].tolist(), [4])


def test_an_empty_row_of_a_sheet_gets_its_answer_and_is_not_trained_on(survey):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [[], ["a", "b"], [1, 5], [], [2, 6], [None, 6], [3, 7]]:
        book.active.append(row)
    book.save(file)
    table = read_table(file.getvalue())
    result = survey(table, target=None, scenario="one_class")
    assert (result.rows, result.sample.number.tolist()) == (4, [0, 2, 3, 4])
    for rows in (table, [[2, 6], [None, None]]):
        features, warnings = result.encoder.encode(rows)
        assert (len(features), [(kind, at.tolist()) for kind, _, at in warnings]) == (
            len(rows),
            [("empty_row", [1])],
        )


def test_fit_takes_types_and_the_names_of_columns():
    X = pd.DataFrame({"Zip": np.arange(ROWS) % 5, "shop": np.arange(ROWS) % 12})
    model = Regressor(gamma=1, C=1, n_jobs=1).fit(X, VALUES, groups="shop", types={"zip": "category"})
    assert (model.report_.columns[0].kind, model.model_.encoder.group) == ("category", 1)
    with pytest.raises(DataError, match="no column 'code', named in types"):
        Regressor().fit(X, VALUES, types={"code": "category"})

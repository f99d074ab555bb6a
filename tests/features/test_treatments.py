import numpy as np
import pandas as pd
import pytest

from cellsvm.errors import DataError
from cellsvm.features.categories import ONE_HOT_BUDGET
from cellsvm.table import as_table, read_table
from cellsvm_schema.reading import ReadOptions

ROWS = 200
NOISE = np.random.default_rng(0).normal(size=ROWS)
Y = np.arange(ROWS) % 2


@pytest.fixture
def treat(survey):
    """A column's description and features, as the first of a file with another feature."""

    def run(cells, name="column", **options):
        text = pd.DataFrame({name: cells, "noise": NOISE, "y": Y}).to_csv(index=False)
        result = survey(read_table(text.encode(), ReadOptions(**options)))
        return result.encoder.inputs[0], result.sample.features[:, result.encoder.sources == 0]

    return run


@pytest.mark.parametrize(
    ("name", "cells", "kind", "width"),
    [
        ("same", ["k"] * ROWS, "category", 0),
        ("same", [5] * ROWS, "number", 0),
        ("blank", ["?"] * ROWS, "empty", 0),
        ("key", [f"u{row}" for row in range(ROWS)], "id", 0),
        ("note", [f"a remark on row {row}" for row in range(ROWS)], "text", 0),
        ("record", range(1, ROWS + 1), "id", 0),
        ("customerId", np.argsort(NOISE) * 13, "id", 0),
        ("", np.argsort(NOISE), "id", 0),
        ("x", range(1, ROWS + 1), "number", 1),
        ("built", range(1800, 1800 + ROWS), "number", 1),
        ("income", np.argsort(NOISE) * 13, "number", 1),
        ("shop_id", np.arange(ROWS) % 5, "number", 1),
        ("member", ["Yes", "no"] * 100, "boolean", 1),
        ("sex", ["f", "m", "", "m"] * 50, "category", 2),
        ("doors", ["2", "3", "4", "5more"] * 50, "category", 4),
        ("year", [f"{1900 + row}-01-01" for row in range(ROWS)], "date", 3),
        ("hour", pd.date_range("2024-01-01", periods=ROWS, freq="5min"), "date", 1),
        ("stamp", pd.date_range("2024-01-01", periods=ROWS, freq="77h"), "date", 7),
    ],
)
def test_each_kind_of_column_gets_its_treatment(treat, name, cells, kind, width):
    column, features = treat(cells, name)
    assert (column.kind, features.shape[1], column.used) == (kind, width, width > 0)
    assert column.treatment.startswith("Unused") == (width == 0)


def test_counters_and_free_text_are_kept_where_they_may_be_all_there_is(survey):
    array = as_table(np.column_stack([np.arange(ROWS), NOISE, Y]))
    assert survey(array, target="c3").sample.features.shape[1] == 2
    assert survey({"id": np.arange(ROWS), "y": Y}).sample.features.shape[1] == 1
    notes = survey({"note": [f"a remark on row {row}" for row in range(ROWS)], "y": Y})
    np.testing.assert_allclose(np.expm1(notes.sample.features[10]), [18, 5, 2], rtol=1e-5)


def test_a_stray_word_among_numbers_is_flagged_unless_types_makes_all_categories(treat):
    cells = [*(np.arange(ROWS - 1) % 10), "oops"]
    assert treat(cells)[1][-3:].tolist() == [[3, 0], [4, 0], [0, 1]]
    assert treat(cells, types={"column": "category"})[1].shape[1] == 11


def test_ambiguous_dates_are_refused_unless_types_says_so(treat):
    cells = ["01/02/2024", "01/03/2024"] * 100
    with pytest.raises(DataError, match="date_dmy"):
        treat(cells)
    assert np.ptp(treat(cells, types={"column": "date_dmy"})[1][:, 0]) == 29
    assert np.ptp(treat(cells, types={"column": "date_mdy"})[1][:, 0]) == 1


def test_gaps_get_the_median_and_a_flag_only_if_training_had_them(survey):
    encoder = survey({"a": [1, 2, 10, None], "b": [1, 2, 4, 9], "y": [0, 1, 0, 1]}).encoder
    for gap in (None, np.nan, "", "?", "NA"):
        assert encoder.features([[gap, gap]]).tolist() == [[2, 3, 1]]
    assert encoder.features(np.full((1, 2), np.nan)).tolist() == [[2, 3, 1]]
    assert (encoder.sources.tolist(), encoder.is_indicator.tolist()) == ([0, 1, 0], [False, False, True])


@pytest.mark.parametrize(
    ("unit", "offset"), [(1e-60, 0), (1e60, 0), (1e300, 0), (1e-310, 0), (9, 1.7e9), (1e-6, 5)]
)
def test_no_unit_or_offset_is_lost_in_float32(survey, unit, offset):
    result = survey({"wild": NOISE * unit + offset, "tame": NOISE * 100 + 2020, "y": Y})
    wild, tame = result.sample.features.T
    assert np.corrcoef(wild, NOISE)[0, 1] > 1 - 1e-9
    np.testing.assert_array_equal(tame, np.float32(NOISE * 100 + 2020))
    assert np.isfinite(result.encoder.features(np.array([[1.7e308, -1.7e308]])) ** 2).all()


def test_scaling_none_leaves_the_numbers_alone(survey):
    values = NOISE * 1e6 + 1.7e9
    features = survey({"x": values, "y": Y}, scaling="none").sample.features
    np.testing.assert_array_equal(features[:, 0], np.float32(values))


def test_rare_and_unseen_categories_share_one_indicator(survey):
    cells = ["a", "b", "c"] * 1000 + [f"rare{number}" for number in range(60)]
    encoder = survey({"x": cells, "y": np.arange(len(cells)) % 2}).encoder
    common, rare, unseen = encoder.features([["a"], ["rare9"], ["new"]])
    assert len(common) == 32 and common.sum() == rare.sum() == 1
    assert rare.tolist() == unseen.tolist() != common.tolist()


def test_many_category_columns_share_a_bounded_number_of_features(survey):
    rng = np.random.default_rng(0)
    columns = {f"k{number}": rng.choice(list("abcdefghijklmnopqrst"), ROWS) for number in range(100)}
    assert survey({**columns, "y": Y}).sample.features.shape[1] <= ONE_HOT_BUDGET


@pytest.mark.parametrize("unit", [1, 1e60, 1e-60])
def test_target_means_carry_a_category_s_signal_but_never_a_row_s_own_target(survey, unit):
    rng = np.random.default_rng(0)
    towns, effects = rng.integers(0, 300, 6000), rng.normal(size=300)
    data = {"town": [f"t{town}" for town in towns], "x": rng.normal(size=6000), "y": effects[towns] * unit}
    before = survey(data)
    assert np.corrcoef(before.sample.features[:, -1], effects[towns])[0, 1] > 0.95
    assert before.encoder.features([["unheard of", 0]])[0, -1] == 0
    data["y"][0] += 5 * unit
    after = survey(data).sample.features
    np.testing.assert_array_equal(after[0], before.sample.features[0])
    assert (after[towns == towns[0]] != before.sample.features[towns == towns[0]]).any()

from dataclasses import astuple

import numpy as np
import pyarrow as pa
import pytest

from cellsvm.core.arrays import pack
from cellsvm.core.rows import Rows
from cellsvm.errors import DataError
from cellsvm.features import tallies
from cellsvm.table import as_table, read_table

X = [0.5, 1.5, 2.5, 3.5]
PLAIN = {"x": X, "y": ["a", "b", "a", "b"]}


def with_target(y):
    return {"x": np.arange(len(y)) / 2, "y": y}


def take(columns, rows):
    return {name: [cells[row] for row in rows] for name, cells in columns.items()}


@pytest.mark.parametrize(("batch_rows", "in_spans"), [(7, False), (250, False), (7, True), (250, True)])
@pytest.mark.parametrize("most_categories", [20, 1000])
def test_batch_boundaries_change_nothing(survey, shop, batch_rows, in_spans, most_categories, monkeypatch):
    monkeypatch.setattr(tallies, "MAX_CATEGORIES", most_categories)
    weight = np.random.default_rng(1).choice([0, 0.1, 1.7], 600) * (np.arange(600) > 20)
    table = as_table({**shop, "w": weight, "late": [None] * 300 + [0, 1] * 149 + [0.5, 1]})
    options = {"weight": "w", "class_weight": "balanced", "sample_rows": 150}
    whole, cut = survey(table, **options), survey(table, batch_rows=batch_rows, in_spans=in_spans, **options)
    assert pack(whole.encoder) == pack(cut.encoder)
    np.testing.assert_equal(astuple(whole.sample), astuple(cut.sample))
    starts = range(0, 600, batch_rows)
    rows = Rows.join([cut.encoder.training_rows(table.slice(start, batch_rows), start) for start in starts])
    assert len(rows) == whole.rows
    np.testing.assert_equal(astuple(rows[np.isin(rows.number, whole.sample.number)]), astuple(whole.sample))


def test_the_sample_is_stratified_and_seeded_and_misses_nothing_rare(survey):
    y = ["big"] * 20_000 + ["small"] * 300 + ["rare"] * 3
    data = {**with_target(y), "kind": ["a", "b"] * 10_151 + ["once"]}
    result = survey(data, sample_rows=1000)
    assert result.class_counts.tolist() == [20_000, 3, 300]
    big, rare, small = np.bincount(result.sample.target.astype(int))
    assert (big, rare, small) == (pytest.approx(985, abs=100), 3, pytest.approx(50, abs=10))
    assert (np.diff(result.sample.number) > 0).all()
    assert (result.encoder.sources == 1).sum() == 3
    assert set(result.sample.number) != set(survey(data, sample_rows=1000, random_state=1).sample.number)


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (["2", "2.10", "007", "NA", "anger"], ["007", "2", "2.10", "NA", "anger"]),
        (["10", "-1", "2", "NA"], [-1, 2, 10]),
        (["+1", "-1"], ["+1", "-1"]),
        ([3.0, 1.0, np.nan], [1, 3]),
        ([True, False], ["false", "true"]),
        (["Yes", "yes", "no"], ["Yes", "no", "yes"]),
        (list(range(12)), list(range(12))),
        ([0.5, 1.0], None),
        (list(range(101)), None),
    ],
)
def test_the_target_settles_the_scenario_and_labels_stay_as_written(survey, y, classes):
    for ordered in (y, y[::-1]):
        result = survey(with_target(ordered), batch_rows=2)
        assert result.encoder.classes == classes
        assert result.config.scenario == ("classification" if classes else "regression")


@pytest.mark.parametrize(
    ("labels", "classes", "counts"),
    [
        (["keep", "KEEP", " keep", "keep.", "No", "no", "no"], ["keep", "no"], [4, 3]),
        (["1", "1.0", "1", "0"], [0, 1], [1, 3]),
        (["a", "A", "a"], ["A", "a"], [1, 2]),
    ],
)
def test_a_label_that_a_file_spells_in_several_ways_is_one_class(survey, labels, classes, counts):
    text = "x,y\n" + "".join(f"{row}.5,{label}\n" for row, label in enumerate(labels))
    result = survey(read_table(text.encode()))
    assert (result.encoder.classes, result.class_counts.tolist()) == (classes, counts)
    assert np.bincount(result.sample.target.astype(int)).tolist() == counts


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"x": [], "y": []}, {}, "no rows"),
        (with_target(["a"] * 4), {}, "only one class, 'a'"),
        (with_target([None] * 4), {}, "empty in every row"),
        ({**PLAIN, "x": [1] * 4}, {}, "no usable feature.*same value"),
        (PLAIN, {"ignore": ("x",)}, "no usable feature"),
        ({"x": X, "label": X}, {"target": "lable"}, "Did you mean 'label'"),
        (PLAIN, {"ignore": ("z",)}, "no column 'z'"),
        (PLAIN, {"target": None}, "No target"),
        (PLAIN, {"group": "y"}, "no other role"),
        (PLAIN, {"scenario": "one_class"}, "has no target"),
        (with_target(list("abc")), {"scenario": "roc"}, "Only binary"),
        (PLAIN, {"scenario": "roc", "normal_class": "c"}, "normal_class names 'c'"),
        (PLAIN, {"class_weight": {"c": 2}}, "class_weight names 'c'"),
        (PLAIN, {"class_weight": {"a": 0}}, "only one class, 'b'"),
        (with_target(X), {"loss": "hinge"}, "holds numbers, and loss='hinge'"),
        (with_target(range(13)), {}, "13 distinct whole numbers.*Set scenario"),
        (with_target(range(1001)), {"scenario": "classification"}, "more than 1000"),
        (with_target([f"k{row}" for row in range(5000)]), {}, "more than 1000"),
        (PLAIN, {"scenario": "quantile"}, "row 1, column 'y', 'a' is not a number"),
        (with_target([*range(200), "oops"]), {}, "row 201, column 'y', 'oops'"),
        (with_target([0.5, np.inf]), {}, "row 2, column 'y', 'inf' is infinite"),
        *(
            ({**PLAIN, "w": [1, 1, w, 1]}, {"weight": "w"}, "row 3, column 'w'")
            for w in (-1, np.inf, None, "x")
        ),
        ({**PLAIN, "w": [0] * 4}, {"weight": "w"}, "weight is zero"),
        ({**PLAIN, "x": [1, 2, 3, -np.inf]}, {}, "row 4, column 'x', '-inf' is infinite"),
        (PLAIN, {"fold_kind": "grouped"}, "needs a group"),
        ({**PLAIN, "t": X}, {"time": "t", "fold_kind": "random"}, "takes no account of time"),
        ({**PLAIN, "t": [1, None, 2, 3]}, {"time": "t"}, "row 2, column 't'"),
        ({**PLAIN, "x": [1e60, 2e60, 0, 0]}, {"scaling": "none"}, "cannot hold"),
    ],
)
def test_what_cannot_train_is_refused_with_the_cause(survey, data, options, message):
    with pytest.raises(DataError, match=message):
        survey(data, batch_rows=3 if len(data["x"]) < 10 else 700, **options)


def test_a_bad_date_outside_the_sample_is_named_too(survey, shop):
    shop["seen"][shop["y"].index("keep", 590)] = "soon"
    assert "column 'seen', 'soon' is not a date" in survey(shop, sample_rows=10).remarks.warnings[0]


@pytest.mark.parametrize("options", [{"class_weight": "balanced"}, {"weight": "w"}])
def test_weights_that_follow_the_class_put_no_label_into_a_rare_category(survey, options):
    rng = np.random.default_rng(0)
    y = rng.random(2000) < 0.05
    data = {"ip": [f"host {number}" for number in rng.integers(0, 1200, 2000)], "y": y}
    sample = survey(data | ({"w": 1 + 18.0 * y} if "weight" in options else {}), **options).sample
    for feature in sample.features.T[sample.features.std(axis=0) > 0]:  # the label is pure chance
        assert abs(np.corrcoef(feature, sample.target)[0, 1]) < 0.15


def test_weights_act_as_repeated_and_removed_rows(survey, shop):
    del shop["code"]
    weight = np.random.default_rng(2).integers(0, 3, 600)
    weighted = survey({**shop, "w": weight}, weight="w", class_weight="balanced")
    repeated = survey(take(shop, np.repeat(np.arange(600), weight)), class_weight="balanced")
    names = [column.name for column in weighted.encoder.inputs]
    by_frequency = np.flatnonzero(weighted.encoder.sources == names.index("town"))[:5]
    ours, theirs = (np.delete(each.encoder.features(shop), by_frequency, 1) for each in (weighted, repeated))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    assert weighted.rows_without_weight == (weight == 0).sum()
    mass = np.bincount(weighted.sample.target.astype(int), weighted.sample.weight)
    np.testing.assert_allclose(mass, weight.sum() / 3)


def test_rows_without_a_target_or_a_weight_leave_no_trace_but_their_class(survey):
    data = {"x": [1, 2, 4, "word", np.inf, 9], "y": ["a", "b", "a", "", "c", "?"]}
    result = survey(data, class_weight={"c": 0, "a": 3})
    assert (result.rows, result.rows_without_target, result.rows_without_weight) == (3, 2, 1)
    assert (result.encoder.classes, result.class_counts.tolist()) == (["a", "b", "c"], [2, 1, 0])
    assert result.sample.weight.tolist() == [3, 1, 3]
    assert result.sample.features.tolist() == [[1], [2], [4]]


def test_a_batch_with_no_usable_row_gives_no_rows(survey, shop):
    shop["y"][:10] = [None] * 10
    encoder = survey(shop, batch_rows=10, group="colour", time="seen").encoder
    for rows in (0, 10):
        assert encoder.training_rows(as_table(shop).slice(0, rows), 0).features.shape == (
            0,
            len(encoder.sources),
        )


def test_copies_share_an_identity_and_roles_give_groups_and_times(survey):
    data = {
        "x": [0.0, -0.0, 1.0, 2.0],
        "g": ["p", "q", " P", None],
        "t": ["25/01/1970", "02/01/1970", "03/01/1970", "01/01/1970"],
        "y": X,
    }
    rows = survey(data, group="G", time="t", ignore=("t",)).sample
    assert rows.identity[0] == rows.identity[1] and len(set(rows.identity)) == 3
    assert rows.group[0] == rows.group[2] != rows.group[1] and rows.group[3] == rows.identity[3]
    assert (rows.time / 86_400).tolist() == [24, 1, 2, 0]
    plain = survey(data, target=None, ignore=("g", "t", "y"), scenario="one_class").sample
    assert plain.time.tolist() == [0, 1, 2, 3]
    assert plain.group.tolist() == rows.identity.tolist()


def test_an_accountants_dash_is_zero(survey):
    table = read_table(b'amount,y\n" $1,200.50 ",a\n $-   ,b\n($3.00),a\n- \xe2\x82\xac,b\n')
    assert survey(table).sample.features[:, 0].tolist() == [1200.5, 0, -3, 0]


def test_nested_values_are_refused_only_in_a_column_that_is_used(survey):
    log = [{"x": x, "kind": "ab"[x % 2], "tags": ["a"] * x or None, "y": "ab"[x % 2]} for x in range(4)]
    with pytest.raises(DataError, match=r"Row 2, column 'tags' holds a list.*ignore"):
        survey(log)
    encoder = survey(log, ignore=["tags"]).encoder
    assert encoder.features(as_table(log))[:, 0].tolist() == [0, 1, 2, 3]
    for name in ("x", "kind"):
        rows = [log[0], log[1] | {name: {"deep": 1}}]
        for given in (rows, as_table(rows)):
            with pytest.raises(DataError, match=f"Row 2, column '{name}' holds a list or an object"):
                encoder.features(given)


def test_a_used_column_of_lists_in_an_arrow_table_is_refused(survey):
    with pytest.raises(DataError, match="Row 1, column 'a'"):
        survey(pa.table({"a": [[1, 2], [3]], "y": ["u", "v"]}))

"""The short road from Python values to features, against the general one."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from cellsvm.errors import DataError
from cellsvm.features.plain_rows import JsonRows

JSON_TYPES = (float, int, bool, type(None), str, list, dict)
ODD_CELLS = [
    *(None, float("nan"), float("inf"), -0.0, 1e300, 10**400, 2**60 + 1, True, False, 1, 0, 1.0, 2.5),
    *("", "?", " 12 ", "1,5", "inf", "RED ", "yes", "true", "mauve", "x" * 300, "2022-03-04", b"red"),
    *([1], {}, (2,), Decimal("1.5"), np.float32(0.1), np.datetime64("2020-01-01", "ns"), 1j, pd.NA),
]


def outcome(encode, data):
    try:
        features, warnings = encode(data)
    except DataError as error:
        return str(error)
    unseen = [(each.column, each.rows.tolist()) for each in warnings if each.kind == "unseen_category"]
    return features.tolist(), unseen


@pytest.mark.parametrize("ignore", [[], ["seen"], ["seen", "colour", "member", "town", "code"], ["price"]])
def test_it_gives_the_same_features_warnings_and_errors(survey, shop, ignore):
    shop["epoch"] = [1.7e9 + row % 50 for row in range(600)]  # far enough from 0 to be moved
    encoder, random = survey(shop, ignore=ignore).encoder, np.random.default_rng(0)
    names = [column.name for column in encoder.inputs]
    for _ in range(400):
        rows = [[shop[name][at] for name in names] for at in random.integers(600, size=random.choice([1, 3]))]
        for _ in range(random.integers(3)):
            rows[-1][random.integers(len(names))] = ODD_CELLS[random.integers(len(ODD_CELLS))]
        records = [dict(zip(names, row, strict=True)) for row in rows]
        is_json = all(type(cell) in JSON_TYPES for cell in rows[-1])
        if random.random() < 0.1:
            rows[-1].pop()
            records[-1].pop(names[random.integers(len(names))])
        for data in (rows, records, *[JsonRows(rows), JsonRows(records)] * is_json):
            assert outcome(encoder.encode, data) == outcome(encoder.encode_any, data)


def test_small_frames_and_arrays_give_the_same_too(survey, shop):
    frame = pd.DataFrame(shop).drop(columns=["seen", "y"])
    numeric = frame[["constant", "price"]].assign(count=np.arange(600) % 9)
    for inputs in (frame, numeric):
        encoder, some = survey(inputs.assign(y=shop["y"])).encoder, inputs[:12]
        forms = [some, some.iloc[:, ::-1], some.iloc[:, [0, 0, 1]], some.to_numpy(), some.to_numpy()[:, 1:]]
        forms += [some.astype({"price": "float32"}), some.assign(price=np.inf), some.convert_dtypes()]
        for data in [*forms, np.asfortranarray(numeric[:12], np.float32)]:
            assert outcome(encoder.encode, data) == outcome(encoder.encode_any, data)


def test_small_frames_with_dates_give_the_same_too(survey, shop):
    frame = pd.DataFrame(shop)
    encoder, some = survey(frame).encoder, frame[:3]
    assert any(code.kind == "dates" for code in encoder.codes)
    forms = [some, some.drop(columns="seen"), some.rename(columns={"seen": "SEEN"}), some.convert_dtypes()]
    forms += [some.assign(seen=pd.to_datetime(["2022-03-04T05:06", None, "2022-03-05T00:00"]))]
    forms += [some.assign(seen=pd.Series([cell, *some.seen[1:]], dtype=object)) for cell in ODD_CELLS]
    for data in forms:
        assert outcome(encoder.encode, data) == outcome(encoder.encode_any, data)


def test_ordinary_rows_never_take_the_general_road(survey, shop, monkeypatch):
    encoder = survey(shop).encoder
    records = [{name: cells[row] for name, cells in shop.items()} for row in range(20)]
    records[3]["colour"] = "mauve"
    expected = encoder.encode_any(records)[0]
    monkeypatch.setattr(type(encoder), "encode_any", None)
    assert np.array_equal(encoder.features(records), expected)
    assert np.array_equal(encoder.features(pd.DataFrame(records)), expected)


@pytest.mark.parametrize("bad", [["x", 1], [[1], 1], [np.inf, 1], [1], 7, {"a": 1, "b": 1}])
def test_errors_count_rows_on_from_the_first_of_a_batch(survey, bad):
    encoder = survey({"a": [1, 2, 3, 5], "b": [2, 1, 2, 4], "y": list("abab")}).encoder
    with pytest.raises(DataError, match="ow 102"):
        encoder.encode([[1, 2], bad], first_row=100)

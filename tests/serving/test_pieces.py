"""Rows are encoded, scored and written in pieces: the same answers as whole, in bounded memory."""

import json
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from cellsvm import Classifier
from cellsvm.analysis import evaluate, evaluation, explain
from cellsvm.errors import DataError, LimitError
from cellsvm.outputs.writers import prediction_bytes
from cellsvm.table import as_table, read_table, records
from cellsvm.table.frames import InPieces
from cellsvm_service.tensors.encoding import Signature

EXTRAS = ["probabilities", "scores", "sets"]
QUICK = {"kernel": "gaussian", "loss": "squared", "gamma": 0.5, "C": 1, "folds": 3}


@pytest.fixture(scope="module")
def shops():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=300), "town": random.choice(list("pqrs"), 300)})
    frame["y"] = np.array(list("abc"))[np.digitize(frame.x + random.normal(size=300) / 2, [-0.5, 0.5])]
    model = Classifier(**QUICK).fit(frame[["x", "town"]], frame.y).model_
    frame.loc[::37, "town"], frame.loc[5::90, "x"] = "Atlantis", 1e4
    return model, frame


def cutting(model, rows):
    vars(copy := replace(model))["rows_at_once"] = rows
    return copy


def assert_same(found, expected):
    for name in ("predictions", *EXTRAS):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-4)
    assert {(kind, column): rows.tolist() for kind, column, rows in found.warnings} == {
        (kind, column): rows.tolist() for kind, column, rows in expected.warnings
    }


@pytest.mark.parametrize("step", [1, 7, 299])
def test_pieces_of_any_kind_of_rows_add_up_to_the_whole(shops, step):
    model, frame = shops
    rows, whole = frame[["x", "town"]].to_numpy().tolist(), model.predict(frame, EXTRAS)
    uneven = InPieces(300, lambda: [rows[:3], [], rows[3:5], pa.table(frame[5:100]), rows[100:]])
    assert len(whole.warnings) > 1
    for data in (frame, pa.table(frame), rows, np.array(rows, object), frame.to_dict("records"), uneven):
        assert_same(cutting(model, step).predict(data, EXTRAS), whole)
        assert max(len(piece.predictions) for piece in cutting(model, step).predict_in_pieces(data)) <= step
    with pytest.raises(DataError, match="row 1251"):
        cutting(model, step).predict([*rows[:250], ["many", "p"]], first_row=1000)


def test_sparse_rows_are_cut_too_and_keep_their_numbering():
    X = sparse.csr_array(np.random.default_rng(0).poisson(0.5, (90, 6)).astype(float))
    y = X.toarray()[:, 0] > 0
    text = "".join(f"0 {at}:1\n" for at in [1, 2, 3, 4, 5, 6]).encode()
    for given, data in ((X, X), (X.toarray(), X), (X.toarray(), read_table(text))):
        model = Classifier(**QUICK).fit(given, y).model_
        assert_same(cutting(model, 4).predict(data, EXTRAS), model.predict(data, EXTRAS))


@pytest.mark.parametrize("is_binary", [False, True])
def test_tensors_written_in_pieces_are_those_of_the_whole(shops, is_binary):
    model, frame = shops
    signature, whole = (
        Signature(SimpleNamespace(id="id", name=None, version=None), model),
        model.predict(frame, EXTRAS),
    )
    wanted = dict.fromkeys(signature.outputs, is_binary)
    first, second = (
        list(map(b"".join, signature.response(None, pieces, wanted))) for pieces in ([whole], whole.parts(7))
    )
    assert first == second
    answer = orjson.loads(first[0])
    assert answer["parameters"]["warned_rows"] == whole.warned_rows
    assert [output["shape"] for output in answer["outputs"]] == [[300], *[[300, 3]] * 3, [300]]


def test_an_evaluation_in_pieces_is_the_same_and_says_when_it_ranks_a_sample(shops, monkeypatch):
    model, frame = shops
    frame = frame.assign(y=[None, "new", *frame.y[2:]])
    whole = evaluate(model, frame)
    assert evaluate(cutting(model, 7), frame).metrics == pytest.approx(whole.metrics, abs=1e-3)
    monkeypatch.setattr(evaluation, "MOST_RANKS", 600)
    sampled = evaluate(model, frame)
    assert "drawn at random" in sampled.warnings[0]
    for name, value in whole.metrics.items():
        assert sampled.metrics[name] == pytest.approx(
            value, abs=0.08 * (name in ("auc", "average_precision"))
        )


def test_a_table_of_pieces_is_the_table_of_all_the_rows(monkeypatch):
    monkeypatch.setattr(records, "PIECES_AT_ONCE", 1)
    rows = [{"a": 1}, {"a": 2.5, "b": None}, {"b": "x"}, {"a": None, "b": "y"}]
    assert records.table_of_pieces([row] for row in rows).to_pydict() == as_table(rows).to_pydict()
    with pytest.raises(DataError, match="Row 3 has 1 cells"):
        records.table_of_pieces(iter([[[1, 2], [3, 4]], [[5]]]))


@pytest.mark.parametrize(("columns", "classes"), [(36, 2), (1, 300)])
def test_many_features_or_classes_take_bounded_memory(columns, classes):
    def table(rows):
        words = np.array([a + b for a in "abcde" for b in "pqrstu"])
        cells = {f"k{at}": words[random.integers(0, 30, rows)] for at in range(columns)}
        return pd.DataFrame(cells).assign(y=[f"c{row % classes}" for row in range(rows)])

    random = np.random.default_rng(0)
    train, rows = table(900), pa.table(table(100_000))
    model = Classifier(**QUICK).fit(train.drop(columns="y"), train.y).model_
    tracemalloc.start()
    try:
        assert (
            len(json.loads(prediction_bytes(model.predict_in_pieces(rows), "json"))["predictions"]) == 100_000
        )
        assert evaluate(model, rows).rows == 100_000
        with pytest.raises(LimitError, match="100,000 rows"):
            explain(model, rows)
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()

"""Rows in every format in, and predictions in every format out."""

import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from cellsvm import Classifier
from cellsvm_schema.serving import MEDIA_TYPES

RANDOM = np.random.default_rng(0)
SEEN = pd.DataFrame(
    {"age": RANDOM.integers(20, 60, 200), "job": RANDOM.choice(["cook", "clerk", "nurse"], 200)}
)
ROWS = pd.DataFrame({"job": ["cook", "astronaut", "nurse"], "age": [25, 55, 900]})


def arrow_stream(frame):
    table = pa.Table.from_pandas(frame)
    with pa.ipc.new_stream(file := io.BytesIO(), table.schema) as writer:
        writer.write_table(table)
    return file.getvalue()


def arrow_file(frame):
    frame.to_feather(file := io.BytesIO())
    return file.getvalue()


WRITERS = {
    "json": lambda frame: json.dumps({"rows": frame.to_dict("records")}),
    "csv": lambda frame: frame.to_csv(index=False),
    "arrow": arrow_file,
    "arrow_stream": arrow_stream,
    "parquet": lambda frame: frame.to_parquet(),
}
READERS = {
    "csv": pd.read_csv,
    "arrow": pd.read_feather,
    "arrow_stream": lambda file: pa.ipc.open_stream(file).read_pandas(),
    "parquet": pd.read_parquet,
}


@pytest.fixture(scope="module")
def library():
    return Classifier().fit(SEEN, np.where(SEEN.age > 40, "=old", "-1"))


@pytest.fixture(scope="module")
def ask(server, library):
    model_id = server.http.post("/models", files={"file": library.model_.to_bytes()}).json()["id"]

    def post(frame, sent="json", accept=""):
        headers = {"Content-Type": MEDIA_TYPES[sent], "Accept": accept}
        path = f"/models/{model_id}/predict?outputs=probabilities"
        response = server.http.post(path, content=WRITERS[sent](frame), headers=headers)
        assert response.is_error or response.headers["Cellsvm-Model"] == model_id
        return response

    return post


@pytest.mark.parametrize("sent", WRITERS)
def test_every_format_in_gives_the_librarys_answer_with_its_warnings(ask, library, sent):
    answer = ask(ROWS, sent).json()
    assert answer["predictions"] == library.predict(ROWS).tolist()
    assert answer["probabilities"] == library.predict_proba(ROWS).tolist()
    assert answer["warnings"] == [
        {"kind": "unseen_category", "column": "job", "rows": [1]},
        {"kind": "far_from_training_data", "column": "age", "rows": [2]},
    ]
    assert "warnings" not in ask(ROWS[:1], sent).json()


@pytest.mark.parametrize("format", READERS)
def test_every_format_out_has_named_columns_and_the_warnings(ask, library, format):
    response = ask(ROWS, accept=MEDIA_TYPES[format])
    assert response.headers["Content-Type"].startswith(MEDIA_TYPES[format])
    table = READERS[format](io.BytesIO(response.content))
    assert list(table) == ["prediction", "probability_-1", "probability_=old", "warnings"]
    assert list(table.prediction[:2]) == ["-1", "'=old" if format == "csv" else "=old"]
    assert table.iloc[:, 1:3].to_numpy() == pytest.approx(library.predict_proba(ROWS))
    assert list(table.warnings.fillna("")) == [
        "",
        "unseen category in job",
        "far from the training data in age",
    ]


@pytest.mark.parametrize(
    ("accept", "format"),
    [
        ("text/html,application/xml;q=0.9,*/*;q=0.8", "json"),
        ("*/*, TEXT/CSV; charset=utf-8", "csv"),
        ("text/csv;q=0.5, application/vnd.apache.parquet", "parquet"),
        ("text/csv;q=0, */*;q=0.1", "json"),
    ],
)
def test_accept_is_read_with_its_qualities(ask, accept, format):
    assert ask(ROWS, accept=accept).headers["Content-Type"].startswith(MEDIA_TYPES[format])


def test_an_answer_that_cannot_be_written_lists_those_that_can(ask, refused):
    refused(ask(ROWS, accept="application/xml"), 406, "application/xml", "text/csv")


@pytest.mark.parametrize("sent", WRITERS)
def test_a_long_batch_keeps_its_row_numbers_in_warnings_and_mistakes(ask, library, refused, sent):
    rows = SEEN.sample(20_000, replace=True, random_state=0, ignore_index=True)
    rows.loc[[3, 19_000], "job"] = "astronaut"
    answer = ask(rows, sent).json()
    assert answer["predictions"] == library.predict(rows).tolist()
    assert answer["warnings"] == [{"kind": "unseen_category", "column": "job", "rows": [3, 19_000]}]
    rows = rows.astype(str)
    rows.loc[17_000, "age"] = "old"
    refused(ask(rows, sent), 422, "row 17001, column 'age', 'old'")


@pytest.mark.parametrize("count", [1, 9000])
def test_a_bare_list_other_encodings_and_reading_options_work_at_any_length(server, iris_model, count):
    def labels(text, encoding="utf-8", **query):
        response = server.http.post("/models/iris/predict", content=text.encode(encoding), params=query)
        return response.json()["predictions"]

    record = {"sepal_length": 5, "sepal_width": 3, "petal_length": 1.4, "petal_width": 0.2}
    noted = [record] * (count - 1) + [record | {"note": "très bon café"}]
    assert labels(json.dumps([[5, 3, 1.4, 0.2]] * count)) == ["setosa"] * count
    assert labels(json.dumps(noted, ensure_ascii=False), "cp1252") == ["setosa"] * count
    assert labels(json.dumps({"rows": [[5, 3, "1,400", "0,200"]] * count}), decimal=",") == ["setosa"] * count


def test_a_model_is_imported_under_the_name_in_its_form(server, library, refused):
    file = {"file": library.model_.to_bytes()}
    assert server.http.post("/models", files=file, data={"name": "formed"}).json()["name"] == "formed"
    refused(server.http.post("/models", files=file, data={"nmae": "formed"}), 422, "nmae")
    refused(server.http.post("/models", files={"model": file["file"]}), 422, "file")


def test_an_imported_file_that_is_no_model_is_refused_and_stores_nothing(server, library, refused):
    content = library.model_.to_bytes()
    for bad in (b"\x80\x04pickle", content[:-9], content[:-1] + bytes([content[-1] ^ 1])):
        refused(server.http.post("/models?name=unsound", content=bad), 422)
    refused(server.http.post("/models?name=a/b", content=content), 422, "cannot name a model")
    refused(server.http.get("/models/unsound"), 404)

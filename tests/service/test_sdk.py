import io
import re
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from cellsvm.model import Model
from cellsvm_client import ApiError, Client, ClientError, JobFailed, NotFound, Unreachable, WaitTimeout
from cellsvm_schema.config import Config
from cellsvm_schema.inference import InferenceRequest


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


def test_every_route_of_the_specification_has_a_call(server, client, iris, tmp_path):
    called = set()
    client._connection.http.event_hooks["response"].append(
        lambda answer: answer.is_success and called.add((answer.request.method.lower(), answer.url.path))
    )
    job = client.train(iris, "species", name="tour", folds=3)
    assert [change.status for change in job.events()][-1] == "succeeded"
    model, dataset = client.job(job.id).wait(), client.upload(iris)
    assert client.dataset(dataset.id) == dataset
    assert model.schema.classes == model.info.classes == list(iris.species.unique())
    assert model.evaluate(iris).rows == 150
    assert client.first_rows(dataset.id, 1) == [["5.1", "3.5", "1.4", "0.2", "setosa"]]
    assert model.predict([model.example().row]) == ["versicolor"]
    assert model.explain(iris[:1]).explanations[0].prediction == model.predict(iris)[0]

    (scoring := model.predict_job(dataset, ["probabilities"])).save(tmp_path / "scored", "parquet", 100)
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "scored"), model.predict_with(["probabilities"], iris)
    )

    model.save(tmp_path / "model")
    assert Model.from_bytes((tmp_path / "model").read_bytes()).report == model.report()
    model.save_report(page := io.BytesIO())
    assert b"<title>tour@1" in page.getvalue()
    imported, selected = (
        client.import_model(tmp_path / "model", "tour"),
        model.select(costs={"setosa": {"virginica": 2}}),
    )
    assert [each.id for each in client.versions("tour")] == [selected.id, imported.id, model.id]
    assert [imported.set_alias("live")] == list(client.aliases("tour"))
    assert {each.name: each.aliases for each in client.names()}["tour"] == {"live": 2}
    assert client.model("tour@live").id == imported.id
    assert model.compare(imported, iris).verdict == "unclear" and not model.promote("live", iris).promoted
    model.set_alias("live")
    assert client.rollback("tour", "live").version == next(client.history("tour", "live")).version == 2
    assert model.drift(iris).rows == 150 <= model.drift().rows
    assert model.retrain(dataset, keep_rows=False).wait().info.version == 4
    client.download_dataset(dataset.id, tmp_path / "table")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "table"), iris)
    client.delete_alias("tour", "live")

    request = InferenceRequest(
        inputs=[{"name": "x", "shape": [1, 4], "datatype": "FP64", "data": [5, 3, 1, 0]}]
    )
    for version in (None, 1):
        assert client.v2.load("tour", version).ready and client.v2.model("tour", version).name == "tour"
        assert client.v2.infer("tour", request, version).outputs[0].data == ["setosa"]
    assert client.v2.is_live() and client.v2.is_ready() and client.v2.server().name == "cellsvm"
    assert (
        client.is_alive() and client.is_ready() and "cellsvm_" in client.metrics() and any(client.workers())
    )
    client.job(server.start_long_job()["id"]).cancel()

    def listed():
        return {item.id for items in (client.datasets(), client.jobs(), client.models()) for item in items}

    assert {dataset.id, job.id, model.id} <= listed()
    client.delete_dataset(dataset.id)
    job.delete()
    model.delete()
    assert not {dataset.id, job.id, model.id} & listed()
    assert scoring.refresh().status == "succeeded"

    paths = server.http.get(server.url + "/openapi.json").json()["paths"]
    assert not [
        (method, path)
        for path, operations in paths.items()
        for method in operations
        if not any(
            method == used and re.fullmatch(re.sub(r"{\w+}", "[^/]+", path), at) for used, at in called
        )
    ]


def test_each_kind_of_rows_gets_the_same_predictions_back_in_its_own_kind(client, iris, tmp_path):
    path = tmp_path / "iris.csv"
    iris.to_csv(path, index=False)
    model = client.train(path, target="species", name="sdk", folds=3).wait(timeout=100)
    expected = model.predict(str(path))
    assert (iris.species == expected).mean() > 0.93
    array, records = iris.drop(columns="species").to_numpy(), iris.to_dict("records")
    kinds = {
        list: [records, array.tolist(), path.read_bytes()],
        np.ndarray: [array, np.asfortranarray(array), array.astype(object), sparse.coo_matrix(array)],
        pd.Series: [iris, iris[iris.columns[::-1]], pd.DataFrame(array)],
        pl.Series: [pl.DataFrame(records)],
        pa.ChunkedArray: [pa.Table.from_pylist(records)],
    }
    for kind, tables in kinds.items():
        for rows in tables:
            assert type(answer := model.predict(rows)) is kind
            assert np.asarray(answer).tolist() == expected
            assert np.asarray(model.predict_proba(rows)) == pytest.approx(np.array(model.predict_proba(path)))
    assert model.predict(io.BytesIO(path.read_bytes())) == expected
    for rows in ([], iris[:0], array[:0], pl.DataFrame(records)[:0]):
        assert len(model.predict(rows)) == 0
    for table, target in ((iris, "species"), (records, "species"), (array, iris.species)):
        assert (
            client.train(table, target, config=Config(folds=3)).wait(100).predict(array).tolist() == expected
        )


def test_a_pandas_index_is_kept_and_never_sent(client, iris, iris_model):
    rows = iris.set_index([iris.index // 2, iris.species.rename("kind")]).sample(frac=1, random_state=0)
    model = client.model(iris_model)
    for answer in (model.predict(rows), model.predict_proba(rows), model.predict_with(["sets"], rows)):
        assert answer.index.equals(rows.index)
    assert (model.predict(rows) == rows.species).mean() > 0.93
    assert len(client.upload(rows).columns) == 5


def test_more_outputs_come_as_a_frame_as_arrays_or_as_the_apis_answer(client, iris):
    X, y = iris.iloc[:40, :3].to_numpy(copy=True), iris.petal_width[:40]
    model = client.train(X, y, scenario="quantile", levels=[0.1, 0.9], weight=np.ones(40)).wait(100)
    X[0] = 1000
    plain, arrays = model.predict_with(["intervals"], X.tolist()), model.predict_with(["intervals"], X)
    assert (arrays["predictions"].tolist(), arrays["intervals"].tolist()) == (
        plain.predictions,
        plain.intervals,
    )
    assert plain.warnings[0].rows == [0] and "far" in arrays["warnings"][0]
    assert list(model.predict(pd.DataFrame(X))) == ["prediction_0.1", "prediction_0.9"]
    assert model.evaluate(X, y).rows == 40


def test_a_sparse_matrix_trains_and_predicts_as_the_downloaded_model_does(client):
    X = sparse.random_array((120, 10**6), density=1e-5, rng=0).tolil()
    y = np.arange(120) % 2 == 0
    X[:, 5] = y[:, None]
    model = client.train(X, y, kernel="linear").wait(100)
    assert np.array_equal(model.predict(X), y) and model.evaluate(X, y).metrics["error"] == 0
    model.save(file := io.BytesIO())
    here = Model.from_bytes(file.getvalue()).predict(X, ["probabilities"])
    assert model.predict_proba(X.tocsc()) == pytest.approx(here.probabilities)


def test_a_frames_text_and_gaps_arrive_as_they_are(client):
    labels = ["007", 'say "a", b', "=1+1"] * 10
    frame = pd.DataFrame({"größe; cm": [1.0, 5.0, 9.0] * 10, "mixed": [1, "x", None] * 10, "y": labels})
    frame.loc[0, "größe; cm"] = np.nan
    assert [column.missing for column in client.upload(frame).columns] == [1, 10, 0]
    model = client.train(frame, target="y").wait(100)
    assert list(model.predict(frame))[1:] == labels[1:]
    categorical = frame.astype({"mixed": "string"}).astype({"mixed": "category"})
    for same in (categorical, pl.from_pandas(categorical)):
        assert list(model.predict(same)) == list(model.predict(frame))


def test_rows_past_the_services_limit_go_in_pieces(client, iris, iris_model):
    model, copies = client.model(iris_model), 600
    large = pd.concat([iris] * copies)  # the shared server takes 2 MiB
    assert model.predict(large).equals(pd.concat([model.predict(iris)] * copies))
    rows = large.iloc[:, :4].to_numpy().copy()
    rows[-1, 1] = np.inf
    with pytest.raises(ApiError, match="sepal_width") as caught:
        model.predict(rows)
    row, before = re.search(r"[Rr]ow ([\d,]+).*first ([\d,]+)", caught.value.detail).groups()
    assert int(row.replace(",", "")) + int(before.replace(",", "")) == len(rows)


def test_a_file_past_the_limit_of_a_request_is_scored_by_a_job_that_leaves_nothing(
    start_server, server, iris, iris_model, monkeypatch
):
    monkeypatch.setattr("cellsvm_client.in_memory.BATCH_BYTES", 1000)
    with Client(start_server("--max-batch-rows", "100").url) as client:
        model = client.import_model(server.http.get(f"/models/{iris_model}/file").content)
        gappy = iris.drop(index=7).reindex(iris.index)
        expected = model.predict_with(["probabilities"], gappy)
        for rows in (gappy.to_csv(index=False).encode(), gappy):
            model.predict_to(file := io.BytesIO(), rows, "parquet", outputs=["probabilities"])
            pd.testing.assert_frame_equal(pd.read_parquet(file), expected)
        with pytest.raises(ClientError, match="petal_width"):
            model.predict(iris.drop(columns="petal_width").to_csv(index=False).encode())
        assert not [*client.jobs(), *client.datasets()]


def test_nan_is_a_gap_and_infinity_is_refused(client, iris, iris_model):
    model = client.model(iris_model)
    assert model.predict(np.array([[5, np.nan, 1.4, 0.2]])) == ["setosa"]
    assert model.predict([[5, gap, 1.4, 0.2] for gap in (np.nan, None, pd.NA, pd.NaT)]) == ["setosa"] * 4
    for rows in (np.array([[5, np.inf, 1, 0]]), [[5, -np.inf, 1, 0]], iris.assign(sepal_width=np.inf)):
        with pytest.raises(ApiError, match="sepal_width"):
            model.predict(rows)


def test_options_are_keywords_and_an_upload_can_be_reused(client, iris):
    dataset = client.upload(iris)
    job = client.train(
        dataset, "species", ignore="sepal_width", C=np.array([1, 10]), class_weight={"setosa": 2}
    )
    model = job.wait(100)
    assert len(model.info.inputs) == 3


def test_errors_carry_the_servers_reason(client, iris, iris_model):
    with pytest.raises(ApiError, match="species") as caught:
        client.train(iris, target="specie")
    assert caught.value.status == 422
    with pytest.raises(NotFound, match="nobody"):
        client.model("nobody")
    for ref in ("iris/report", "iris?x", "..", ""):
        with pytest.raises(ClientError, match="not an id"):
            client.model(ref)


def test_a_wait_can_time_out_and_a_cancelled_job_raises(server, client):
    job = client.job(server.start_long_job()["id"])
    seen = []
    with pytest.raises(WaitTimeout, match="still running"):
        job.wait(timeout=0.2, on_progress=seen.append)
    assert seen[-1].status == "running"
    job.cancel()
    with pytest.raises(JobFailed, match="cancelled"):
        job.wait()


def test_a_service_that_is_not_there_is_named():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(Unreachable, match="cellsvm serve"):
            Client(f"http://127.0.0.1:{silent.getsockname()[1]}", retries=1).model("iris")


def test_a_malformed_key_is_not_quoted():
    with pytest.raises(ClientError) as caught:
        Client("http://127.0.0.1:0", api_key="top\nsecret")
    assert "secret" not in str(caught.value)


def test_rows_for_this_machine_never_go_through_a_proxy(server, iris_model, monkeypatch):
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))  # it does not listen, so a request through it would fail
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        with Client(server.url) as client:
            assert client.model(iris_model).predict([[5, 3, 1, 0]]) == ["setosa"]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ({"a": 1}, "list of rows"),
        (np.ones(4), "reshape"),
        (np.ones((1, 4), complex), "Complex"),
        (io.StringIO(), "rb"),
        (pl.LazyFrame(), "LazyFrame"),
    ],
)
def test_what_is_no_table_is_named(client, iris_model, rows, words):
    with pytest.raises((TypeError, ValueError), match=words):
        client.model(iris_model).predict(rows)


def test_lists_need_neither_the_engine_nor_any_large_library(server, iris_model):
    script = f"""
import sys, cellsvm_client
assert cellsvm_client.Client({server.url!r}).model("iris").predict([[5, 3, 1, 0]]) == ["setosa"]
assert not sys.modules.keys() & {{"cellsvm", "cellsvm_service", "numpy", "pyarrow", "pandas"}}
"""
    subprocess.run([sys.executable, "-c", script], check=True)

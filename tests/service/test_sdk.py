import socket

import numpy as np
import pandas as pd
import polars as pl
import pytest

from cellsvm.model import Model
from cellsvm_client import ApiError, Client, ClientError, JobFailed, Unreachable, WaitTimeout


@pytest.fixture
def client(server):
    with Client(server.url) as client:
        yield client


def test_paths_frames_arrays_and_lists_give_the_same_predictions(client, iris, tmp_path):
    path = tmp_path / "iris.csv"
    iris.to_csv(path, index=False)
    model = client.train(path, target="species", name="sdk", folds=3).wait(timeout=100)
    expected = model.predict(str(path))
    assert (iris.species == expected).mean() > 0.93
    array = iris.drop(columns="species").to_numpy()
    records = iris.to_dict("records")
    for rows in (iris, iris.set_index(iris.index * 2), pl.DataFrame(records), array, array.tolist(), records):
        assert model.predict(rows) == expected
    assert client.train(iris, "species", folds=3).wait(100).predict(iris) == expected
    assert (client.model("sdk@1").id, model.info.classes) == (model.id, ["setosa", "versicolor", "virginica"])


def test_a_frames_text_and_gaps_arrive_as_they_are(client):
    labels = ["007", 'say "a", b', "=1+1"] * 10
    frame = pd.DataFrame({"größe; cm": [1.0, 5.0, 9.0] * 10, "mixed": [1, "x", None] * 10, "y": labels})
    frame.loc[0, "größe; cm"] = np.nan
    model = client.train(frame, target="y").wait(100)
    assert model.predict(frame)[1:] == labels[1:]
    categorical = frame.astype({"mixed": "string"}).astype({"mixed": "category"})
    for same in (categorical, pl.from_pandas(categorical)):
        assert model.predict(same) == model.predict(frame)


def test_a_gap_in_a_frame_of_one_column_is_still_a_row(client, iris):
    model = client.train(iris[["petal_width", "species"]], target="species").wait(100)
    assert len(model.predict(pd.DataFrame({"petal_width": [0.1, np.nan, 2.0, np.nan]}))) == 4


def test_nan_is_a_gap_and_infinity_is_refused(client, iris, iris_model):
    model = client.model(iris_model)
    assert model.predict(np.array([[5, np.nan, 1.4, 0.2]])) == ["setosa"]
    for rows in (np.array([[5, np.inf, 1, 0]]), [[5, -np.inf, 1, 0]], iris.assign(sepal_width=np.inf)):
        with pytest.raises(ApiError, match="sepal_width"):
            model.predict(rows)


def test_options_are_keywords_and_an_upload_can_be_reused(client, iris, tmp_path):
    dataset = client.upload(iris)
    job = client.train(
        dataset, "species", ignore="sepal_width", C=np.array([1, 10]), class_weight={"setosa": 2}
    )
    model = job.wait(100)
    assert len(model.info.inputs) == 3
    assert np.shape(model.predict_with(["probabilities"], iris).probabilities) == (150, 3)
    model.save(tmp_path / "model")
    assert Model.from_bytes((tmp_path / "model").read_bytes()).report == model.report()

    def listed():
        return {item.id for items in (client.datasets(), client.jobs(), client.models()) for item in items}

    assert client.dataset(dataset.id) == dataset
    assert {dataset.id, job.id, model.id} <= listed()
    client.delete_dataset(dataset.id)
    job.delete()
    model.delete()
    assert not {dataset.id, job.id, model.id} & listed()


def test_errors_carry_the_servers_reason(client, iris, iris_model):
    with pytest.raises(ApiError, match="species") as caught:
        client.train(iris, target="specie")
    assert caught.value.status == 422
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
            Client(f"http://127.0.0.1:{silent.getsockname()[1]}").model("iris")


def test_a_malformed_key_is_not_quoted():
    with pytest.raises(ClientError) as caught:
        Client(api_key="top\nsecret")
    assert "secret" not in str(caught.value)


def test_rows_for_this_machine_never_go_through_a_proxy(server, iris_model, monkeypatch):
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))  # it does not listen, so a request through it would fail
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        with Client(server.url) as client:
            assert client.model(iris_model).predict([[5, 3, 1, 0]]) == ["setosa"]

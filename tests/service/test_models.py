import asyncio
import gzip
import json

import numpy as np
import pytest

from cellsvm.model import Model
from cellsvm_service.serving.model_cache import ModelCache
from cellsvm_worker.settings import Settings
from cellsvm_worker.storage.models import Models
from cellsvm_worker.storage.store import Store


def test_every_way_to_send_rows_gives_the_same_predictions(server, iris, iris_model):
    features = iris.drop(columns="species")
    records = iris.to_dict("records")
    expected = server.predict(iris_model, records).json()
    assert expected["model"] == iris_model
    requests = [
        {"json": {"rows": features.to_numpy().tolist()}},
        {"json": records},
        {
            "content": json.dumps({"rows": records}),
            "headers": {"content-type": "application/x-www-form-urlencoded"},
        },
        {"content": gzip.compress(json.dumps({"rows": records}).encode())},
        {"content": iris.iloc[:, ::-1].to_csv(index=False), "headers": {"content-type": "text/csv"}},
        {"content": features.to_csv(index=False, header=False)},
        {"files": {"file": gzip.compress(iris.to_csv(index=False).encode())}},
    ]
    for request in requests:
        assert server.http.post("/models/iris/predict", **request).json() == expected
    assert server.predict("iris", records[:1]).json()["predictions"] == expected["predictions"][:1]
    assert server.predict("iris", []).json()["predictions"] == []


def test_probabilities_follow_classes(server, iris, iris_model):
    answer = server.predict(iris_model, iris.to_dict("records"), outputs="probabilities,scores").json()
    assert np.sum(answer["probabilities"], axis=1) == pytest.approx(1, abs=1e-5)
    assert (
        np.take(answer["classes"], np.argmax(answer["probabilities"], axis=1)).tolist()
        == answer["predictions"]
    )
    assert len(answer["scores"]) == 150


@pytest.mark.parametrize(
    ("body", "query", "status", "words"),
    [
        ('{"rows": [{"sepal_length": 1}]}', {}, 422, ["sepal_width"]),
        ('{"rows": [[1, 2, "wide", 4]]}', {}, 422, ["petal_length", "wide"]),
        ('{"rows": [[1, 2, 3]]}', {}, 422, ["3", "4"]),
        ('{"rows": [1, 2, 3, 4]}', {}, 422, ["row"]),
        ('{"rows": [[1, 2, 3, 4]', {}, 400, ["JSON"]),
        ('{"rows": [[1, 2, 3, 4]], "outputs": "scores"}', {}, 422, ["outputs", "query"]),
        ('{"outputs": "scores", "rows": [[1, 2, 3, 4]]}', {}, 422, ["outputs", "query"]),
        ('{"rows": [[1, 2, 3, 4]]}', {"outputs": "odds"}, 422, ["outputs", "probabilities"]),
        ('{"rows": [[1, 2, 3, 4]]}', {"outputs": "intervals"}, 422, ["intervals"]),
        ('{"rows": [[1, 2, 3, 4]]}', {"coverage": 90}, 422, ["coverage"]),
        ('{"rows": [[1, 2, 3, 4]]}', {"output": "scores"}, 422, ["output", "no such option"]),
    ],
)
def test_bad_rows_and_options_name_their_cause(server, iris_model, refused, body, query, status, words):
    refused(server.http.post(f"/models/{iris_model}/predict", content=body, params=query), status, *words)


def test_a_name_means_its_newest_version_and_numbers_are_not_reused(server, iris, refused):
    def serving(ref):
        return server.predict(ref, [[5, 3, 1, 0]]).json()["model"]

    first = server.train(iris, target="species", name="rolling")["model"]
    assert serving("rolling") == first
    second = server.train(iris, target="species", name="rolling")["model"]
    assert [serving(ref) for ref in ("rolling", "rolling@1", "rolling@2")] == [second, first, second]

    assert server.http.delete("/models/rolling@2").status_code == 204
    assert serving("rolling") == first
    for gone in ("rolling@2", second, "rolling@x", "rolling@", "Rolling", "%2E%2E"):
        refused(server.predict(gone, [[5, 3, 1, 0]]), 404)

    server.train(iris, target="species", name="rolling")
    assert server.http.get("/models/rolling").json()["version"] == 3


def test_the_downloaded_file_is_the_served_model(server, iris, iris_model):
    model = Model.from_bytes(server.http.get("/models/iris/file").content)
    rows = iris.to_dict("records")
    assert (
        list(model.predict(rows).as_json()["predictions"])
        == server.predict("iris", rows).json()["predictions"]
    )
    assert server.http.get("/models/iris/report").json() == model.report.model_dump(mode="json")
    assert server.http.get("/models/iris").json()["summary"] == model.report.summary.model_dump(mode="json")


def test_a_damaged_model_file_is_named_and_harms_no_other_model(server, iris, iris_model, refused):
    damaged = server.train(iris, target="species")["model"]
    (server.data_dir / "store" / "model-files" / f"{damaged}.cellsvm").write_bytes(b"torn")
    refused(server.predict(damaged, [[5, 3, 1, 0]]), 500, damaged, "cannot be opened")
    assert server.predict(iris_model, [[5, 3, 1, 0]]).json()["predictions"] == ["setosa"]
    assert server.http.delete(f"/models/{damaged}").status_code == 204


def test_a_line_of_empty_cells_gets_a_prediction_in_its_place(server, iris_model):
    answer = server.http.post(f"/models/{iris_model}/predict", content="5,3,1,0\n,,,\n7,3,6,2.4\n").json()
    assert answer == server.predict(iris_model, [[5, 3, 1, 0], [None] * 4, [7, 3, 6, 2.4]]).json()


def test_the_cache_counts_a_models_categories_and_lets_a_deleted_one_go(server):
    rows = [f"shop {n % 1000} {'x' * 200},{n % 7},{'ab'[n % 2]}\n" for n in range(3000)]
    config = {"C": 1, "gamma": 1, "folds": 1}
    model_id = server.train("".join(["shop,n,y\n", *rows]).encode(), config, target="y")["model"]
    models = Models(Store(Settings(data_dir=server.data_dir)))
    cache = ModelCache(models, 2**30)
    served = asyncio.run(cache.get(model_id))
    assert cache.nbytes == served.model.nbytes >= 1000 * 200
    cache.drop(model_id)
    assert cache.nbytes == 0


def test_the_nan_that_python_writes_is_a_gap(server, iris_model):
    body = json.dumps({"rows": [[5, float("nan"), 1, 0]]})
    answer = server.http.post(f"/models/{iris_model}/predict", content=body).json()
    assert answer == server.predict(iris_model, [[5, None, 1, 0]]).json()

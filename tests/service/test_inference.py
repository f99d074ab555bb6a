"""The Open Inference Protocol, through the stock client."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
import tritonclient.http as triton
from scipy.sparse import csr_array
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from cellsvm import Classifier, Clustering, OneClass, QuantileRegressor, Regressor

RANDOM = np.random.default_rng(0)
SHOP = pd.DataFrame({"price": RANDOM.normal(9, 2, 300), "town": RANDOM.choice(["Köln", "Bath", "Oslo"], 300)})
SPENT = SHOP.price + 3 * (SHOP.town == "Köln")
ROW = {"name": "x", "shape": [1, 4], "datatype": "FP32", "data": [5, 3, 1, 0]}


@pytest.fixture(scope="module")
def client(server, iris_model):
    with triton.InferenceServerClient(server.url.removeprefix("http://")) as client:
        yield client


def tensor(name, values, binary=True):
    given = triton.InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype))
    return given.set_data_from_numpy(values, binary_data=binary)


def texts(values):
    return [value.decode() if isinstance(value, bytes) else value for value in values.tolist()]


def test_health_and_metadata(client, server):
    assert client.is_server_live() and client.is_server_ready()
    assert server.http.get(f"{server.url}/v2/health/ready").json() == {"live": True, "ready": True}
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert client.is_model_ready("iris") and client.is_model_ready("iris", "1")
    assert not client.is_model_ready("iris", "99")
    metadata = client.get_model_metadata("iris", "1")
    assert (metadata["name"], metadata["versions"]) == ("iris", ["1"])
    assert metadata["inputs"][0] == {"name": "sepal_length", "datatype": "FP64", "shape": [-1]}
    assert metadata["outputs"][1] == {
        "name": "probabilities",
        "datatype": "FP64",
        "shape": [-1, 3],
        "parameters": {"classes": '["setosa","versicolor","virginica"]'},
    }


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("count", [0, 1, 12_000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8, object])
def test_one_tensor_of_any_name_gives_what_predict_gives(client, server, iris, binary, count, dtype):
    rows = iris.iloc[:, :4].sample(count, replace=True, random_state=0).to_numpy()
    rows = rows.astype(str).astype(object) if dtype is object else rows.astype(dtype)
    wanted = (
        None if binary else [triton.InferRequestedOutput(n, False) for n in ("predictions", "probabilities")]
    )
    result = client.infer("iris", [tensor("anything", rows, binary)], outputs=wanted, request_id="r-7")
    expected = server.predict("iris", rows.tolist(), outputs="probabilities").json()
    assert texts(result.as_numpy("predictions")) == expected["predictions"]
    assert result.as_numpy("probabilities").tolist() == expected["probabilities"]
    head = result.get_response()
    assert (head["id"], head["model_name"], head["model_version"]) == ("r-7", "iris", "1")


@pytest.mark.parametrize("kind", [Classifier, Regressor, QuantileRegressor, OneClass, Clustering])
def test_a_tensor_for_each_column_gets_every_output_that_the_metadata_lists(client, server, kind):
    model = kind().fit(SHOP, (SPENT > 10) * 2 - 1 if kind is Classifier else SPENT).model_
    model_id = server.http.post("/models", content=model.to_bytes()).json()["id"]
    metadata = client.get_model_metadata(model_id)
    assert [(each["name"], each["datatype"]) for each in metadata["inputs"]] == [
        ("price", "FP64"),
        ("town", "BYTES"),
    ]
    for count, binary, shape in ((2, True, (-1, 1)), (2, False, -1), (2000, True, -1), (2000, False, -1)):
        rows = SHOP.sample(count, replace=True, random_state=0, ignore_index=True)
        rows.loc[1, "town"] = "Moon"
        inputs = [tensor(name, rows[name].to_numpy().reshape(shape), binary) for name in ("town", "price")]
        result = client.infer(model_id, inputs, parameters={"coverage": 0.8})
        expected = model.predict(rows, model.outputs.extras, 0.8)
        assert {each["name"] for each in metadata["outputs"]} == {
            "predictions",
            "warnings",
            *model.outputs.extras,
        }
        for output in metadata["outputs"]:
            values = result.as_numpy(output["name"])
            assert list(values.shape) == [count, *output["shape"][1:]]
            assert np_to_triton_dtype(values.dtype) == output["datatype"]
            if output["name"] in model.outputs.extras:
                assert np.allclose(values, getattr(expected, output["name"]), atol=1e-4)
        assert np.allclose(result.as_numpy("predictions"), expected.as_json()["predictions"], atol=1e-4)
        assert texts(result.as_numpy("warnings"))[:2] == ["", "unseen category in town"]
        assert result.get_response()["parameters"] == {"model_id": model_id, "warned_rows": 1}


def test_a_sparse_model_takes_a_matrix_or_a_line_of_pairs_for_each_row(client, server):
    matrix = RANDOM.random((200, 40)) * (RANDOM.random((200, 40)) < 0.1)
    library = Regressor().fit(csr_array(matrix), matrix.sum(axis=1))
    model_id = server.http.post("/models", content=library.model_.to_bytes()).json()["id"]
    lines = np.array([" ".join(f"{at + 1}:{row[at]}" for at in row.nonzero()[0]) for row in matrix], object)
    for values in (matrix, lines, lines[:, None]):
        answer = client.infer(model_id, [tensor("x", values)], parameters={"zero_based": False})
        assert answer.as_numpy("predictions") == pytest.approx(library.predict(matrix))
    with pytest.raises(InferenceServerException, match="zero_based"):
        client.infer(model_id, [tensor("x", lines)])


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_a_version_may_be_an_alias_and_a_request_may_be_compressed(client, server, algorithm):
    server.http.put("/models/iris/aliases/v2-test", json={"version": 1})
    inputs = [tensor("x", np.array([[5, 3, 1, 0]], np.float16))]
    result = client.infer("iris", inputs, "v2-test", request_compression_algorithm=algorithm)
    assert texts(result.as_numpy("predictions")) == ["setosa"]
    assert server.http.delete("/models/iris/aliases/v2-test").status_code == 204


def test_the_client_shows_the_cause_of_a_failure(client):
    rows = np.ones((3, 4))
    rows[2, 1] = np.inf
    for model, words in (("iris", "row 3, column 'sepal_width'"), ("nobody", "no model 'nobody'")):
        with pytest.raises(InferenceServerException, match=words):
            client.infer(model, [tensor("x", rows)])
    with pytest.raises(InferenceServerException, match="no route"):
        client.get_inference_statistics("iris")


def binary(size, **changes):
    return {"inputs": [ROW | {"data": None, "parameters": {"binary_data_size": size}} | changes]}


@pytest.mark.parametrize(
    ("head", "tail", "status", "words"),
    [
        ({"inputs": []}, b"", 422, "inputs"),
        ([], b"", 422, "dictionary"),
        ({"inputs": [ROW | {"datatype": "FP128"}]}, b"", 422, "datatype"),
        ({"inputs": [ROW | {"shape": [1, 2, 2]}]}, b"", 422, "shape"),
        ({"inputs": [ROW | {"shape": [2, 4]}]}, b"", 422, "needs 8 values, but has 4"),
        ({"inputs": [ROW | {"shape": [10**12, 4]}]}, b"", 413, "rows"),
        ({"inputs": [ROW | {"shape": [9, 0], "data": []}]}, b"", 422, "no columns"),
        ({"inputs": [ROW | {"shape": [2, 2]}]}, b"", 422, "takes 4"),
        ({"inputs": [ROW | {"shape": [2, 4], "data": [[1] * 5, [1] * 3]}]}, b"", 422, "in row 1"),
        ({"inputs": [ROW | {"data": [5, "wide", 1, 0]}]}, b"", 422, "row 1, column 'sepal_width'"),
        ({"inputs": [ROW | {"data": "5310"}]}, b"", 422, "needs a list"),
        ({"inputs": [ROW, ROW | {"name": "y"}]}, b"", 422, "one for each column"),
        ({"inputs": [ROW | {"name": "sepal_length", "shape": [4]}]}, b"", 422, "no column 'sepal_width'"),
        ({"inputs": [ROW], "outputs": [{"name": "odds"}]}, b"", 422, "It has 'predictions'"),
        ({"inputs": [ROW]}, b"xx", 422, "last 2 bytes"),
        (binary(16), bytes(12), 422, "12 are left"),
        (binary(12), bytes(12), 422, "needs 16 bytes"),
        (binary(16, data=[1, 2, 3, 4]), bytes(16), 422, "both"),
        (binary(16, datatype="BYTES"), b"\xff" * 16, 422, "each after its length"),
        (binary(17, datatype="BYTES"), bytes(12) + b"\1\0\0\0\xff", 422, "UTF-8"),
    ],
)
def test_a_bad_request_names_its_cause(server, iris_model, head, tail, status, words):
    text = json.dumps(head).encode()
    headers = {"Inference-Header-Content-Length": str(len(text))}
    response = server.http.post(f"{server.url}/v2/models/iris/infer", content=text + tail, headers=headers)
    assert (response.status_code, words in response.json()["error"]) == (status, True), response.text


def test_a_bad_header_or_a_body_that_unpacks_past_the_limit_is_refused(server, iris_model):
    def status(content, name, value):
        url = f"{server.url}/v2/models/iris/infer"
        return server.http.post(url, content=content, headers={name: value}).status_code

    assert status(b"{}", "Inference-Header-Content-Length", "-1") == 400
    assert status(b"{}", "Content-Encoding", "gzip") == 400
    assert status(b"{}", "Content-Encoding", "br") == 415
    assert status(gzip.compress(bytes(2**24)), "Content-Encoding", "gzip") == 413

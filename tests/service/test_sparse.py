"""Sparse rows and imported models, over HTTP and through the command."""

import gzip
import json

import numpy as np
import pytest

SVMLIGHT = b"""SVM-light Version V6.02\n1 # kernel type\n2 # d\n1 # g\n1 # s\n1 # r\nempty# u
3 # highest\n2 # documents\n3 # number of support vectors plus 1\n0.5 # threshold b\n1 1:1 #\n-1 3:2 #\n"""
PLAIN_TEXT = {"Content-Type": "text/plain"}


@pytest.fixture(scope="module")
def text():
    """The label follows from feature 1000000000 or feature 7. The other features are noise."""
    rng, lines = np.random.default_rng(0), []
    for row in range(600):
        noise = " ".join(f"{index}:0.3" for index in 10 + rng.choice(5000, 4, replace=False))
        lines.append(f"{row % 2 * 2 - 1} qid:{row // 20} {10**9 if row % 2 else 7}:1 {noise} # row {row}\n")
    return "".join(lines).encode()


@pytest.mark.parametrize("config", [{}, {"kernel": "polynomial"}, {"kernel": "gaussian", "cell_size": 200}])
def test_libsvm_text_trains_predicts_and_comes_back_as_a_file(server, text, config):
    model = server.train(gzip.compress(text), config, group="qid")["model"]
    answer = server.http.post(f"/models/{model}/predict", content=text, headers=PLAIN_TEXT).json()
    assert answer["predictions"] == [-1, 1] * 300
    rows = [{"1000000000": 1, "2000000000": 0.1}, {"7": 1}]
    assert server.predict(model, rows).json()["predictions"] == [1, -1]
    assert server.http.post(f"/models/{model}/evaluate", content=text).json()["metrics"]["error"] == 0
    explained = server.http.post(f"/models/{model}/explain", json={"rows": rows}).json()["explanations"]
    assert list(explained[0]["contributions"]) == ["1000000000", "unseen"]
    assert server.http.post(f"/models/{model}/select", json={"probability": 0.9}).status_code == 201
    again = server.http.post("/models", content=server.http.get(f"/models/{model}/file").content).json()["id"]
    assert server.predict(again, ["7:1", "1000000000:1"]).json()["predictions"] == [-1, 1]


def test_a_large_sparse_job_is_shared_out_and_scores_a_data_set(start_server, text):
    server = start_server(CELLSVM_LARGE_JOB_ROWS="100")
    dataset = server.http.post("/datasets", content=text).json()
    assert [column["kind"] for column in dataset["columns"]][-1] == "sparse"
    for config in ({"kernel": "linear"}, {"kernel": "laplace", "cell_size": 30}):
        job = server.http.post("/jobs", json={"dataset": dataset["id"], "config": config}).json()
        request = {"kind": "predict", "dataset": dataset["id"], "model": server.job(job["id"], 100)["model"]}
        job = server.job(server.http.post("/jobs", json=request).json()["id"], 100)
        result = server.http.get(f"/jobs/{job['id']}/result", headers={"Accept": "application/json"})
        assert result.json()["predictions"] == [-1, 1] * 300


def test_a_foreign_model_is_imported_and_served(server, refused):
    assert server.http.post("/models", content=SVMLIGHT, params={"name": "light"}).status_code == 201
    answer = server.http.post("/models/light/predict?outputs=scores", content=b"0 1:1 2:5\n0\n0 3:1\n").json()
    assert answer["predictions"] == [1, -1, -1]
    assert [scores[1] for scores in answer["scores"]] == [2.5, -0.5, -8.5]
    assert server.http.post("/models/light/predict", content=b"0\n").json()["predictions"] == [-1]
    assert server.http.post("/models/light/predict", content=b"1\n").json()["predictions"] == [-1]
    assert server.http.get("/models/light/report").json()["summary"]["kernel"] == "polynomial"
    refused(server.http.post("/models", content=SVMLIGHT[:-9]), 422, "SVMlight", "cut short")
    refused(server.http.post("/models/light/select", json={"threshold": 1}), 422, "imported")
    refused(server.http.post("/models/light/predict", content=b"0 1:1 2:1\n1 3:x\n"), 422, "line 2")


def test_the_command_trains_on_libsvm_text_and_opens_foreign_models(cellsvm, text, tmp_path):
    (tmp_path / "rows.svm").write_bytes(text)
    (tmp_path / "light").write_bytes(SVMLIGHT)
    assert cellsvm("train", "rows.svm", "--kernel", "polynomial", "--degree", "3", "-o", "m").returncode == 0
    assert json.loads(cellsvm("evaluate", "--json", "m", "rows.svm").stdout)["metrics"]["error"] == 0
    lines = cellsvm("predict", "light", "-", stdin="0 1:1\n0 3:1\n").stdout.split()
    assert [line.split(",")[0] for line in lines[1:]] == ["1", "-1"]

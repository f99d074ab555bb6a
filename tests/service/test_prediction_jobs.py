"""A prediction job answers as the predict route does."""

import io

import pyarrow.parquet as pq
import pytest


def upload(server, csv):
    return server.http.post("/datasets", content=csv).json()["id"]


def submit(server, dataset, model, wait=100, **options):
    spec = {"kind": "predict", "dataset": dataset, "model": model, **options}
    return server.http.post("/jobs", json=spec, params={"wait": wait})


@pytest.fixture(scope="module")
def kinds(fleet, shops):
    return fleet.train(shops, {"cell_size": 200}, target="kind", ignore="size", name="kinds")


@pytest.fixture(scope="module")
def strangers(shops):
    return shops.replace(b"town 7,", b"Atlantis,")


@pytest.mark.parametrize("rows", [100, 6200])
def test_the_result_is_the_predict_routes_answer_in_every_format(fleet, kinds, strangers, rows):
    csv = b"".join(strangers.splitlines(keepends=True)[: rows + 1])
    outputs = ["probabilities", "scores", "sets"]
    job = submit(fleet, upload(fleet, csv), "kinds", outputs=outputs, coverage=0.8).json()
    assert (job["status"], job["kind"], job["model"], job["rows"]) == (
        "succeeded",
        "predict",
        kinds["model"],
        rows,
    )
    assert ("score_1.1" in fleet.attempts(job["id"])) == (rows > 2000)

    def both(accept):
        query, headers = {"outputs": ",".join(outputs), "coverage": 0.8}, {"Accept": accept}
        online = fleet.http.post("/models/kinds/predict", content=csv, params=query, headers=headers)
        result = fleet.http.get(fleet.url + job["result"], headers=headers)
        assert result.headers["content-type"] == online.headers["content-type"]
        return result, online

    result, online = both("application/json")
    assert result.json() == online.json() and result.json()["warnings"]
    result, online = both("text/csv")
    assert result.text == online.text
    result, online = (
        pq.read_table(io.BytesIO(answer.content)) for answer in both("application/vnd.apache.parquet")
    )
    assert result.equals(online)


def test_numbers_and_intervals_come_back_and_go_with_their_job(fleet, shops, refused):
    trained = fleet.train(shops, {"cell_size": 400}, target="size", ignore="kind")
    job = submit(fleet, trained["dataset"], trained["model"], outputs=["intervals"]).json()
    online = fleet.http.post(f"/models/{trained['model']}/predict?outputs=intervals", content=shops)
    assert fleet.http.delete(f"/models/{trained['model']}").status_code == 204
    assert fleet.http.get(f"/jobs/{job['id']}/result").json() == online.json()
    refused(fleet.http.get(f"/jobs/{trained['id']}/result"), 409, "its model")
    assert fleet.http.delete(f"/jobs/{job['id']}").status_code == 204
    assert not (fleet.data_dir / "store" / "results" / job["id"]).exists()


def test_a_bad_cell_fails_the_job_with_its_row_in_the_whole_table(fleet, kinds, shops, refused, eventually):
    lines = shops.splitlines()
    lines[5000] = b"wide," + lines[5000].partition(b",")[2]
    job = submit(fleet, upload(fleet, b"\n".join(lines)), "kinds").json()
    assert job["status"] == "failed" and "row 5000, column 'a'" in job["error"]
    refused(fleet.http.get(f"/jobs/{job['id']}/result"), 409, "failed")
    eventually(lambda: not (fleet.data_dir / "store" / "results" / job["id"]).exists())


def test_a_job_that_cannot_work_is_refused(fleet, kinds, refused):
    dataset = kinds["dataset"]
    refused(submit(fleet, dataset, "nothing"), 404, "nothing")
    refused(submit(fleet, upload(fleet, b"a,b\n1,2\n"), "kinds"), 422, "town")
    refused(submit(fleet, dataset, "kinds", outputs=["intervals"]), 422, "intervals")
    refused(submit(fleet, dataset, "kinds", target="kind"), 422, "target")
    refused(submit(fleet, dataset, "kinds", kind="guess"), 422, "'train' or 'predict'")


def test_answers_never_shift_against_a_file_with_a_row_of_gaps(fleet, kinds, strangers):
    header, first, second = strangers.splitlines()[:3]
    gaps = b"," * header.count(b",")
    csv = b"\n".join([header, first, gaps, second])
    job = submit(fleet, upload(fleet, csv), "kinds").json()
    assert fleet.http.get(f"/jobs/{job['id']}", params={"wait": 60}).json()["status"] == "succeeded"
    stored = fleet.http.get(f"/jobs/{job['id']}/result").json()
    direct = fleet.http.post(
        "/models/kinds/predict", content=csv, headers={"content-type": "text/csv"}
    ).json()
    assert (len(stored["predictions"]), stored["predictions"]) == (3, direct["predictions"])
    assert {"kind": "empty_row", "column": None, "rows": [1]} in stored["warnings"]
    harmless = upload(fleet, b"\n".join([header, first, b"", second, gaps]))
    assert submit(fleet, harmless, "kinds").json()["rows"] == 2


def test_a_damaged_result_is_named(fleet, kinds, refused):
    job = submit(fleet, kinds["dataset"], "kinds").json()
    (fleet.data_dir / "store" / "results" / job["id"] / "score_1").write_bytes(b"torn")
    refused(fleet.http.get(f"/jobs/{job['id']}/result"), 500, job["id"], "damaged")


def test_a_model_that_a_job_needs_is_not_deleted(server, iris, refused):
    trained = server.train(iris, target="species")
    with server.paused_worker():
        job = submit(server, trained["dataset"], trained["model"], wait=0).json()
        refused(server.http.delete(f"/models/{trained['model']}"), 409, job["id"])
    assert server.job(job["id"], wait=100)["status"] == "succeeded"

"""What each release stored opens whole, and answers as it did then."""

import pickle
import pickletools
import runpy
import tarfile
from pathlib import Path
from types import SimpleNamespace

import joblib
import pytest
from sklearn.metrics.pairwise import rbf_kernel

import cellsvm
from cellsvm.migrate import from_pickle

HERE = Path(__file__).parent
writer = SimpleNamespace(**runpy.run_path(str(HERE / "write.py")))
FORMATS = sorted(HERE.glob("format-*"))
MODELS = sorted(HERE.glob("format-*/models/*.cellsvm"))


def short(path):
    return str(path.relative_to(HERE))


def assert_holds(found, expected, place=""):
    """Later releases may add fields. Kernel values are float32, and processors sum them in other orders."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert name in found, f"{place}/{name} is gone"
            assert_holds(found[name], value, f"{place}/{name}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), place
        for position, pair in enumerate(zip(found, expected, strict=True)):
            assert_holds(*pair, f"{place}/{position}")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-3, abs=5e-3, nan_ok=True), place
    else:
        assert (found, type(found)) == (expected, type(expected)), place


@pytest.mark.parametrize("path", MODELS, ids=short)
def test_a_model_file_answers_the_same_and_again_once_saved_anew(path, tmp_path):
    frozen = writer.read_json(path.with_suffix(".json.gz"))
    kernel = writer.gaussian if path.stem == "callable" else None
    estimator = cellsvm.load(path, kernel=kernel)
    assert_holds(writer.answers(estimator, frozen["question"]), frozen["answers"])

    estimator.save(tmp_path / "again.cellsvm")
    again = cellsvm.load(tmp_path / "again.cellsvm", kernel=kernel)
    assert writer.predictions(again, frozen["question"]) == writer.predictions(estimator, frozen["question"])
    assert again.report_ == estimator.report_


@pytest.mark.parametrize("folder", FORMATS, ids=short)
def test_a_store_answers_the_same_and_its_unfinished_jobs_finish(folder, tmp_path):
    frozen = writer.read_json(folder / "store.json.gz")
    with tarfile.open(folder / "store.tar.gz") as archive:
        archive.extractall(tmp_path / "data", filter="data")

    with writer.serving(tmp_path / "data", "--workers", "0") as (http, _):
        for exchange in frozen["exchanges"]:
            request = exchange["request"]
            assert_holds(writer.ask(http, request), exchange["answer"], request["url"])

    with writer.serving(tmp_path / "data", "--lease-seconds", "2") as (http, _):
        for job_id in frozen["unfinished"]:
            job = http.get(f"/jobs/{job_id}", params={"wait": 200}).json()
            assert job["status"] == "succeeded", job
        assert [http.get(f"/models/{name}").json()["version"] for name in ("large", "shops")] == [2, 4]
        assert http.get("/models/shops@live").json()["version"] == 2
        results = [http.get(f"/jobs/{frozen[name]}/result").json() for name in ("prediction_job", "scored")]
        assert results[0]["predictions"] == results[1]["predictions"]
        rows = [[0.8, 1, 0], [-0.8, -1, 0]]  # of sin(2a) + b
        predicted = http.post("/models/large/predict", json={"rows": rows}).json()["predictions"]
        assert predicted == pytest.approx([2, -2], abs=0.5)

        origin = http.get("/models/shops@1").json()["origin"]
        assert origin["datasets"][0]["id"] == http.get(f"/jobs/{origin['job']}").json()["dataset"]
        assert (folder.name == "format-1") == ("no summary" in http.get("/models/shops@1/drift").text)
        assert http.get("/models/shops/aliases/live/history").json()["items"][0]["version"] == 2
        again = http.post("/models/shops@1/retrain?wait=200", json={"dataset": origin["datasets"][0]["id"]})
        assert again.json()["status"] == "succeeded" and again.json()["config"] == origin["config"]


@pytest.mark.parametrize("path", sorted(HERE.glob("format-*/models/*.pickle.gz")), ids=short)
def test_a_pickle_keeps_its_parameters_and_is_its_model_file(path):
    name = path.name.removesuffix(".pickle.gz")
    frozen = writer.read_json(path.with_name(f"{name}.json.gz"))
    estimator = from_pickle(path)
    assert_holds(writer.plain(estimator.get_params()), frozen["parameters"])
    assert type(estimator).__name__ == frozen["answers"]["class"]
    assert estimator.model_.to_bytes() == cellsvm.load(path.with_name(f"{name}.cellsvm")).model_.to_bytes()
    assert_holds(
        writer.plain(estimator.predict(writer.rows_of(frozen["question"]))), frozen["answers"]["predict"]
    )

    if "format-1" in path.parts:
        with pytest.raises(ValueError, match=r"cellsvm\.migrate\.from_pickle"):
            joblib.load(path)
    else:
        assert joblib.load(path).model_.to_bytes() == estimator.model_.to_bytes()


@pytest.mark.parametrize("path", sorted(HERE.glob("format-*/containers/*.[pj]*[eb]")), ids=short)
def test_estimators_within_other_objects_open_and_pickle_anew(path, tmp_path):
    frozen = writer.read_json(path.with_name("answers.json.gz"))
    joblib.dump(opened := from_pickle(path), tmp_path / "again")
    for held in opened, joblib.load(tmp_path / "again"), from_pickle(tmp_path / "again"):
        names = ("pipeline", "callable", "selected")
        found = {name: writer.predictions(held[name], frozen["question"]) for name in names}
        assert_holds(found | {"labels_": held["clusters"].labels_.tolist()}, frozen["answers"])
        assert held["unfitted"].folds == 7
        assert held["report"].summary.kernel == "callable"


def test_a_pickle_names_only_public_paths_and_keeps_the_kernel_that_was_fitted():
    X, y = writer.numbers(30)
    estimator = cellsvm.Regressor(kernel=rbf_kernel, C=1).fit(X, y).set_params(kernel="auto")
    content = pickle.dumps(estimator, protocol=2)
    named = {name for code, name, _ in pickletools.genops(content) if code.name == "GLOBAL"}
    assert {name for name in named if "cellsvm" in name} == {"cellsvm Regressor", "cellsvm.model Model"}
    assert pickle.loads(content).predict(X).tolist() == estimator.predict(X).tolist()

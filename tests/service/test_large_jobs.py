"""A large job is spread over the workers, and nobody can tell from its model."""

import io
import time
from types import SimpleNamespace

import httpx
import numpy as np
import pandas as pd
import pytest

from cellsvm.core.control import Control
from cellsvm.errors import DataError
from cellsvm.features.census import Census
from cellsvm.model import Model
from cellsvm.table import read_table
from cellsvm_schema.config import Config
from cellsvm_schema.resources import JobSpec
from cellsvm_schema.roles import Roles
from cellsvm_worker.running.training_steps import PartSession
from cellsvm_worker.scheduling import surveying
from cellsvm_worker.scheduling.workspace import Task
from cellsvm_worker.settings import WorkerSettings
from cellsvm_worker.state import State
from cellsvm_worker.storage.datasets import Datasets, Upload
from cellsvm_worker.storage.idempotency import Ticket
from cellsvm_worker.storage.store import Store

CLASSES = {"target": "kind", "ignore": "size"}
NUMBERS = {"target": "size", "ignore": "kind"}
ENDLESS = {"search": "grid", "loss": "hinge", "grid_size": 30, "folds": 50, "tol": 1e-9, "cell_size": 1000}
ENDLESS |= {"kernel": "gaussian", "feature_weights": "none", "scaling": "standard"}


@pytest.mark.parametrize(
    ("roles", "config"),
    [
        (CLASSES, {"random_state": 3}),
        (CLASSES, {"scenario": "neyman_pearson", "cells": "bootstrap"}),
        (CLASSES, {"loss": "hinge", "polish": True, "C": 1, "gamma": 0.5}),
        (NUMBERS, {"scenario": "quantile", "levels": [0.1, 0.9], "cells": "voronoi"}),
    ],
)
def test_the_file_is_the_one_process_file(fleet, shops, in_one_process, eventually, roles, config):
    config = config | {"cell_size": 200}
    job = fleet.train(shops, config, **roles)
    assert fleet.file_without_origin(job["model"]) == in_one_process(shops, config, **roles)
    assert {"start.1", "route_1.1", "fit_9.1", "finish.1"} <= fleet.attempts(job["id"])
    stored = sum(piece.stat().st_size for piece in fleet.pieces(job["model"]))
    assert stored == fleet.http.get(f"/models/{job['model']}").json()["file_bytes"]
    assert all(name.endswith(".1") for name in fleet.attempts(job["id"]))
    eventually(lambda: not fleet.leftovers())


def test_a_rehearsal_that_is_a_part_gives_the_one_process_file(fleet, shops, in_one_process):
    frame = pd.read_csv(io.BytesIO(shops))
    frame["day"] = pd.Timestamp("2023-01-01") + pd.to_timedelta(frame.index // 20, "D")
    dated = frame.to_csv(index=False).encode()
    file = fleet.file_without_origin(fleet.train(dated, {"cell_size": 200}, **NUMBERS)["model"])
    assert Model.from_bytes(file).report.summary.validation_later.column == "day"
    assert file == in_one_process(dated, {"cell_size": 200}, **NUMBERS)


def test_a_job_that_cannot_be_divided_is_one_task(fleet, shops):
    job = fleet.train(shops, {"cells": "none", "C": 1, "gamma": 1, "folds": 1}, **CLASSES)
    assert fleet.attempts(job["id"]) == {"start.1"}


def test_progress_only_rises_and_the_job_stays_running_between_its_tasks(fleet, shops):
    config = {"cell_size": 200}
    seen = fleet.follow(lambda: fleet.post_train(shops, config, **CLASSES), "/fit_9$", stage="fitting cells")
    order = [["queued", "running", "succeeded"].index(change["status"]) for change in seen]
    progress = [change["progress"] for change in seen]
    assert order == sorted(order) and progress == sorted(progress)
    assert seen[-1]["status"] == "succeeded"


def test_a_small_job_passes_parts_on_every_worker_and_cancel_frees_them(
    fleet, shops, iris, eventually, refused
):
    def held():
        return [worker["job"] for worker in fleet.http.get("/workers").json()["items"]]

    large = fleet.post_train(shops, ENDLESS, **CLASSES).json()
    eventually(lambda: {"fit_0.1", "fit_1.1"} <= fleet.attempts(large["id"]) and held() == [large["id"]] * 2)
    begun = fleet.attempts(large["id"])
    assert fleet.attempts(fleet.train(iris, target="species")["id"]) == {"start.1"}
    assert fleet.attempts(large["id"]) == begun  # so no part has ended

    refused(fleet.http.delete(f"/datasets/{large['dataset']}"), 409, large["id"])
    assert fleet.http.post(f"/jobs/{large['id']}/cancel").json()["status"] == "cancelled"
    eventually(lambda: held() == [None, None] and not fleet.leftovers())
    assert fleet.attempts(large["id"]) <= begun
    assert fleet.http.delete(f"/datasets/{large['dataset']}").status_code == 204


def test_a_time_limit_ends_a_job_that_would_take_hours(fleet, shops):
    job = fleet.train(shops, ENDLESS | {"cell_size": 400, "time_limit": 2}, **CLASSES)
    assert any(
        "time limit" in text for text in fleet.http.get(f"/models/{job['model']}/report").json()["warnings"]
    )


def test_a_part_gets_only_its_share_of_the_time_left():
    broker, task = SimpleNamespace(likely_awaited=lambda _: 10), Task("job", "fit_0")
    state, end = SimpleNamespace(broker=broker), time.time() + 1e6
    step = SimpleNamespace(
        threads=1, control=Control(), on_gpu=False, task=task, state=state, workers=lambda: 2
    )
    session = PartSession(step, SimpleNamespace(most_threads=1, cells_of=lambda _: range(4), deadline=end))
    assert session.begin_cell(40, end) - time.time() == pytest.approx(1e6 * 2 / 10 / 4, rel=0.01)


@pytest.mark.parametrize("damaged", [None, "tally_1", "prelude"])
def test_a_huge_table_is_tallied_by_all_workers(
    fleet, shops, in_one_process, monkeypatch, eventually, damaged
):
    monkeypatch.setattr(surveying, "MOST_CHECKED_VALUES", 10)
    redis_url = fleet.child("cellsvm_service").environ()["CELLSVM_REDIS_URL"]
    state = State(WorkerSettings(data_dir=fleet.data_dir, redis_url=redis_url, large_job_rows=2000))
    dataset, config = fleet.http.post("/datasets", content=shops).json()["id"], {"cell_size": 1000}
    spec = JobSpec(dataset=dataset, target="kind", ignore=["size"], config=config)
    with fleet.holding("/tally_3$") as held:
        job = state.jobs.submit(spec, Ticket(state.store, "job", None, bytes))
        held()
        if damaged:
            eventually(lambda: fleet.stored(f"work/{job.id}/{damaged}"))[0].write_bytes(b"torn")
    model = fleet.job(job.id, wait=100)["model"]
    assert fleet.file_without_origin(model) == in_one_process(shops, config, **CLASSES)
    assert {"tally_3.1", "start.1"} <= fleet.attempts(job.id)


def test_a_model_larger_than_the_cache_is_served_by_every_api_process(fleet, shops, refused):
    model_id = fleet.train(shops, {"cell_size": 200}, **CLASSES)["model"]
    content = fleet.http.get(f"/models/{model_id}/file").content
    assert len(content) > 300_000
    expected = Model.from_bytes(content).predict(read_table(shops), ["scores"]).scores
    url = f"{fleet.url}/api/v1/models/{model_id}/predict"
    for _ in range(6):  # each on a new connection
        np.testing.assert_array_equal(
            httpx.post(url + "?outputs=scores", content=shops).json()["scores"], expected
        )

    for piece in (piece for piece in fleet.pieces(model_id) if not content.startswith(piece.read_bytes())):
        piece.write_bytes(bytes(piece.stat().st_size))
    refused(httpx.post(url, content=shops), 500, model_id, "damaged")
    refused(fleet.http.get(f"/models/{model_id}/file"), 500, model_id, "damaged")
    assert fleet.http.delete(f"/models/{model_id}").status_code == 204 and not fleet.pieces(model_id)


def test_an_upload_of_many_megabytes_is_stored_whole_from_a_body_or_a_form(fleet, eventually):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60_000, 5))).add_prefix("x")
    csv = frame.to_csv(index=False).encode()
    datasets = Datasets(Store(WorkerSettings(data_dir=fleet.data_dir)))
    for body in ({"content": io.BytesIO(csv)}, {"files": {"file": csv}}):
        dataset = datasets.get(fleet.http.post("/datasets", **body).json()["id"])
        assert datasets.table(dataset.id, dataset.reading).read().equals(read_table(csv))
    eventually(lambda: not fleet.leftovers())


def test_of_a_huge_table_the_target_is_still_checked_at_once(tmp_path, shops, monkeypatch):
    monkeypatch.setattr(surveying, "MOST_CHECKED_VALUES", 10)
    with Datasets(Store(WorkerSettings(data_dir=tmp_path))).draft(
        Upload(None, b"", [read_table(shops)])
    ) as draft:
        found = surveying.check_stored(draft.table(), Roles(target="kind"), Config())
        assert isinstance(found, Census) and found.config.scenario == "classification"
        with pytest.raises(DataError, match="kind"):
            surveying.check_stored(draft.table(), Roles(target="kindd"), Config())

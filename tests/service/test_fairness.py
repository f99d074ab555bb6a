"""No job holds up a quick one, or outlasts the operator's limit."""

from datetime import datetime

import pytest

from cellsvm.core.control import Control
from cellsvm.errors import Cancelled
from cellsvm.table import read_table
from cellsvm.training import survey_table
from cellsvm_schema.config import Config
from cellsvm_schema.roles import Roles
from cellsvm_worker.scheduling.ledger import Ledger
from cellsvm_worker.scheduling.surveying import QUICK_SECONDS, training_seconds
from cellsvm_worker.settings import WorkerSettings
from cellsvm_worker.storage.store import Store

GRID = {"search": "grid", "grid_size": 30, "folds": 50}


@pytest.mark.parametrize(
    ("config", "rows", "is_quick"),
    [
        ({}, 150, True),
        ({}, 8000, True),
        ({}, 40_000, False),
        ({"scenario": "feature_line"}, 5000, False),
        (GRID, 150, False),
        (GRID, 8000, False),
        (GRID | {"time_limit": 1}, 8000, True),
        ({"cells": "none"}, 40_000, False),
        ({"C": 1, "gamma": 1, "folds": 1}, 40_000, True),
    ],
)
def test_a_job_is_judged_by_its_work_and_not_its_rows(config, rows, is_quick):
    assert (training_seconds(Config(**config), rows, 10) < QUICK_SECONDS) == is_quick


def test_quick_jobs_pass_a_long_one_and_one_that_was_misjudged(server, iris):
    ledger = Ledger(Store(WorkerSettings(data_dir=server.data_dir)))
    long = server.start_long_job()
    request = ledger.open_request(long["id"])
    misjudged = long["id"][:-4] + "ffff"
    ledger.open(misjudged, request.model_copy(update={"is_quick": True}))
    server.wait_for_attempts(misjudged, 1)
    try:
        trained = server.train(iris, target="species")
        spec = {"kind": "predict", "dataset": trained["dataset"], "model": trained["model"]}
        assert server.http.post("/jobs?wait=100", json=spec).json()["status"] == "succeeded"
        assert [server.job(job_id)["status"] for job_id in (long["id"], misjudged)] == ["running"] * 2
    finally:
        for job_id in (long["id"], misjudged):
            server.http.post(f"/jobs/{job_id}/cancel")


def test_a_job_fails_at_the_limit_and_frees_its_worker(start_server, eventually):
    server = start_server("--max-job-seconds", "1")
    job = server.job(server.start_long_job()["id"], wait=100)
    assert "1 s that max_job_seconds allows" in job["error"]
    assert (datetime.fromisoformat(job["finished"]) - datetime.fromisoformat(job["created"])).seconds >= 1
    eventually(lambda: not server.http.get("/workers").json()["items"][0]["job"])


def test_a_cancel_stops_a_survey_and_the_encoding_of_rows(shops):
    table, roles, control = read_table(shops), Roles(target="kind"), Control()
    encoder = survey_table(table, roles, Config()).encoder
    control.cancelled.set()
    for stage in (lambda: survey_table(table, roles, Config()), lambda: encoder.encode(table)):
        with pytest.raises(Cancelled), control.in_force():
            stage()
        stage()

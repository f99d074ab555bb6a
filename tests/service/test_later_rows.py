"""Forward validation and warnings, through a job that is spread over workers, the SDK and the command."""

import numpy as np
import pandas as pd
import pytest

from cellsvm_client import Client, TrainingWarning


@pytest.fixture(scope="module")
def visits():
    rng = np.random.default_rng(0)
    day, x = np.arange(2100) // 10, rng.normal(size=2100).round(3)
    frame = pd.DataFrame({"date": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"), "x": x})
    customer = [f"c{each}" for each in rng.integers(300, size=2100)]
    return frame.assign(customer=customer, note="", visits=rng.binomial(8, 1 / (1 + np.exp(-x))))


def test_a_large_job_validates_forward_and_its_warnings_reach_the_sdk(fleet, visits):
    with Client(fleet.url) as client:
        job = client.train(visits, "visits")
        with pytest.warns(TrainingWarning, match="'visits' holds the whole numbers 0 to 8.*'regression'"):
            model = job.wait()
        report = model.report()
        assert job.info.warnings == model.info.warnings == report.warnings
        summary = report.summary
        assert (summary.validation_later.column, summary.validation_unseen.column) == ("date", "customer")
    rows = [{"date": date, "x": 0, "customer": "c1"} for date in ("2024-08-01", "2024-11-01")]
    answer = fleet.http.post(f"/models/{model.id}/predict?outputs=sets", json={"rows": rows}).json()
    assert answer["warnings"] == [{"kind": "later_than_training", "column": "date", "rows": [1]}]
    table = fleet.http.post(
        f"/models/{model.id}/predict", json={"rows": rows}, headers={"accept": "text/csv"}
    )
    assert table.text.splitlines()[2].endswith('"later than validation reached in date"')


def test_the_command_prints_each_figure_and_warning_once(fleet, visits, cellsvm, tmp_path):
    visits[:500].to_csv(tmp_path / "visits.csv", index=False)
    ended = cellsvm("train", "visits.csv", "--target", "visits", "--time", "date", "--url", fleet.url)
    for words in ("held-out error", "error on later rows", "error on unseen ids", "taken for classes"):
        assert (ended.stdout + ended.stderr).count(words) == 1


def test_times_given_as_values_are_not_needed_to_predict(fleet, visits):
    with Client(fleet.url) as client:
        rows = visits[:300]
        model = client.train(rows[["x"]], rows.visits / 3, time=np.arange(300)).wait()
        assert len(model.predict(rows[["x"]])) == 300
        assert "time folds" in model.report().validation.method

"""What a newcomer gets wrong is either understood or refused with its cause."""

import pandas as pd
import pytest

from cellsvm import Classifier
from cellsvm.errors import DataError
from cellsvm_cli.terminal import cell
from cellsvm_client import Client


def test_options_in_the_query_of_a_training_request_are_not_dropped(server, iris, refused):
    form = {"files": {"file": iris.to_csv(index=False).encode()}, "data": {"target": "species"}}
    refused(server.http.post("/train?ignore=petal_width", **form), 422, "ignore", "body")
    refused(server.http.post("/jobs?name=x", json={"dataset": "d", "target": "y"}), 422, "name", "body")


def test_a_route_that_is_called_with_no_body_names_its_method(server, refused):
    refused(server.http.get("/train"), 405, "Try POST")


def test_a_csv_that_curl_joined_into_one_line_is_named_as_such(server, iris, iris_model, refused):
    joined = iris.to_csv(index=False).replace("\n", "")
    refused(server.http.post(f"/models/{iris_model}/predict", content=joined), 422, "--data-binary")


def test_a_decimal_comma_outside_a_file_is_named(server, iris_model, refused):
    body = {"rows": [["5,1", 3.5, 1.4, 0.2]]}
    refused(server.http.post(f"/models/{iris_model}/predict", json=body), 422, "decimal comma")


def test_the_sdk_writes_the_format_that_the_path_names(server, iris, iris_model, tmp_path):
    with Client(server.url) as client:
        model = client.model(iris_model)
        model.predict_to(tmp_path / "direct.parquet", iris)
        model.predict_job(client.upload(iris)).save(str(tmp_path / "job.parquet"), timeout=100)
    direct, by_job = (pd.read_parquet(tmp_path / f"{name}.parquet") for name in ("direct", "job"))
    assert len(direct) == len(iris)
    assert direct.equals(by_job)


def test_the_command_points_a_models_name_to_the_service(cellsvm):
    assert "--url" in cellsvm("predict", "bank", "rows.csv").stderr


def test_the_command_prints_prices_without_an_exponent():
    assert list(map(cell, (80698.49, 0.123456, 2e15))) == ["80698", "0.1235", "2e+15"]


def test_the_library_refuses_a_target_that_is_a_name_or_still_among_the_features(iris):
    with pytest.raises(DataError, match="not a column's name"):
        Classifier().fit(iris, "species")
    with pytest.raises(DataError, match="X holds the target 'species'"):
        Classifier().fit(iris, iris.species)
    with pytest.raises(DataError, match=r"y has shape \(\)"):
        Classifier().fit(iris, 1)

"""The service and the command read files alike, and a stored model remembers how its own was written."""

import io

import pandas as pd

EUROPEAN = {"index": False, "sep": ";", "decimal": ","}


def test_a_workbooks_sheet_trains_and_every_format_gets_its_predictions(server, iris, refused):
    book = io.BytesIO()
    with pd.ExcelWriter(book) as writer:
        iris.head(5).to_excel(writer, sheet_name="Draft", index=False)
        iris.to_excel(writer, sheet_name="Final", index=False, startrow=2, startcol=1)
    refused(server.http.post("/datasets", content=book.getvalue()), 422, "Set sheet")
    model = server.post_train(book.getvalue(), wait=100, target="species", sheet="final").json()["model"]
    assert server.http.get(f"/models/{model}/report").json()["reading"]["sheet"] == "Final"

    def scores(content, **options):
        query = {"outputs": "scores", **options}
        return server.http.post(f"/models/{model}/predict", content=content, params=query).json()["scores"]

    clean = scores(iris.to_csv(index=False))
    assert len(clean) == len(iris)
    assert scores(book.getvalue(), sheet="Final") == clean
    assert scores(iris.to_parquet()) == clean
    assert scores(iris.rename(columns=str.upper).to_csv(**EUROPEAN).encode("utf-16")) == clean


def test_a_model_remembers_its_decimal_comma_in_the_service_and_the_command(server, iris, cellsvm, tmp_path):
    model = server.post_train(iris.to_csv(**EUROPEAN).encode(), wait=100, target="species").json()["model"]
    row = b"5;3;1,400;0\n"  # as 1400 cm, the petal would not be a setosa's
    assert server.http.post(f"/models/{model}/predict", content=row).json()["predictions"] == ["setosa"]
    (tmp_path / "iris.cellsvm").write_bytes(server.http.get(f"/models/{model}/file").content)
    (tmp_path / "row.csv").write_bytes(row)
    assert "setosa" in cellsvm("predict", "iris.cellsvm", "row.csv").stdout

import csv
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

from cellsvm.features.row_warnings import RowWarning
from cellsvm.outputs.prediction import Prediction
from cellsvm.outputs.writers import prediction_bytes, write_predictions

READERS = {
    "csv": lambda data: pyarrow.csv.read_csv(pa.BufferReader(data)),
    "arrow": lambda data: pa.ipc.open_file(data).read_all(),
    "arrow_stream": lambda data: pa.ipc.open_stream(data).read_all(),
    "parquet": lambda data: pyarrow.parquet.read_table(pa.BufferReader(data)),
}
SHARES = np.random.default_rng(0).dirichlet(np.ones(3), 7)
UNSEEN, FAR = np.array([1, 5]), np.array([5])


def of_classes(start=0, stop=7):
    shares = SHARES[start:stop]
    flagged = [("unseen_category", "job", UNSEEN), ("far_from_training_data", None, FAR)]
    within = [(kind, column, rows[(start <= rows) & (rows < stop)] - start) for kind, column, rows in flagged]
    warnings = [RowWarning(*each) for each in within if len(each[2])]
    return Prediction(shares.argmax(1), shares, sets=shares > 0.3, classes=["a", "b", "c"], warnings=warnings)


@pytest.mark.parametrize("format", ["json", *READERS])
@pytest.mark.parametrize("cuts", [(0, 7), (0, 0, 2, 2, 6, 7), (0, 0)])
def test_batches_make_the_same_file_as_the_whole(format, cuts):
    file, read = io.BytesIO(), READERS.get(format, json.loads)
    write_predictions(map(of_classes, cuts, cuts[1:]), format, file, "model_1")
    assert read(file.getvalue()) == read(prediction_bytes([of_classes(0, cuts[-1])], format, "model_1"))


@pytest.mark.parametrize("format", READERS)
def test_columns_are_named_and_warnings_are_in_their_rows(format):
    table = READERS[format](prediction_bytes([of_classes()], format)).to_pydict()
    assert list(table) == ["prediction", "probability_a", "probability_b", "probability_c", "set", "warnings"]
    assert table["prediction"] == ["abc"[position] for position in SHARES.argmax(1)]
    assert table["probability_b"] == SHARES[:, 1].tolist()
    sets = list(map(json.loads, table["set"])) if format == "csv" else table["set"]
    assert sets == [[label for label, share in zip("abc", row, strict=True) if share > 0.3] for row in SHARES]
    assert {row: text for row, text in enumerate(table["warnings"]) if text} == {
        1: "unseen category in job",
        5: "unseen category in job; far from the training data",
    }


def test_a_cell_lists_only_a_rows_first_warnings():
    warnings = [RowWarning("unseen_category", f"c{at}", np.arange(at > 0, 2)) for at in range(50)]
    table = READERS["arrow"](prediction_bytes([Prediction(np.zeros(3), warnings=warnings)], "arrow"))
    first = [f"unseen category in c{at}" for at in range(5)]
    assert table["warnings"].to_pylist() == [first[0], "; ".join([*first, "and more"]), None]


def test_levels_and_bounds_name_their_columns():
    prediction = Prediction(SHARES[:, :2], intervals=SHARES[:, 1:], levels=[0.1, 0.9])
    names = READERS["csv"](prediction_bytes([prediction], "csv")).column_names
    assert names == ["prediction_0.1", "prediction_0.9", "interval_lower", "interval_upper", "warnings"]


def test_labels_stay_text_in_a_spreadsheet_and_numbers_stay_numbers():
    def cells(prediction):
        return [row[0] for row in csv.reader(io.StringIO(prediction_bytes([prediction], "csv").decode()))][1:]

    formulas = ["=1+1", "@x", "-a", "+1+1", "\t=1", " =1", "-1-cmd|' /C calc'!A0", "\uff1d1"]
    plain = ["-1", "+1", "-2.5e-3", 'a,"=b"', "a\n=b"]
    labelled = Prediction(np.arange(len(formulas + plain)), classes=formulas + plain)
    assert cells(labelled) == ["'" + text for text in formulas] + plain
    assert cells(Prediction(np.array([-1, -2.5]))) == ["-1", "-2.5"]
    assert cells(Prediction(np.array([0, 1]), classes=[-1, 1])) == ["-1", "1"]
    assert READERS["parquet"](prediction_bytes([labelled], "parquet"))[0].to_pylist() == formulas + plain

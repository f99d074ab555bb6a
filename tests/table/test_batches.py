"""A file that is read in many batches gives what it gives in one."""

import gzip
import io
import json

import pyarrow.parquet as pq
import pytest

from cellsvm.errors import DataError, LimitError
from cellsvm.table import ReadLimits, describe_columns, read_batches, read_table, reading_of, with_reading
from cellsvm.table.files import read_in_pieces
from cellsvm.table.stored import write_parquet
from cellsvm_schema.reading import ReadOptions

ROWS = [f"shop {row % 7};{row};{row % 5}" for row in range(3000)]
BODY = "shop;area;staff\n" + "\n".join(ROWS) + "\n"
RECORDS = [{"a": row, "b": row, "c": None} for row in range(3000)]
FILES = {
    "plain": BODY,
    "title, units and totals": "Report;;\n\n"
    + BODY.replace("staff\n", "staff\n;m²;-\n")
    + "Total;4498500;6000\n",
    "totals with no label": BODY + ";4498500;6000\n",
    "late decimal comma and accent": BODY.replace(";7;", ";7.000;") + "Málaga;0,5;1\n",
    "empty rows": BODY.replace("shop 3;1998;3\n", ";;\n" * 3000 + "\n  \n") + ";;\n" * 3000,
    "quoted line ends": BODY.replace("shop 3", '"shop\n3"').replace(";4\n", '; "4;\n4"\n'),
    "late cell in a nameless column": BODY.replace("\n", ";;\n") + "x;1;2;3;\n",
    "late day above 12": "day,n\n" + "01/02/2024,1\n02/03/2024,2\n" * 1500 + "01/13/2024,3\n",
    "blanks": BODY.replace("shop ", "").replace(";", "  ").replace("\n", " \r\n"),
    "records that change": "\n".join(map(json.dumps, [*RECORDS, {"a": 0.5, "b": "x", "c": "y", "d": True}])),
    "lists under names": "\n".join(map(json.dumps, [["a", "b"], *([row, "x"] for row in range(3000))])),
}


def shrink_batches(monkeypatch):
    monkeypatch.setattr("cellsvm.table.files.KEPT_BYTES", 0)
    for name in (
        "content.CHUNK_BYTES",
        "content._BLOCK_BYTES",
        "unpacking._BLOCK_CHARACTERS",
        "records.CHUNK_BYTES",
        "lines.MAX_LINE_BYTES",
    ):
        monkeypatch.setattr(f"cellsvm.table.{name}", 2**12)


@pytest.mark.parametrize("expected", [None, ["shop", "area", "a", "b"]])
@pytest.mark.parametrize("name", FILES)
def test_batches_add_up_to_the_whole_file(name, expected, monkeypatch, tmp_path):
    content = FILES[name].encode("cp1252")
    whole = read_table(content, expected=expected)
    shrink_batches(monkeypatch)
    (tmp_path / "file").write_bytes(content)
    if expected:
        with read_in_pieces(tmp_path / "file", ReadOptions(), ReadLimits(), expected, None) as rows:
            batches = list(rows.pieces())
        assert rows.count == len(whole)
    else:
        batches = list(read_batches(tmp_path / "file"))
    assert len(batches) > 5
    assert reading_of(batches[0 if expected else -1]) == reading_of(whole)
    stored = write_parquet(batches if expected else read_batches(io.BytesIO(content)), tmp_path / "stored")
    assert stored == (len(whole), describe_columns(whole), reading_of(whole))
    assert with_reading(pq.read_table(tmp_path / "stored"), stored.reading).equals(whole, check_metadata=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BODY + "x;1\n" + BODY, "Line 3002 has 2 cells"),
        (BODY + 'x;1;"2\n3', "Line 3002 opens a quote"),
        (FILES["lists under names"] + "\n[1,", "Line 3002 is not valid JSON"),
    ],
)
def test_a_late_fault_is_named(text, message, monkeypatch):
    shrink_batches(monkeypatch)
    with pytest.raises(DataError, match=message):
        read_table(text.encode())


@pytest.mark.parametrize("name", ["plain", "records that change"])
def test_reading_stops_at_the_row_limit_and_leaves_no_file(name, monkeypatch, tmp_path):
    shrink_batches(monkeypatch)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    rows = 0
    with pytest.raises(LimitError, match="more than 1,000 rows"):
        for table in read_batches(gzip.compress(FILES[name].encode()), limits=ReadLimits(max_rows=1000)):
            rows += len(table)
    assert rows <= 1000
    assert not list(tmp_path.iterdir())

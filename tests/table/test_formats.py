"""Every format gives the same cells, holds the limits, and names its own faults."""

import bz2
import datetime
import gzip
import io
import lzma
import pickle
import random
import tarfile
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cellsvm.errors import DataError, LimitError
from cellsvm.table import ReadLimits, describe_columns, read_batches, read_table, reading_of
from cellsvm.table.spelling import text_of
from cellsvm_schema.reading import ReadOptions

NAMES = ["city", "price", "count"]
ROWS = [["Zürich", 12.5, 7], ["São Paulo", 1.234, 3], ["O'Hare, IL", 100, 12]]
FRAME = pd.DataFrame(ROWS, columns=NAMES)
CSV = FRAME.to_csv(index=False).replace("100.0", "100").encode()
ARFF = r"""% prices
@RELATION 'a list'
@attribute city {Zürich, 'São Paulo',
                 "O'Hare, IL"}
@attribute 'price'  REAL % in francs
@attribute count integer
@data
{1 12.5, 2 7}
'São Paulo', 1.234, 3
% a comment
'O\'Hare, IL',100,12
""".encode()


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def zipped(members):
    def write(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)

    return written(write)


def workbook(corner=(1, 1), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for down, row in enumerate(rows, corner[0]):
            for across, cell in enumerate(row, corner[1]):
                sheet.cell(down, across, cell)
    return written(book.save)


def arrow(table, new=pa.ipc.new_stream, compression=None):
    def write(file):
        with new(file, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
            writer.write_table(table)

    return written(write)


def parquet(table):
    return written(lambda file: pq.write_table(table, file))


def npy(array):
    return written(lambda file: np.save(file, array))


def tarred(file):
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("empty.csv"))


def cells(table):
    return [list(map(text_of, row.values())) for row in table.to_pylist()]


FILES = {
    "zip": zipped({"data/a.csv": CSV, "__MACOSX/data/._a.csv": b"\0", "README.txt": b"About"}),
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "xlsx": workbook(Data=[NAMES, *ROWS]),
    "xlsx off the corner, with notes": workbook((3, 2), Notes=[["Read me"], ["first"]], Data=[NAMES, *ROWS]),
    "xlsx with a title and totals": workbook(Data=[["Prices"], [], NAMES, *ROWS, ["Total", 113.734, 22]]),
    "zipped xlsx": zipped({"a.xlsx": workbook(Data=[NAMES, *ROWS])}),
    "parquet with pandas' index": written(FRAME.set_axis([5, 3, 9]).to_parquet),
    "parquet from polars": written(pl.from_pandas(FRAME).cast({"city": pl.Categorical}).write_parquet),
    "gzipped parquet": gzip.compress(written(FRAME.to_parquet)),
    "arrow stream": arrow(pa.table(FRAME)),
    "arrow from polars": written(pl.from_pandas(FRAME).write_ipc),
    "feather": arrow(pa.table(FRAME), pa.ipc.new_file, "lz4"),
    "arff": ARFF,
    "npy of records": npy(
        np.array(list(map(tuple, ROWS)), list(zip(NAMES, ["U12", ">f8", "i2"], strict=True)))
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_cells_of_the_csv(name, tmp_path):
    (tmp_path / "file").write_bytes(FILES[name])
    for source in (FILES[name], tmp_path / "file"):
        table = read_table(source)
        assert (table.column_names, cells(table)) == (NAMES, cells(read_table(CSV)))


@pytest.mark.parametrize("name", FILES)
def test_every_format_holds_the_limits(name):
    for limits, message in (
        (ReadLimits(max_rows=2), "2 rows"),
        (ReadLimits(max_columns=2), "limit is 2"),
        (ReadLimits(max_bytes=50), "50 bytes"),
    ):
        with pytest.raises(LimitError, match=message):
            read_table(FILES[name], limits=limits)


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_of_any_format_is_read_or_refused(name):
    rng, refused = random.Random(0), 0
    for trial in range(4 if "xlsx" in name else 60):
        content = bytearray(FILES[name])
        at = rng.randrange(len(content))
        content[at : at + 1 if trial % 3 else None] = [rng.randrange(256)]
        try:
            describe_columns(read_table(bytes(content), limits=ReadLimits(max_bytes=10**7)))
        except DataError:
            refused += 1
    assert refused


@pytest.mark.parametrize("order", "CF")
def test_an_array_is_read_in_batches_whatever_its_layout(order, tmp_path, monkeypatch):
    monkeypatch.setattr("cellsvm.table.columnar._CELLS_AT_ONCE", 30)
    matrix = np.asarray(np.random.default_rng(0).normal(size=(50, 3)), ">f4", order)
    np.save(tmp_path / "a.npy", matrix)
    tables = list(read_batches(tmp_path / "a.npy"))
    assert len(tables) > 1
    assert not reading_of(tables[-1]).header
    np.testing.assert_array_equal(np.vstack(tables), matrix)


def test_a_vector_is_one_row_only_for_a_model_of_its_length():
    assert read_table(npy(np.ones(3))).shape == (3, 1)
    assert read_table(npy(np.ones(3)), expected=NAMES).shape == (1, 3)


def test_a_sheets_dates_errors_and_typed_numbers_keep_their_meaning():
    rows = [
        ["day", "moment", "flag", "ratio", "typed"],
        [datetime.date(2024, 3, 5), datetime.datetime(2024, 3, 5, 14, 30), True, "#N/A", "0,5"],
        [None, None, False, 1.234, "1.000,5"],
    ]
    table = read_table(workbook(Data=rows))
    assert cells(table) == [
        ["2024-03-05", "2024-03-05 14:30:00", "true", "#N/A", "0,5"],
        ["", "", "false", "1,234", "1.000,5"],
    ]
    assert (reading_of(table).decimal, reading_of(table).sheet) == (",", "Data")


def test_nominal_attributes_are_categories_and_date_patterns_give_the_order():
    content = b'@relation r\n@attribute n {1,2}\n@attribute d date "MM/dd/yyyy"\n@data\n1,01/02/2024\n'
    assert reading_of(read_table(content)).types == {"n": "category", "d": "date_mdy"}


@pytest.mark.parametrize(
    ("content", "option"),
    [
        (workbook(Old=[NAMES, ROWS[0]], New=[NAMES, *ROWS]), {"sheet": "New"}),
        (zipped({"train.csv": b"a,b\n1,2\n", "test.csv": CSV}), {"member": "test.csv"}),
    ],
    ids=["sheet", "member"],
)
def test_among_several_tables_the_user_picks(content, option):
    with pytest.raises(DataError, match=f"Set {next(iter(option))}"):
        read_table(content)
    table = read_table(content, ReadOptions(**option))
    assert len(table) == len(ROWS)
    assert option.items() <= reading_of(table).model_dump().items()
    with pytest.raises(DataError, match=r"no (sheet )?'other'"):
        read_table(content, ReadOptions(**dict.fromkeys(option, "other")))


NO_TABLES = {
    "never unpickled": npy(np.array([[1, "a"]], object)),
    "a pickle": pickle.dumps(ROWS),
    r"shape \(2, 2, 2\)": npy(np.ones((2, 2, 2))),
    "cut short": npy(np.ones((9, 2)))[:-1],
    "a tar archive": written(tarred),
    "HTML": FRAME.to_html().encode(),
    "packed more than 2 times": gzip.compress(gzip.compress(gzip.compress(CSV))),
    "Line 12 has 2 values": ARFF + b"Bern,1\n",
    "has no rows": workbook(),
}


@pytest.mark.parametrize("message", NO_TABLES)
def test_what_is_no_table_is_refused_with_the_cause(message):
    with pytest.raises(DataError, match=message):
        read_table(NO_TABLES[message])


def test_a_small_file_that_unpacks_to_too_much_is_refused_before_it_is_unpacked():
    zeros, limits = pa.table({"a": np.zeros(10**6)}), ReadLimits(max_bytes=10**6)
    repeated = pa.DictionaryArray.from_arrays(np.zeros(10**4, np.int8), ["x" * 10**4])
    files = [
        parquet(zeros),
        written(lambda file: pq.write_table(pa.table({"a": repeated}), file, store_schema=False)),
        arrow(zeros, compression="zstd"),
        arrow(zeros, pa.ipc.new_file, "lz4"),
        arrow(pa.table({"a": repeated})),
        arrow(pa.table({"a": pa.Array.from_buffers(pa.null(), 10**7, [None])})),
        zipped({"a.csv": b"0\n" * 10**6}),
        npy(np.ones((1, 1))).replace(b"(1, 1), }    ", b"(99999, 9), }"),
        workbook(Data=[["x" * 30_000]] * 50),
    ]
    pool, default = pa.proxy_memory_pool(pa.default_memory_pool()), pa.default_memory_pool()
    pa.set_memory_pool(pool)
    try:
        for content in files:
            assert len(content) < limits.max_bytes
            with pytest.raises(LimitError, match="once unpacked"):
                read_table(content, limits=limits)
    finally:
        pa.set_memory_pool(default)
    assert pool.max_memory() < limits.max_bytes


@pytest.mark.skipif("sys.platform != 'linux'", reason="only Linux caps a process's memory")
def test_a_stray_cell_in_a_sheets_far_corner_does_not_exhaust_memory():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    with pytest.raises(LimitError, match="far apart"):
        read_table(written(book.save))

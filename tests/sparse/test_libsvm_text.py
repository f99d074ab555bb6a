import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from cellsvm.errors import DataError
from cellsvm.table import as_table, describe_columns, read_table, reading_of
from cellsvm.table.libsvm import libsvm_batches, looks_like_libsvm
from cellsvm.table.sparse import entries_of
from cellsvm_schema.reading import ReadOptions

LIBSVM = ReadOptions(format="libsvm")


def rows_of(table):
    return [{pair["index"]: pair["value"] for pair in row} for row in table["features"].to_pylist()]


def test_comments_queries_unsorted_indices_and_bare_rows_are_read():
    text = b"# top\n+1 qid:7 9:2.5\t 3:-1e-2 # 4:4\n\n-1 qid:8\n  spam qid:8 0:+.5 1000000000:1. \n2:3"
    table = read_table(text)
    assert reading_of(table).format == "libsvm"
    assert table["label"].to_pylist() == ["+1", "-1", "spam", ""]
    assert table["qid"].to_pylist() == ["7", "8", "8", ""]
    assert rows_of(table) == [{3: -0.01, 9: 2.5}, {}, {0: 0.5, 10**9: 1.0}, {2: 3.0}]
    assert list(rows_of(table)[0]) == [3, 9]
    assert describe_columns(table)[-1].kind == "sparse"


def test_every_value_is_the_one_that_python_reads():
    rng = np.random.default_rng(0)
    numbers = rng.standard_normal(3000) * 10.0 ** rng.integers(-30, 30, 3000)
    words = [format(number, rng.choice(["", ".3f", ".15g", ".17g", "E", "+.0f"])) for number in numbers]
    table = read_table("".join(f"1 5:{word}\n" for word in words).encode())
    assert entries_of(table["features"]).values.tolist() == list(map(float, words))


def test_batches_cut_anywhere_hold_what_scikit_learn_reads():
    matrix, file = sp.random(200, 50, 0.1, "csr", rng=0), io.BytesIO()
    dump_svmlight_file(matrix, np.arange(200) % 3, file)
    text = file.getvalue()
    expected, labels = load_svmlight_file(io.BytesIO(text), zero_based=True)
    table = pa.concat_tables(libsvm_batches((text[k : k + 37] for k in range(0, len(text), 37)), LIBSVM))
    starts, keys, values, _ = entries_of(table["features"])
    assert (sp.csr_matrix((values, keys, starts), expected.shape) != expected).nnz == 0
    assert list(map(float, table["label"].to_pylist())) == labels.tolist()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 3:abc", "'3:abc' is not a finite number"),
        ("1 3:nan", "not a finite number"),
        ("1 3:1e999", "not a finite number"),
        ("1 3:", "not a finite number"),
        ("1 3:1 4", "'4' is not an index:value pair"),
        ("1 2 3:1", "'2' is not an index:value pair"),
        ("1 -3:1", "'-3:1' is not an index:value pair"),
        ("1 5:1 3:1 5:2", "index 5 comes twice"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(line, cause):
    with pytest.raises(DataError, match=f"In line 3, .*{cause}"):
        read_table(f"1 1:0.12345678901234567 2:1\n# note\n{line}\n0 1:1\n".encode())


@pytest.mark.parametrize(
    "text", [b"time\n12:30\n", b"a,b\n1,2\n", b"12:30,4\n", b"1 12:30:05 7\n", b"1\n2\n"]
)
def test_tables_are_not_taken_for_libsvm_text(text):
    assert not looks_like_libsvm(text)


def test_a_matrix_stays_sparse_through_slices_and_parquet():
    matrix, file = sp.random(30, 10**9, 1e-8, "coo", rng=np.random.default_rng(0)), io.BytesIO()
    pq.write_table(as_table(matrix), file)
    starts, keys, values, numbering = entries_of(as_table(pq.read_table(file)).slice(10)["features"])
    expected = matrix.tocsr()[10:]
    assert numbering == "column"
    assert [starts.tolist(), keys.tolist()] == [expected.indptr.tolist(), expected.indices.tolist()]
    assert values.tolist() == expected.data.tolist()


def test_damaged_text_is_read_or_refused_with_a_message():
    rng, text = np.random.default_rng(0), b"1 qid:3 1:0.5 20:-1e-3 # c\n-1 qid:4 7:1 3:2\n" * 3
    refused = 0
    for _ in range(1500):
        damaged = bytearray(text)
        for at in rng.integers(len(text), size=rng.integers(1, 5)):
            damaged[at] = rng.choice(list(b"0123456789:#eE+-. \t\nqx"))
        try:
            (*_, table) = libsvm_batches([bytes(damaged[: rng.integers(20, len(text))])], LIBSVM)
            table.validate(full=True)
            assert np.isfinite(entries_of(table["features"]).values).all()
        except DataError:
            refused += 1
    assert 100 < refused < 1450

import gzip
import io
import json
import lzma
import os
import pickle
import random
import socket
import sys
import zipfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import get_args

import httpx
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest

from cellsvm import Regressor
from cellsvm.errors import LimitError
from cellsvm.table import read_table
from cellsvm.table.limits import ReadLimits
from cellsvm_schema.reading import ColumnType, Format
from cellsvm_service.reading.request_rows import members, parse_json

MIB = 2**20
MOST_ROWS, MOST_BATCH_ROWS = 2000, 500
MEMORY_ALLOWED = 600 * MIB  # beyond what the API holds when it is warm
PREDICT = "/models/iris/predict"
ZSTD = pa.ipc.IpcWriteOptions(compression="zstd")
NAMES = ["sepal_length", "sepal_width", "petal_length", "petal_width"]


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def zipped(content):
    def write(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("rows.csv", content)

    return written(write)


def csv(frame):
    return frame.to_csv(index=False).encode()


def arff(frame):
    head = "@relation rows\n" + "".join(f"@attribute {name} numeric\n" for name in frame) + "@data\n"
    return (head + frame.to_csv(index=False, header=False)).encode()


FORMATS = {
    "csv": csv,
    "gzip": lambda frame: gzip.compress(csv(frame), 1),
    "xz": lambda frame: lzma.compress(csv(frame), preset=0),
    "zip": lambda frame: zipped(csv(frame)),
    "json": lambda frame: frame.to_json(orient="records").encode(),
    "jsonl": lambda frame: frame.to_json(orient="records", lines=True).encode(),
    "arff": arff,
    "npy": lambda frame: written(lambda file: np.save(file, frame.to_numpy())),
    "parquet": lambda frame: frame.to_parquet(),
    "arrow": lambda frame: written(lambda file: frame.to_feather(file, compression="zstd")),
    "xlsx": lambda frame: written(lambda file: frame.to_excel(file, index=False)),
}


def ones(rows):
    return pd.DataFrame(np.ones((rows, 4)), columns=NAMES)


@pytest.fixture(scope="module")
def limited(start_server, iris):
    """Its API runs under a cap on memory, where the system can set one."""
    server = start_server(
        *("--max-body-size", "24MiB", "--max-batch-size", "4MiB"),
        *("--max-rows", str(MOST_ROWS), "--max-batch-rows", str(MOST_BATCH_ROWS)),
    )
    server.train(iris, target="species", name="iris")
    for write in FORMATS.values():
        server.http.post("/datasets", content=write(ones(3))).raise_for_status()
    api = server.child("cellsvm_service")
    if sys.platform == "linux":
        api.rlimit(psutil.RLIMIT_DATA, (api.memory_info().data + MEMORY_ALLOWED,) * 2)
    yield server
    assert server.child("cellsvm_service") == api
    assert "Traceback" not in server.log


@pytest.mark.parametrize("format", FORMATS)
def test_the_limits_on_rows_hold_to_the_row_in_every_format(limited, refused, format):
    write = FORMATS[format]
    for route, most in (("/datasets", MOST_ROWS), (PREDICT, MOST_BATCH_ROWS)):
        assert limited.http.post(route, content=write(ones(most))).is_success
        refused(limited.http.post(route, content=write(ones(most + 1))), 413, f"{most:,} rows")
    refused(limited.post_train(write(ones(MOST_ROWS + 1)), target="petal_width"), 413, "rows")


def test_the_limit_on_rows_holds_for_lists_tensors_and_libsvm_text(limited, refused):
    rows = ones(MOST_BATCH_ROWS + 1).to_numpy().tolist()
    refused(limited.predict("iris", rows), 413, "rows")
    refused(limited.http.post("/models/iris/evaluate", json={"rows": rows}), 413, "rows")
    tensor = {"name": "x", "shape": [len(rows), 4], "datatype": "FP64", "data": rows}
    refused(limited.http.post(limited.url + "/v2/models/iris/infer", json={"inputs": [tensor]}), 413, "rows")
    refused(limited.http.post("/datasets", content=b"1 1:1 2:1\n" * (MOST_ROWS + 1)), 413, "rows")


@pytest.mark.parametrize("format", ["csv", "json", "arff", "npy", "arrow"])
def test_too_many_columns_are_refused(limited, refused, format):
    names, ones = [f"x{at}" for at in range(50_001)], ["1"] * 50_001
    content = {
        "csv": lambda: f"{','.join(names)}\n{','.join(ones)}\n",
        "json": lambda: json.dumps([dict.fromkeys(names, 1)]),
        "arff": lambda: "@relation r\n" + "".join(f"@attribute {x} real\n" for x in names) + "@data\n",
        "npy": lambda: written(lambda file: np.save(file, np.ones((1, len(names))))),
        "arrow": lambda: (
            pa.schema(dict.fromkeys(names, pa.int8())).serialize().to_pybytes()
            + pa.record_batch([pa.array([1], pa.int8())] * len(names), names).serialize().to_pybytes()
        ),
    }[format]()
    refused(limited.http.post("/datasets", content=content), 413, "50,000")


@pytest.mark.parametrize("format", ["gzip", "xz", "zip", "parquet", "arrow", "xlsx"])
def test_a_small_file_that_unpacks_past_the_limit_is_refused(limited, refused, format):
    content = FORMATS[format](pd.DataFrame({name: ["x" * 30_000] * 250 for name in NAMES}))
    assert len(content) < MIB
    for route in ("/datasets", PREDICT):
        refused(limited.http.post(route, content=content), 413, "unpacked")


def test_a_gigabyte_in_one_packed_megabyte_is_refused_by_many_at_once(limited, refused):
    bomb = gzip.compress(b"1,2,3,4\n" * 2 * MIB) * 64
    infer = limited.url + "/v2/models/iris/infer"
    one_stream = gzip.compress(b" " * 32 * MIB, 1)
    with ThreadPoolExecutor(8) as pool:
        for answer in pool.map(
            lambda route: limited.http.post(route, content=bomb), ["/datasets", PREDICT] * 8
        ):
            refused(answer, 413, "unpacked")
    refused(limited.http.post(infer, content=one_stream, headers={"Content-Encoding": "gzip"}), 413)


def test_json_that_would_swell_in_memory_is_refused_before_it_is_parsed():
    text = b"[[" + b"[]," * 5_000_001 + b"[]]]"
    with pytest.raises(LimitError, match="10,000,000 values"):
        read_table(text, limits=ReadLimits(2**30))
    with pytest.raises(LimitError, match="1,500,000 values"):
        read_table(b'{"a": [%b1]}' % (b"1," * 1_500_000), limits=ReadLimits(2**30), expected=["a"])
    with pytest.raises(LimitError, match="1,000,000 values"):
        list(members(parse_json(text, ())))
    with pytest.raises(LimitError, match="1,000,000 values"):
        parse_json(b'{"rows": [], "other": %b}' % text, ("rows",))


@pytest.mark.parametrize("open_writer", [pa.ipc.new_file, pa.ipc.new_stream])
def test_a_compressed_arrow_batch_must_fit_in_memory(monkeypatch, open_writer):
    monkeypatch.setattr("cellsvm.table.columnar.free_memory", lambda: 20 * MIB)
    table = pa.table({name: np.zeros(MIB) for name in NAMES})

    def in_batches_of(rows):
        with open_writer(file := io.BytesIO(), table.schema, options=ZSTD) as writer:
            writer.write_table(table, rows)
        return file.getvalue()

    assert len(read_table(in_batches_of(MIB // 8))) == MIB
    with pytest.raises(LimitError, match="smaller batches"):
        read_table(in_batches_of(MIB))


def test_a_body_past_its_limit_is_refused_however_it_travels(limited, refused):
    form = {"content-type": "multipart/form-data; boundary=b"}
    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="f"\r\n\r\n'
    for route, most in {"/datasets": 24, "/train": 24, PREDICT: 4, "/models": 24, "/jobs": 2}.items():
        large = bytes(most * MIB + 1)
        refused(limited.http.post(route, content=large), 413, f"{most}.0MiB")
        refused(limited.http.post(route, content=iter([part, large]), headers=form), 413, f"{most}.0MiB")


def test_a_model_larger_than_a_batch_is_imported_if_its_cells_are_smaller(limited, refused):
    rows = np.random.default_rng(0).normal(size=(4000, 400))

    def file_with(**cells):
        model = Regressor(kernel="gaussian", loss="squared", gamma=1e-3, C=1, folds=1, **cells)
        return model.fit(rows, rows[:, 0]).model_.to_bytes()

    content = file_with(cell_size=200)
    assert len(content) > 4 * MIB
    for body in ({"content": content}, {"files": {"file": content}}):
        model = limited.http.post("/models", **body).raise_for_status().json()["id"]
        assert limited.http.get(f"/models/{model}/file").content == content
    refused(limited.http.post("/models", content=content[:-1] + bytes([content[-1] ^ 1])), 422, "damaged")
    for whole in (file_with(cells="none"), b"svm_type c_svc\n".ljust(4 * MIB + 1)):
        refused(limited.http.post("/models", content=whole), 413, "4,194,304", "--max-batch-size")
    assert not limited.leftovers()


def test_large_batches_take_turns_and_all_are_answered(limited):
    body = b'{"rows": [[5.1, 3.5, 1.4, 0.2]' + b" " * 3 * MIB + b"]}"
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: limited.http.post(PREDICT, content=body), range(8)))
    assert [answer.json()["predictions"] for answer in answers] == [["setosa"]] * 8


def test_senders_that_pause_hold_up_no_other_batch(limited):
    body = b'{"rows": [[5.1, 3.5, 1.4, 0.2]' + b" " * (MIB + 2**18) + b"]}"
    head = (
        f"POST /api/v1{PREDICT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n".encode()
    )
    with connect(limited) as first, connect(limited) as second:
        for connection in (first, second):
            connection.sendall(head + body[:-1])
        assert limited.http.post(PREDICT, content=body).status_code == 200
        for connection in (first, second):
            connection.sendall(body[-1:])
            assert connection.recv(4096).startswith(b"HTTP/1.1 200")


def connect(server):
    address = httpx.URL(server.url)
    return socket.create_connection((address.host, address.port), timeout=60)


def test_a_stated_length_is_refused_before_any_of_the_body_is_sent(limited):
    with connect(limited) as connection:
        connection.sendall(
            b"POST /api/v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999999999\r\n\r\n"
        )
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


def test_endless_headers_are_cut_off(limited):
    sent = 0
    with connect(limited) as connection, suppress(ConnectionError):
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nLong: ")
        while sent < 200 * MIB:
            sent += connection.send(b"x" * 2**16)
    assert sent < 50 * MIB  # the system's buffers take some


def test_deep_nesting_is_refused_everywhere(limited):
    as_json = {"Content-Type": "application/json"}
    for depth in (500, 100_000):
        nest = "[" * depth + "]" * depth
        answers = [
            limited.http.post("/datasets", content=nest),
            limited.http.post(PREDICT, content=f'{{"rows": [[{nest}, 1, 1, 1]]}}'),
            limited.http.post(limited.url + "/v2/models/iris/infer", content=f'{{"inputs": {nest}}}'),
            limited.http.post(
                "/jobs", content=f'{{"dataset": "", "config": {{"C": {nest}}}}}', headers=as_json
            ),
            limited.http.post("/models/iris/select", content=f'{{"costs": {nest}}}', headers=as_json),
            limited.post_train(ones(9), f'{{"C": {nest}}}', target="petal_width"),
        ]
        assert [answer.text[:200] for answer in answers if answer.status_code not in (400, 413, 422)] == []


@pytest.mark.parametrize("config", [{"grid_size": 31}, {"C": list(range(1, 32))}, {"folds": 51}])
def test_too_large_a_search_is_refused(limited, iris, refused, config):
    refused(limited.post_train(iris, config, target="species"), 422, *config)


def test_a_path_in_a_request_is_only_text_and_a_pickle_is_never_opened(limited, iris, refused, tmp_path):
    table, mark = tmp_path / "iris.csv", tmp_path / "unpickled"
    table.write_bytes(csv(iris))
    for text in (str(table), table.as_uri()):
        refused(limited.http.post("/train", data={"file": text, "target": "species"}), 422)
        refused(limited.http.post("/jobs", json={"dataset": text, "target": "species"}), 404)
        assert "setosa" not in limited.http.post(PREDICT, content=text).text
        assert limited.http.post("/datasets", content=text).json().get("rows", 0) <= 1

    class Marker:
        def __reduce__(self):
            return mark.touch, ()

    for content in (pickle.dumps(Marker()), written(lambda file: np.save(file, np.array([[Marker()]])))):
        for route in ("/datasets", "/models", PREDICT):
            refused(limited.http.post(route, content=content), 422)
    assert not mark.exists()


def test_api_processes_share_the_limits_on_jobs_and_submissions(start_server, iris, refused):
    server = start_server(
        *("--workers", "0", "--api-processes", "2", "--max-queued-jobs", "3", "--max-submissions", "30")
    )
    server.http.headers["Connection"] = "close"  # so that requests spread over the processes
    spec = {"dataset": server.http.post("/datasets", content=csv(iris)).json()["id"], "target": "species"}
    with ThreadPoolExecutor(10) as pool:
        answers = list(pool.map(lambda _: server.http.post("/jobs", json=spec), range(10)))
    answers += [server.http.post("/jobs", json=spec) for _ in range(3)]
    jobs = [answer.json()["id"] for answer in answers if answer.status_code == 202]
    assert len(jobs) == 3
    refused(full := server.post_train(iris, target="species"), 429, "--max-queued-jobs")
    assert int(full.headers["Retry-After"]) > 0
    server.http.post(f"/jobs/{jobs[0]}/cancel")
    assert server.http.post("/jobs", json=spec).status_code == 202

    uploads = [server.http.post("/datasets", content=b"a,b\n1,2\n") for _ in range(61)]
    last = [answer for answer in uploads if answer.status_code != 201][-1]
    refused(last, 429, "--max-submissions")
    assert 0 < int(last.headers["Retry-After"]) <= 61
    assert server.http.get("/jobs").status_code == 200


def test_no_damaged_file_or_odd_option_gets_a_server_error(limited, iris):
    chance, rows = random.Random(int(os.environ.get("FUZZ_SEED", 0))), iris.iloc[::15]
    files = [write(rows[NAMES] if format in ("arff", "npy") else rows) for format, write in FORMATS.items()]
    tensor = {"name": "x", "shape": [1, 4], "datatype": "FP32", "data": [5.1, 3.5, 1.4, 0.2]}
    wrapped = [{"rows": rows.to_dict("records")}, {"rows": rows[NAMES].to_numpy().tolist()}]
    files += [b"1 1:5.1 2:3.5\n0 1:4 4:0.2\n", *(json.dumps(body).encode() for body in wrapped)]
    routes = {
        **{f"/models/iris/{action}": files for action in ("predict", "evaluate", "explain")},
        "/datasets": files,
        "/models": [limited.http.get("/models/iris/file").content],
        limited.url + "/v2/models/iris/infer": [json.dumps({"inputs": [tensor]}).encode()],
    }
    options = [
        "header=false",
        "decimal=,",
        "delimiter=;",
        "encoding=utf-16",
        "encoding=idna",
        "all_rows=true",
    ]
    options += [f"format={format}" for format in get_args(Format)]
    options += [f'types={{"sepal_width":"{kind}"}}' for kind in get_args(ColumnType)]
    insertions = [b"", b"\0", b"\xff", b'"', b",", b"\n", b"[", b"-", b"e999", b"9" * 30, b"\\ud800", b"null"]
    cases = defaultdict(list)
    for case in range(25 * int(os.environ.get("FUZZ_EXAMPLES", 12))):
        route = chance.choice(list(routes))
        content = bytearray(chance.choice(routes[route]))
        for _ in range(chance.choice([0, 1, 1, 3])):
            at, new = chance.randrange(len(content)), chance.choice([*insertions, chance.randbytes(1)])
            content[at : at + chance.choice([0, len(new), len(new), 4])] = new
        query = "&".join(chance.sample(options, chance.choice([0, 0, 1, 2])))
        answer = limited.http.post(f"{route}?{query}", content=bytes(content))
        cases[answer.status_code].append((case, route, query))
    assert {status: found for status, found in cases.items() if status >= 500} == {}
    assert {200, 201, 422} <= cases.keys()

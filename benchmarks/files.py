"""Time the upload of large CSV files against pyarrow, and the reading of small requests."""

import gzip
import io
import threading
import time
import timeit
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from benchmarks.markdown import header, line, yes
from benchmarks.runner import cpu_model
from benchmarks.serving.servers import cellsvm_service
from cellsvm.table import read_table

PARTS = ("uploads", "requests")
SEND_BYTES = 2**20
DECIMAL_ROWS, TEXT_ROWS = 800_000, 2_300_000  # enough for 200 MB without a repeat


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.files", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds bank-marketing and covtype")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--megabytes", type=int, default=200, help="of each upload")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print(f"{cpu_model()}. pyarrow has {pa.cpu_count()} threads.")
    if "uploads" in arguments.only:
        uploads(arguments.folder, arguments.megabytes * 10**6, arguments.repeats)
    if "requests" in arguments.only:
        requests()


def uploads(folder: Path, size: int, repeats: int) -> None:
    columns = "rows", "pyarrow, s", "`POST /datasets`, s", "ratio", "within 2x", "API process's peak, MB"
    print("\n" + header(f"a CSV of {size // 10**6} MB", *columns))
    with TemporaryDirectory() as name, cellsvm_service(scratch := Path(name)) as url:
        path = scratch / "upload.csv"
        for title, (text, delimiter, decimal) in _samples(folder).items():
            names, _, rows = text.partition(b"\n")
            path.write_bytes(
                names + b"\n" + (rows * (size // len(rows) + 1))[:size].rpartition(b"\n")[0] + b"\n"
            )
            theirs, ours = [], []
            with _peak_megabytes(url) as peak:
                for _ in range(repeats):
                    seconds, count = _timed(partial(_with_pyarrow, path, delimiter, decimal))
                    theirs.append(seconds)
                    seconds, dataset = _timed(partial(_upload, url, path))
                    ours.append(seconds)
                    httpx.delete(f"{url}/api/v1/datasets/{dataset['id']}", trust_env=False).raise_for_status()
                    if dataset["rows"] != count:
                        raise RuntimeError(f"{title}: {dataset['rows']} of {count} rows were stored.")
            ratio = median(ours) / median(theirs)
            print(line(title, count, median(theirs), median(ours), ratio, yes(ratio <= 2), max(peak)))


def requests() -> None:
    print("\n" + header("reading 10 numeric columns", "rows", "pyarrow, µs", "`read_table`, µs"))
    for rows in (1, 10_000):
        table = _numbers(rows, 10)
        formats = {
            "CSV": (arrow_csv.write_csv, arrow_csv.read_csv),
            "Arrow": (_write_stream, lambda file: pa.ipc.open_stream(file).read_all()),
            "Parquet": (pq.write_table, lambda file: pq.ParquetFile(file).read()),
        }
        for title, (write, read) in formats.items():
            body = _written(write, table)
            calls = (
                lambda read=read, body=body: read(pa.BufferReader(body)),
                partial(read_table, body, expected=table.column_names),
            )
            print(
                line(
                    title,
                    rows,
                    *(round(1e6 * median(timeit.repeat(call, number=1, repeat=99))) for call in calls),
                )
            )


def _samples(folder: Path) -> dict[str, tuple[bytes, str, str]]:
    """Text whose rows are repeated to fill a file, with the delimiter and decimal mark for pyarrow."""
    numbers = _written(arrow_csv.write_csv, _numbers(DECIMAL_ROWS, 28))
    european = numbers.translate(bytes.maketrans(b",.", b";,")).replace(b"\n", b"\r\n")
    samples = {
        "28 columns of decimals": (numbers, ",", "."),
        "the same with `;`, decimal commas, CRLF and a BOM": (b"\xef\xbb\xbf" + european, ";", ","),
        "ids, moments and accented text, all different": (_written(arrow_csv.write_csv, _texts()), ",", "."),
    }
    for name in ("bank-marketing", "covtype"):
        samples[name] = gzip.decompress((folder / f"{name}.train.csv.gz").read_bytes()), ",", "."
    return samples


def _numbers(rows: int, columns: int) -> pa.Table:
    values = np.random.default_rng(0).normal(size=(columns, rows)).round(6)
    return pa.table({f"x{at}": column for at, column in enumerate(values)})


def _texts() -> pa.Table:
    numbers = np.random.default_rng(0).integers(0, 10**8, TEXT_ROWS)
    return pa.table(
        {
            "id": np.char.add("customer-", numbers.astype(str)),
            "seen": np.datetime64("2020-01-01T00:00:00") + numbers,
            "note": np.char.add("Called from Zürich, about order ", numbers[::-1].astype(str)),
            "amount": numbers / 100,
        }
    )


def _written(write: Callable[[pa.Table, io.BytesIO], None], table: pa.Table) -> bytes:
    file = io.BytesIO()
    write(table, file)
    return file.getvalue()


def _write_stream(table: pa.Table, file: io.BytesIO) -> None:
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)


def _with_pyarrow(path: Path, delimiter: str, decimal: str) -> int:
    table = arrow_csv.read_csv(
        path,
        parse_options=arrow_csv.ParseOptions(delimiter=delimiter),
        convert_options=arrow_csv.ConvertOptions(decimal_point=decimal),
    )
    pq.write_table(table, path.with_suffix(".parquet"))
    return len(table)


def _upload(url: str, path: Path) -> dict:
    with path.open("rb") as file:
        response = httpx.post(
            f"{url}/api/v1/datasets",
            content=iter(partial(file.read, SEND_BYTES), b""),
            headers={"Content-Type": "text/csv", "Content-Length": str(path.stat().st_size)},
            timeout=600,
            trust_env=False,
        )
    return response.raise_for_status().json()


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


@contextmanager
def _peak_megabytes(url: str) -> Iterator[list[int]]:
    """Samples the resident memory of our child processes that listen at the address."""
    port, done = httpx.URL(url).port, threading.Event()
    servers = [
        child
        for child in psutil.Process().children(recursive=True)
        if any(each.status == "LISTEN" and each.laddr.port == port for each in child.net_connections())
    ]
    samples: list[int] = []

    def watch() -> None:
        while not done.wait(0.02):
            samples.extend(server.memory_info().rss // 10**6 for server in servers)

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()


if __name__ == "__main__":
    main()
